"""Running a network on one batch or on a whole dataset, in bounded memory."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from labkit.core.calls import Keywords
from labkit.core.cell import Cell
from labkit.core.tensor import Tensor, to_torch, unwrap_all, wrap
from labkit.dataset.dataset import Dataset
from labkit.diagnostics.rows.scores import Reading, scores_in
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.runtime.seeds import generators_restored
from labkit.runtime.torch_internals import pytree
from labkit.train.data import feeds
from labkit.train.data.arguments import Receiver
from labkit.train.data.batch import rows_in
from labkit.train.data.features import call_network
from labkit.train.data.labels import task_of
from labkit.train.data.ordered import numbered_batches
from labkit.train.row_losses import row_losses
from labkit.train.step.loss_cells import WithLossCell, as_given, for_the_loss

if TYPE_CHECKING:
    import pandas as pd

_OWNER = "Model.predict"
_VALUES_AT_ONCE, _FEWEST_ROWS, _MOST_ROWS = 2**18, 16, 2048
_TRIED_ROWS = 8


def predict(
    network: Cell, args: Sequence[Any], named: dict[str, Any], batch_size: int | None
) -> Any:
    receiver = Receiver(network)
    if batch_size is not None and "batch_size" in receiver.names:
        named, batch_size = named | {"batch_size": batch_size}, None
    if any(isinstance(each, Dataset | torch.utils.data.DataLoader) for each in args):
        if len(args) > 1:
            raise TypeError(f"{_OWNER} takes one dataset, which holds all the network's inputs.")
        return _of_a_dataset(network, args[0], named, batch_size)
    inputs = receiver.to_predict(_OWNER, args, named)
    narrow = feeds.computes_in_single_precision(network)

    def run(given: Sequence[Any]) -> Any:
        return call_network(network, [feeds.as_input(each, narrow) for each in given])

    rows, values = _extent(inputs)
    if batch_size is not None:
        size = checks.integer(_OWNER, "batch_size", batch_size, 1)
        if not rows:
            raise ValueError(f"{_OWNER}: 'batch_size' needs inputs with the same number of rows.")
    else:
        size = int(np.clip(_VALUES_AT_ONCE * rows // max(values, 1), _FEWEST_ROWS, _MOST_ROWS))
        if rows <= 2 * size or not _are_rows_apart(run, inputs):
            return run(inputs)
    spans = [(start, min(start + size, rows)) for start in range(0, rows, size)]
    return _joined((run(_cut(inputs, *span)), span[1] - span[0]) for span in spans)


def predictions(network: Cell, loss_fn: Any, data: Any, batch_size: int | None) -> "pd.DataFrame":
    import pandas as pd

    owner, parts, reading, earlier = "Model.predictions", [], None, None
    if loss_fn is None:
        raise ValueError(f"{owner} needs a Model with a 'loss_fn'. For outputs alone, use predict.")
    with_loss, task = WithLossCell(network, loss_fn), task_of(as_given(loss_fn))
    for columns, ids in numbered_batches(owner, data, Receiver(with_loss), batch_size):
        if len(columns) < 2 or not isinstance(label := columns[-1], Tensor):
            raise ValueError(f"{owner}: 'data' needs its labels as a last column, as in (x, y).")
        given = for_the_loss(with_loss._loss_fn, call_network(network, columns[:-1]))
        outputs = _with_its_row(given, len(ids), earlier)
        scores, earlier = scores_in(outputs), outputs
        if scores is None or scores.shape[:1] != (len(ids),):
            raise ValueError(_no_rows(owner, outputs, len(ids)))
        losses = row_losses(with_loss._loss_fn, outputs, label, len(ids))
        if reading is None or scores.numel() == len(ids):
            reading = Reading.of(scores, label._data, task.classifies, task.threshold)
        # One output a row is read at the end: only all labels tell two classes from a quantity.
        is_read = reading.kind == "classes" and scores.numel() > len(ids)
        own = _read(reading, scores, label._data) if is_read else _raw(scores, label._data)
        parts.append({"row": ids, **own, "loss": losses.float().numpy(force=True)})
    table = {name: _column([each[name] for each in parts]) for name in parts[0]}
    if "probability" not in table and table["predicted"].dtype != object:
        scores, labels = torch.from_numpy(table["predicted"]), torch.from_numpy(table["label"])
        behind = (
            None
            if task.classifies is not None
            else Reading.behind(table["loss"].mean(), scores, labels)
        )
        reading = behind or Reading.of(scores, labels, task.classifies, task.threshold)
        if reading.kind == "classes":
            table |= _read(reading, scores, labels) | {"loss": table.pop("loss")}
    if "probability" in table and (classes := getattr(data, "classes", ())):
        table |= {name: _named(table[name], classes) for name in ("label", "predicted")}
    names = [name for name in ("label", "predicted", "probability", "loss") if name in table]
    ids, first = np.unique(table["row"], return_index=True)
    return pd.DataFrame({name: table[name][first] for name in names}, pd.Index(ids, name="row"))


def _named(numbers: Array, classes: Sequence[str]) -> Array:
    """A network may have more outputs than the data has classes."""
    spare = range(len(classes), numbers.max() + 1)
    return np.array([*classes, *map(str, spare)], object)[numbers]


def _read(reading: Reading, scores: torch.Tensor, labels: torch.Tensor) -> dict[str, Array]:
    top, predicted = reading.log_probabilities(scores).max(1)
    found = {"label": reading.labels(labels), "predicted": predicted, "probability": top.exp()}
    return {name: each.numpy(force=True) for name, each in found.items()}


def _raw(scores: torch.Tensor, labels: torch.Tensor) -> dict[str, Array]:
    if scores.dim() > 2 and not labels.is_floating_point() and labels.dim() < scores.dim():
        is_first = labels.shape[1:] == scores.shape[2:]  # A class for each token or pixel.
        scores = scores.argmax(1 if is_first else -1)
    scores = scores.float() if scores.dtype is torch.bfloat16 else scores
    return {"label": labels.numpy(force=True).copy(), "predicted": scores.numpy(force=True).copy()}


def _column(batches: list[Array]) -> Array:
    """Rows with several values are held as arrays."""
    if all(each.size == len(each) for each in batches):
        return np.concatenate(batches, axis=None)
    return np.fromiter((row for each in batches for row in each), object)


def _of_a_dataset(network: Cell, data: Any, named: dict[str, Any], batch_size: int | None) -> Any:
    receiver = Receiver(network, None)
    if isinstance(data, Dataset):
        receiver.has_label = receiver.has_a_spare(data._plan.columns, named)
    ids: list[Array] = []

    def run(columns: list[Any], rows: Array) -> tuple[Any, int]:
        ids.append(rows)
        keywords: dict[str, Any] = next((each for each in columns if type(each) is Keywords), {})
        given = [each for each in columns if type(each) is not Keywords]
        is_labelled = receiver.was_marked if receiver.has_label is None else receiver.has_label
        if is_labelled is None:
            is_labelled = receiver.has_a_spare([""] * len(given), named | keywords)
        given = given[:-1] if is_labelled else given
        extra = [Keywords({**keywords, **named}, receiver.callee)] if keywords or named else []
        return call_network(network, [*given, *extra]), rows_in(columns)

    joined = _joined(run(*each) for each in numbered_batches(_OWNER, data, receiver, batch_size))
    _, first = np.unique(np.concatenate(ids), return_index=True)
    if np.array_equal(first, np.arange(sum(map(len, ids)))):
        return joined
    return unwrap_all(joined, lambda each: wrap(each[first]))


def _is_table(value: Any) -> bool:
    return feeds.is_array(value) and bool(value.shape)


def _leaves(nest: Any) -> list[Any]:
    return [each for each in pytree.tree_leaves(nest, feeds.is_array) if each is not None]


def _extent(inputs: Sequence[Any]) -> tuple[int, int]:
    """Return how many rows all arrays have, or 0 if they differ; and how many values."""
    shapes = [each.shape for each in _leaves(inputs) if _is_table(each)]
    rows = {shape[0] for shape in shapes}
    return rows.pop() if len(rows) == 1 else 0, sum(map(math.prod, shapes))


def _cut(inputs: Sequence[Any], start: int, stop: int) -> Any:
    def cut(each: Any) -> Any:
        return getattr(each, "iloc", each)[start:stop] if _is_table(each) else each

    return pytree.tree_map(cut, list(inputs), is_leaf=feeds.is_array)


def _are_rows_apart(run: Callable[[Sequence[Any]], Any], inputs: Sequence[Any]) -> bool:
    """Tell whether batches give what the whole does. The first axis may be time, or a graph's."""
    spans = (0, _TRIED_ROWS - 3), (_TRIED_ROWS - 3, _TRIED_ROWS)
    try:
        with generators_restored():
            whole = _joined([(run(_cut(inputs, 0, _TRIED_ROWS)), _TRIED_ROWS)])
            pieces = _joined((run(_cut(inputs, a, b)), b - a) for a, b in spans)
        for one, other in zip(_leaves(whole), _leaves(pieces), strict=True):
            one, other = to_torch(one).float(), to_torch(other).float()
            if not (one - other).abs().max() <= 1e-5 * one.abs().max():
                return False
    except (TypeError, ValueError, RuntimeError, IndexError):  # The whole will show any error.
        return False
    return True


