"""AdaFactor, which keeps a matrix's second moments as one row and one column."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.parameter import ParameterTuple
from labkit.core.tensor import Tensor, wrap
from labkit.optim.optimizer import Optimizer
from labkit.optim.rules import Update, undone_if
from labkit.runtime import checks


class _RelativeStep(Cell):
    def __init__(self, warms_up: bool) -> None:
        super().__init__(auto_prefix=False)
        self.warms_up = warms_up

    def construct(self, global_step: Tensor) -> Tensor:
        step = global_step._data.float() + 1
        return wrap(step.rsqrt().clamp(max=1e-6 * step if self.warms_up else 0.01))


class AdaFactor(Optimizer):
    """u = g/√v, scaled down to a root mean square of `clip_threshold`; w ← w − m − lr·λw.

    v averages g² + eps[0] with the weight t^(−decay_rate), and m averages lr·u with `beta1`.

    Args:
        scale_parameter: Multiply a constant or relative rate by max(eps[1], the RMS of w).
        relative_step: Use the rate min(0.01, 1/√t); with `warmup_init`, min(10⁻⁶·t, 1/√t).
        compression: Keep the second moments of vectors in float16.
    """

    _decays_by_itself = True

    def __init__(
        self,
        params: Any,
        learning_rate: Any = None,
        eps: Sequence[float] = (1e-30, 1e-3),
        clip_threshold: float = 1.0,
        decay_rate: float = 0.8,
        beta1: float | None = 0.9,
        weight_decay: float = 0.0,
        scale_parameter: bool = True,
        relative_step: bool = True,
        warmup_init: bool = False,
        compression: bool = False,
        loss_scale: float = 1.0,
    ) -> None:
        owner = "AdaFactor"
        if checks.boolean(owner, "relative_step", relative_step) != (learning_rate is None):
            raise ValueError(f"{owner}: give either a 'learning_rate' or relative_step=True.")
        if checks.flag(owner, "warmup_init", warmup_init) and not relative_step:
            raise ValueError(f"{owner}: 'warmup_init' needs relative_step=True.")
        rate = _RelativeStep(warmup_init) if relative_step else learning_rate
        super().__init__(rate, params, weight_decay, loss_scale)
        self.relative_step, self.warmup_init = relative_step, bool(warmup_init)
        if not isinstance(eps, tuple | list):
            raise TypeError(checks.complaint(owner, "eps", "a pair of numbers", eps))
        if len(eps) != 2:
            raise ValueError(checks.complaint(owner, "eps", "a pair of numbers", eps))
        self.eps = tuple(checks.number(owner, "eps", each, minimum=0) for each in eps)
        self.clip_threshold = checks.number(owner, "clip_threshold", clip_threshold, above=0)
        self.decay_rate = checks.number(owner, "decay_rate", decay_rate, above=0, below=1)
        self.beta1 = checks.number(owner, "beta1", beta1 or 0.0, minimum=0)
        scales = checks.boolean(owner, "scale_parameter", scale_parameter)
        self.scale_parameter = scales and isinstance(learning_rate, int | float | None)
        self.compression = checks.boolean(owner, "compression", compression)
        self.exp_avg = self._new_state("exp_avg") if self.beta1 else ParameterTuple(())
        narrow = torch.float16 if compression else torch.float32
        self.exp_avg_sq_row = self._moments("row_", lambda s: s[:-1] if s[1:] else (1,))
        self.exp_avg_sq_col = self._moments("col_", lambda s: s[:-2] + s[-1:] if s[1:] else (1,))
        self.exp_avg_sq = self._moments("", lambda s: (1,) if s[1:] else s, narrow)

    def _moments(
        self, kind: str, shape: Callable[[Any], Any], dtype: torch.dtype = torch.float32
    ) -> ParameterTuple:
        return self._state_from(
            f"exp_avg_sq_{kind}", lambda w: w.new_zeros(shape(tuple(w.shape)), dtype=dtype)
        )

    def _is_decayed_in_flat_list(self, name: str) -> bool:
        return True

    def _update(self, update: Update) -> None:
        states = self.exp_avg_sq_row, self.exp_avg_sq_col, self.exp_avg_sq, self.exp_avg
        rows, columns, squares, means = map(update.state, states)
        share = (self.global_step._leaf[0].float() + 1) ** -self.decay_rate
        with undone_if(update.skip, update.weights, rows, columns, squares, means):
            for index, (w, g) in enumerate(zip(update.weights, update.gradients, strict=True)):
                fresh = g.float().square() + self.eps[0]
                if g.dim() > 1:
                    row = rows[index].lerp_(fresh.mean(-1), share)
                    column = columns[index].lerp_(fresh.mean(-2), share)
                    by_row = (row / row.mean(-1, keepdim=True)).rsqrt()
                    step = g * by_row[..., None] * column.rsqrt()[..., None, :]
                else:
                    variance = squares[index].float().lerp(fresh, share)
                    squares[index].copy_(variance)
                    step = g * variance.rsqrt()
                rate = update.rate
                if self.scale_parameter:
                    rate = rate * _rms(w).clamp_min(self.eps[1])
                step = step * (rate / (_rms(step) / self.clip_threshold).clamp_min(1))
                if means:
                    step = means[index].lerp_(step, 1 - self.beta1)
                w.mul_(1 - update.weight_decay * rate).sub_(step)


def _rms(x: torch.Tensor) -> torch.Tensor:
    return x.square().mean().sqrt()
