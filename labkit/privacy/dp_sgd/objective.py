"""A step's network with its loss, run so that each row has the loss that it would have alone."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from labkit.core.gradients import record_pass
from labkit.core.precision import convert
from labkit.core.scope import recording, scope
from labkit.core.tensor import Tensor, to_torch, unwrap_all, wrap
from labkit.privacy.dp_sgd.taps import Taps
from labkit.train.data.batch import rows_in
from labkit.train.data.features import call_network
from labkit.train.data.labels import fitted
from labkit.train.row_losses import unreduced
from labkit.train.step.levels import applied
from labkit.train.step.loss_cells import WithLossCell, as_given, for_the_loss
from labkit.train.step.outputs import loss_in
from labkit.train.step.train_step import TrainOneStepCell

Columns = Sequence[Any]
Weights = Mapping[int, torch.Tensor]  # By their place among the optimizer's.


class Objective(torch.nn.Module):
    """It is a module so that `torch.func` can swap its weights."""

    def __init__(self, step: TrainOneStepCell) -> None:
        super().__init__()
        self.network, self._level, self._run = step.network, step._level, step._run_network
        is_apart = type(step.network).construct is WithLossCell.construct
        self.loss_fn: Any = vars(step.network)["_loss_fn"] if is_apart else None
        self._at_once = None
        if is_apart and getattr(as_given(self.loss_fn), "reduction", None) != "none":
            self._at_once = unreduced(self.loss_fn)
        self._refuses_vmap: set[str] = set()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "loss_fn":  # The network holds it already.
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)

    def forward(self, *columns: Any) -> torch.Tensor:
        """Return the loss as the user wrote it, unreduced if it is."""
        with applied(self._level):
            return to_torch(loss_in(self._run(*columns)))

    def row_losses(self, columns: Columns, taps: Taps | None = None) -> torch.Tensor | None:
        """Run the rows together. None if the network reduces their losses itself."""
        rows = rows_in(columns)
        with contextlib.nullcontext() if taps is None else taps:
            if self.loss_fn is None:
                losses = self(*columns)
                return losses.reshape(rows, -1).sum(1) if losses.shape[:1] == (rows,) else None
            with applied(self._level):
                outputs = call_network(self.network.backbone_network, columns[:-1])
        outputs = for_the_loss(self.loss_fn, outputs)
        label = fitted(as_given(self.loss_fn), outputs, columns[-1])
        for tap in scope.score_taps:
            tap(self.loss_fn, outputs, label)
        if self._level is not None:
            outputs = convert(outputs, torch.float32)
        if self._at_once is not None and isinstance(outputs, Tensor):
            found = self._at_once(outputs._data, to_torch(label))
            if found is not None:
                return found
        return self._loss_by_row((outputs, label), rows)

    def own_gradients(
        self, columns: Columns, weights: Weights
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """Run each row alone. Return the losses, and each weight's gradients by row."""
        if "network" not in self._refuses_vmap:
            try:
                return self._vectorised_gradients(columns, weights)
            except Exception:  # Such as for an LSTM. A real fault is raised again below.
                self._refuses_vmap.add("network")
        leaves, losses, gradients = list(weights.values()), [], []
        for row in single_rows(columns):
            with recorded(lambda row=row: self(*row).sum()) as loss:  # type: ignore[misc]
                found = gradients_of(loss, leaves)
            losses.append(loss.detach())
            gradients.append(
                [
                    torch.zeros_like(leaf) if each is None else each.to_dense()
                    for each, leaf in zip(found, leaves, strict=True)
                ]
            )
        return torch.stack(losses), [torch.stack(each) for each in zip(*gradients, strict=True)]

    def _vectorised_gradients(
        self, columns: Columns, weights: Weights
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        names = {id(each): name for name, each in self.named_parameters()}
        named = {names[id(each)]: each.detach() for each in weights.values()}

        def loss_of(values: dict[str, torch.Tensor], row: list[torch.Tensor]) -> torch.Tensor:
            inputs = _with_tensors(columns, [each[None] for each in row])
            return torch.func.functional_call(self, values, tuple(inputs)).sum()

        by_row = torch.func.vmap(torch.func.grad_and_value(loss_of), (None, 0), 0, "different")
        with _vectorising(), recording(None), torch.no_grad():
            gradients, losses = by_row(named, tensors_of(columns))
        return losses, list(gradients.values())

    def _loss_by_row(self, pair: tuple[Any, Any], rows: int) -> torch.Tensor | None:
        if any(each.shape[:1] != (rows,) for each in tensors_of(pair)):
            return None  # Such as logits with a row for each token, or a term for the whole batch.

        def loss_of(row: Sequence[torch.Tensor]) -> torch.Tensor:
            return to_torch(loss_in(self.loss_fn(*_with_tensors(pair, row)))).sum()

        if "loss" not in self._refuses_vmap:
            try:
                with _vectorising():
                    return torch.func.vmap(loss_of, randomness="different")(
                        [each[:, None] for each in tensors_of(pair)]
                    )
            except Exception:
                self._refuses_vmap.add("loss")
        return torch.stack([loss_of(tensors_of(row)) for row in single_rows(pair)])


@contextlib.contextmanager
def recorded(function: Callable[[], Any]) -> Iterator[Any]:
    """Yield a function's result, whose gradients can be taken within the block."""
    results: list[Any] = []
    forward = record_pass(lambda: results.append(function()), (), {}, track_inputs=False)
    with contextlib.closing(forward):
        yield results[0]


def gradients_of(
    losses: torch.Tensor, sources: Sequence[Any], factors: torch.Tensor | None = None
) -> Sequence[torch.Tensor | None]:
    """With `factors` for the losses, the graph is kept for another call."""
    if not (losses.requires_grad and sources):
        return [None] * len(sources)
    keeps = factors is not None
    seeds = torch.ones_like(losses) if factors is None else factors
    return torch.autograd.grad(losses, sources, seeds, retain_graph=keeps, allow_unused=True)


def tensors_of(nest: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []
    unwrap_all(nest, found.append)
    return found


def rows_at(columns: Columns, which: Any) -> Columns:
    return unwrap_all(columns, lambda column: wrap(column[which]))


def single_rows(columns: Columns) -> Iterator[Columns]:
    """Yield batches of one row."""
    for row in zip(*(each.split(1) for each in tensors_of(columns)), strict=True):
        yield _with_tensors(columns, row)


def _with_tensors(nest: Any, tensors: Sequence[torch.Tensor]) -> Any:
    rest = iter(tensors)
    return unwrap_all(nest, lambda _: wrap(next(rest)))


@contextlib.contextmanager
def _vectorising() -> Iterator[None]:
    before = scope.is_vectorised, scope.score_taps
    scope.is_vectorised, scope.score_taps = True, ()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")
            yield
    finally:
        scope.is_vectorised, scope.score_taps = before
