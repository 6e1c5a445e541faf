"""Keeping NaN and infinity out of the weights, and telling where they came from."""

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.modes import running_statistics
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.kernels.scaling import any_not_finite
from labkit.optim.optimizer import Optimizer
from labkit.optim.torch_adapter import TorchUpdater
from labkit.optim.updater import Updater, outermost
from labkit.runtime.settings import compute_device, settings
from labkit.train.causes import cause_of


class NonFiniteError(FloatingPointError, ValueError):
    """A gradient is NaN or infinite. MindSpore's LossMonitor raises the second kind."""


@dataclasses.dataclass(slots=True)
class _Step:
    place: tuple[int, int]  # The epoch, and the step within it.
    batch: list[Any]
    statistics: list[torch.Tensor]  # As they were before it.
    has_failed: Callable[[], bool] = bool


class Guard:
    """Skips an update whose gradients are not finite, and every one after it.

    On the CPU the flag is read at once. On a GPU it stays there to skip the update, and is read one
    step late, so that the host never waits for the step in hand. A step with a loss scale skips by
    itself and goes on; then only its running statistics are guarded.
    """

    def __init__(self, step: Cell, optimizers: Sequence[Updater], is_scaled: bool) -> None:
        self._step, self._is_scaled = step, is_scaled
        self._optimizers = [] if is_scaled else outermost(optimizers)
        self._statistics = running_statistics(step)
        # A user's own rule has its step counted even if it is skipped.
        self._statistics += [
            each.global_step
            for each in self._optimizers
            if isinstance(each, Optimizer) and not each._takes_skip
        ]
        self._lag = int(compute_device().type != "cpu")
        self._found, self._one = torch.tensor([[0.0], [1.0]], dtype=torch.float32, device="cpu")
        # A tensor that is changed in place lets a replayed step keep the flag from step to step.
        is_on_device = self._lag or settings.capture == "on"
        self.flag = Tensor(False)._data if is_on_device else None
        self._failed: torch.Tensor | bool = False if self.flag is None else self.flag
        self._unread: collections.deque[_Step] = collections.deque()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for each in self._optimizers:
                if isinstance(each, TorchUpdater):
                    stack.enter_context(each.optimizer.register_step_pre_hook(self._torch_hook))
            scope.update_taps = (self._tap, *scope.update_taps)
            stack.callback(self._remove_tap)
            yield

    def before_step(self, place: tuple[int, int], batch: list[Any]) -> None:
        statistics = [each._leaf.detach() for each in self._statistics]
        copies = list(torch._foreach_mul(statistics, 1)) if statistics else []
        self._unread.append(_Step(place, batch, copies))

    def after_step(self, overflowed: torch.Tensor | bool) -> None:
        self._unread[-1].has_failed = _read_later(overflowed if self._is_scaled else self._failed)

    def will_stop(self) -> bool:
        return not self._is_scaled and any(step.has_failed() for step in self._unread)

    def has_finite_weights(self) -> bool:
        self.restore_statistics()
        weights = [each._leaf for each in (*Cell.trainable_params(self._step), *self._statistics)]
        return not any_not_finite([w for w in weights if w.is_floating_point()], compute_device())

    def raise_if_failed(self, is_last: bool = False) -> None:
        while len(self._unread) > (0 if is_last else self._lag):
            step = self._unread.popleft()
            if step.has_failed() and self._is_scaled:
                self._put_back(step)
            elif step.has_failed():
                self._unread.clear()
                try:
                    self._put_back(step)
                    cause = cause_of(self._step, step.batch)
                finally:
                    self._put_back(step)
                epoch, number = step.place
                raise NonFiniteError(
                    f"Training stopped at epoch {epoch}, step {number}, whose gradient is not "
                    f"finite; that update was skipped. {cause}"
                )

    def restore_statistics(self) -> None:
        """Do it ahead of `raise_if_failed`: for a checkpoint, or when a callback raises first."""
        if (failed := next((step for step in self._unread if step.has_failed()), None)) is not None:
            self._put_back(failed)

    def _remove_tap(self) -> None:
        scope.update_taps = tuple(tap for tap in scope.update_taps if tap != self._tap)

    def _put_back(self, step: _Step) -> None:
        for parameter, before in zip(self._statistics, step.statistics, strict=True):
            now = parameter._leaf.detach()
            parameter.set_data(now.where(now.isfinite(), before) if self._is_scaled else before)

    def _note(self, gradients: Sequence[Any]) -> None:
        if self.flag is None and self._are_surely_finite(gradients):
            return
        tensors = [to_torch(each) for each in gradients if isinstance(each, Tensor | torch.Tensor)]
        dense = [each.coalesce().values() if each.is_sparse else each for each in tensors]
        if dense and self.flag is not None:
            self.flag.logical_or_(any_not_finite(dense, self.flag.device))
        elif dense:
            self._failed = self._failed or bool(any_not_finite(dense, dense[0].device))

    def _are_surely_finite(self, gradients: Sequence[Any]) -> bool:
        """The usual case in one kernel call, which leaves the values as they are."""
        try:
            tensors = [each._data if type(each) is Tensor else each for each in gradients]
            torch._amp_foreach_non_finite_check_and_unscale_(tensors, self._found, self._one)
        except (RuntimeError, TypeError):  # Sparse or expanded gradients, or None.
            return False
        return not self._found.item()

    def _tap(self, cell: Cell, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        is_plain_call = len(args) == 1 and not kwargs and isinstance(args[0], tuple | list)
        if not (is_plain_call and cell in self._optimizers):
            return run(*args, **kwargs)
        self._note(args[0])
        if isinstance(self._failed, torch.Tensor) and cell._takes_skip:
            return run(args[0], wrap(self._failed))
        return (False,) * len(args[0]) if self._failed else run(args[0])

    def _torch_hook(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        self._note([weight.grad for weight in weights if weight.grad is not None])
        if self._failed:
            optimizer.zero_grad()


def _read_later(flag: torch.Tensor | bool) -> Callable[[], bool]:
    if not (isinstance(flag, torch.Tensor) and flag.is_cuda):
        return bool(flag).__bool__
    copy, arrived = flag.to("cpu", non_blocking=True), torch.cuda.Event()
    arrived.record()

    def read() -> bool:
        arrived.synchronize()
        return bool(copy)

    return read
