"""What a batch's loss was divided by, so that several batches give the loss of one large batch."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from labkit.core.cell import Cell
from labkit.core.scope import scope
from labkit.core.tensor import unwrap_all
from labkit.kernels.losses import total_weight
from labkit.layers.losses import RMSELoss
from labkit.train.step.loss_cells import WithEvalCell, WithLossCell, as_given

_CLASS_LOSSES = (F.cross_entropy, F.nll_loss)
_OF_CLASSIFIERS = (*_CLASS_LOSSES, F.binary_cross_entropy, F.binary_cross_entropy_with_logits)
_DIVISIONS = ("div", "divide", "true_divide", "truediv", "itruediv")
_PRODUCTS = ("mul", "multiply", "rmul", "imul")
_SUMS_OF_TWO = ("add", "radd", "iadd", "sub", "subtract", "rsub", "isub")
_OF_THE_SAME_KIND = ("neg", "negative", "to", "float", "double", "clone", "squeeze")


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
        self._sums: set[int] = set()  # Of those, the ones that have not been divided since.
        self._counts: set[float] = set()  # Numbers that were read out of tensors.
        self._without_rows: set[torch.Size] = set()  # Of what was reduced over the rows alone.
        self._has_divided = False  # After that, a sum of the elements may be their mean.
        # The functions of torch's that the loss has called, each with the label that it ignores.
        self.inner_losses: set[tuple[Any, int | None]] = set()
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
        name = getattr(func, "__name__", "").strip("_")
        if name in (*_PRODUCTS, *_SUMS_OF_TWO) and args and isinstance(args[0], int | float):
            args = args[::-1]
        if not (args and isinstance(args[0], torch.Tensor)):
            return returned
        if func in _OF_CLASSIFIERS:
            self.inner_losses.add((func, (kwargs or {}).get("ignore_index")))
        if name in ("item", "int", "float") and isinstance(result, int | float):
            self._counts.add(result)
        elif not (isinstance(result, torch.Tensor) and result.is_floating_point()):
            pass
        elif result.dim():
            self._note_step(name, args, kwargs or {}, result)
        elif how := self._of_elements(func, name, args, kwargs or {}) or self._of_terms(name, args):
            self._known[id(result)] = result, how
            if how.is_sum or name in ("sum", "nansum"):
                self._sums.add(id(result))
        elif name not in _OF_THE_SAME_KIND:
            self._known.pop(id(result), None)  # It may have been changed in place.
        return returned

    def _note_step(self, name: str, args: Any, kwargs: Any, result: torch.Tensor) -> None:
        by = args[1] if len(args) > 1 else kwargs.get("dim", kwargs.get("axis"))
        if name in ("mean", "sum"):
            if 0 in (by if isinstance(by, tuple | list) else [by]) and len(args[0]) == self._rows:
                self._without_rows.add(result.shape)
        elif name in (*_DIVISIONS, *_PRODUCTS):
            is_one_number = isinstance(by, torch.Tensor) and not by.dim() and name in _DIVISIONS
            counts = self._rows, result.numel(), *self._counts
            self._has_divided |= is_one_number or self._divisor(name, by) in counts

    def _of_elements(self, func: Any, name: str, args: Any, kwargs: Any) -> Reduction | None:
        mode, first = kwargs.get("reduction"), args[0]
        if func in _CLASS_LOSSES and mode == "mean" and not args[1].is_floating_point():
            total = total_weight(args[1], kwargs["ignore_index"], kwargs["weight"]).float()
            self._of_classes.append((args[1].shape, total))
            return Reduction(total)
        is_reduced = self._without_rows and first.shape[:1] != (self._rows,)
        if not first.dim() or is_reduced or first.shape in self._without_rows:
            return None
        if mode == "sum" or name in ("sum", "nansum"):
            return Reduction(self._rows, is_sum=mode == "sum" or not self._has_divided)
        return Reduction(first.numel()) if "mean" in (name, mode) else None

    def _of_terms(self, name: str, args: Any) -> Reduction | None:
        """Follow a reduced loss through what is added to it, and what it is multiplied by."""
        first, second = (*args, None)[:2]
        left, right = (self._known.get(id(each), (None, None))[1] for each in (first, second))
        if name in _SUMS_OF_TWO and any(each and each.power != 1 for each in (left, right)):
            return None
        if name in _OF_THE_SAME_KIND or (name in _SUMS_OF_TWO and isinstance(second, int | float)):
            return left
        if name in _SUMS_OF_TWO:  # Beside a mean, a sum or an unknown term is taken for a penalty.
            means = [each for each in (left, right) if each and not each.is_sum]
            if len(means) == 2:
                return left if _is_same(*(each.denominator for each in means)) else None
            return means[0] if means else left and right
        if name == "sqrt" and left and not left.is_sum and left.power == 1:
            return left._replace(power=2)
        is_constant = not getattr(second, "requires_grad", False)
        if name in _DIVISIONS and left and isinstance(second, torch.Tensor) and is_constant:
            # As in `(losses * mask).sum() / mask.sum()`.
            return Reduction(second.float()) if id(first) in self._sums else left
        if name in (*_DIVISIONS, *_PRODUCTS) and left and isinstance(second, int | float):
            count = self._divisor(name, second) if left.is_sum else None
            return left if count is None else Reduction(count)
        return None

    def _divisor(self, name: str, number: Any) -> float | None:
        """Tell a count of rows or elements from a constant factor, such as a half."""
        if not isinstance(number, int | float):
            return None
        if name in _DIVISIONS:
            is_count = number in self._counts or (number >= self._rows and number % 1 == 0)
            return number if is_count else None
        return self._rows if self._rows > 2 and math.isclose(number * self._rows, 1) else None


def _is_same(first: torch.Tensor | float, second: torch.Tensor | float) -> bool:
    are_on_host = not any(map(torch.is_tensor, (first, second)))
    return first is second or (are_on_host and bool(first == second))
