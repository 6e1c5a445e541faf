"""What a batch's loss was divided by, so that several batches give the loss of one large batch."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from labkit.core.cell import Cell
from labkit.core.scope import scope
from labkit.core.tensor import unwrap_all
from labkit.kernels.losses import total_weight
from labkit.layers.losses import RMSELoss
from labkit.train.loss_cells import WithEvalCell, WithLossCell, as_given

_CLASS_LOSSES = (torch.nn.functional.cross_entropy, torch.nn.functional.nll_loss)
_DIVISIONS = ("div", "divide", "true_divide", "__truediv__")


class Reduction(NamedTuple):
    """How one batch's elementwise losses became its loss."""

    denominator: torch.Tensor | float  # Of a sum, the rows.
    is_sum: bool = False
    power: int = 1  # 2 if the loss is the root of a mean.


def mean_over(batches: Sequence[tuple[float, Reduction]]) -> float | None:
    """Return the loss of these batches as one, or of a sum that of a row. None if none counts."""
    counted = [(loss, how) for loss, how in batches if how.denominator]
    if not counted:
        return None
    total = sum(x if how.is_sum else x**how.power * float(how.denominator) for x, how in counted)
    mean = total / sum(float(how.denominator) for _, how in counted)
    return float(mean ** (1 / counted[0][1].power))


class Reductions(TorchFunctionMode):
    """Sees torch reduce, be it for a built-in loss or within the user's own code."""

    def __init__(self, cell: Cell, rows: int) -> None:
        super().__init__()
        self._loss_fn, self._rows = as_given(vars(cell).get("_loss_fn")), rows
        self._is_loss_apart = type(cell).construct in (
            WithLossCell.construct,
            WithEvalCell.construct,
        )
        # By the id of the result, which is kept so that no other tensor gets that id.
        self._known: dict[int, tuple[torch.Tensor, Reduction]] = {}
        self._sums: dict[int, torch.Tensor] = {}
        self._of_classes: list[tuple[torch.Size, torch.Tensor]] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """This slows each call of torch's, so it covers the loss alone where that stands apart."""
        if not self._is_loss_apart:
            with self:
                yield
            return
        before, scope.around_loss = scope.around_loss, self
        try:
            yield
        finally:
            scope.around_loss = before

    def of(self, loss: torch.Tensor) -> Reduction:
        if isinstance(self._loss_fn, RMSELoss):
            return Reduction(self._rows, power=2)
        if getattr(self._loss_fn, "reduction", None) == "sum":
            return Reduction(self._rows, is_sum=True)
        if loss.numel() > 1:
            return Reduction(loss.numel())
        if id(loss) in self._known:
            return self._known[id(loss)][1]
        # A class loss with more added, such as a penalty or a second head's loss.
        if len({shape for shape, _ in self._of_classes}) == 1:
            return Reduction(torch.stack([total for _, total in self._of_classes]).mean())
        return Reduction(self._rows)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        returned = result = func(*args, **(kwargs or {}))
        if not all(issubclass(each, torch.Tensor) for each in types):  # It was given labkit's.
            args, kwargs, result = unwrap_all((args, kwargs, result))
        if isinstance(result, torch.Tensor) and not result.dim() and result.is_floating_point():
            is_of_a_tensor = bool(args) and isinstance(args[0], torch.Tensor)
            if is_of_a_tensor and (how := self._reduction(func, args, kwargs or {}, result)):
                self._known[id(result)] = result, how
        return returned

    def _reduction(self, func: Any, args: Any, kwargs: Any, result: Any) -> Reduction | None:
        name, mode, first = getattr(func, "__name__", ""), kwargs.get("reduction"), args[0]
        if name == "sum" or mode == "sum":
            self._sums[id(result)] = result
            return Reduction(self._rows, is_sum=True) if mode == "sum" else None
        if func in _CLASS_LOSSES and mode == "mean" and not args[1].is_floating_point():
            total = total_weight(args[1], kwargs["ignore_index"], kwargs["weight"]).float()
            self._of_classes.append((args[1].shape, total))
            return Reduction(total)
        if (name == "mean" or mode == "mean") and first.shape[:1] == (self._rows,):
            return Reduction(first.numel())
        if name in _DIVISIONS and id(first) in self._sums and len(args) == 2:
            count = args[1]  # As in `(losses * mask).sum() / mask.sum()`.
            if isinstance(count, torch.Tensor) and not count.requires_grad:
                return Reduction(count.float())
        return None