def _joined(batches: Iterable[tuple[Any, int]]) -> Any:
    parts: list[Any] = []
    for given, rows in batches:
        output = _with_its_row(_of_the_rows(given), rows, parts[-1] if parts else None)
        leaves = _leaves(output)
        if not all(isinstance(each, Tensor) and each.shape[:1] == (rows,) for each in leaves):
            raise ValueError(_no_rows(_OWNER, output, rows))
        # A copy, since a slice would keep all of its layer's output.
        parts.append(unwrap_all(output, lambda each: wrap(each.clone())))

    def join(*pieces: Any) -> Any:
        if pieces[0] is None:
            return None
        if len(shapes := {each.shape[1:] for each in pieces}) > 1:
            raise ValueError(
                f"{_OWNER}: the batches give rows of the shapes {sorted(shapes)[:3]}, which cannot "
                "be joined. Pad them to one length, or predict a batch at a time."
            )
        return wrap(torch.cat([each._data for each in pieces]))

    return pytree.tree_map(join, *parts, is_leaf=feeds.is_array)


def _of_the_rows(output: Any) -> Any:
    """Leave out what a transformers model returns for the batch as a whole: its loss and cache."""
    if not (isinstance(output, Mapping) and hasattr(output, "to_tuple")):
        return output
    kept = (n for n in output if all(getattr(each, "ndim", 0) for each in _leaves(output[n])))
    return type(output)(**{name: output[name] for name in kept})


def _with_its_row(output: Any, rows: int, earlier: Any) -> Any:
    """A network that ends in `squeeze()` drops the axis of a last batch of one row."""
    if rows == 1 and isinstance(output, Tensor) and isinstance(earlier, Tensor):
        return output[None] if output.ndim < earlier.ndim else output
    return output


def _no_rows(owner: str, output: Any, rows: int) -> str:
    shapes = [tuple(each.shape) for each in _leaves(output) if hasattr(each, "shape")]
    return (
        f"{owner}: for a batch of {rows} rows the network gave outputs of the shapes {shapes}. To "
        "be joined, each needs those rows on its first axis."
    )
