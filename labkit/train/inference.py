"""What `Model` does with training off: evaluating and predicting."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from labkit.core.cell import Cell
from labkit.kernels.bounds import checking
from labkit.runtime import checks
from labkit.train import evaluation, prediction
from labkit.train.course import Course
from labkit.train.data import feeds
from labkit.train.data.reader import DataReader
from labkit.train.data.tables import is_frame
from labkit.train.loop import TrainingLoop
from labkit.train.memory import freed_if_exhausted
from labkit.train.step.levels import Level, applied
from labkit.train.tracebacks import ShortTracebacks

if TYPE_CHECKING:
    import pandas as pd


class Inference:
    """Methods of `Model`."""

    _network: Cell
    _loss_fn: Callable[..., Any] | None
    _level: Level | None
    _course: Course
    _reader: DataReader
    _loop: TrainingLoop | None

    def eval(
        self,
        valid_dataset: Any,
        callbacks: Any = None,
        dataset_sink_mode: bool = False,
        *,
        batch_size: int | None = None,
    ) -> dict[str, Any]:
        """Return the metrics by name.

        Called by a callback of a run without validation, it also enters them in the history.
        """
        evaluator = self._evaluator()
        if evaluator is None or not evaluator.metrics:
            raise ValueError("Model.eval needs metrics, as in Model(..., metrics={'acc'}).")
        checks.boolean("Model", "dataset_sink_mode", dataset_sink_mode)
        valid_dataset, batch_size = self._reader.read("valid_dataset", valid_dataset, batch_size)
        self._course.data.check_held_out("valid_dataset", valid_dataset)
        return self._evaluate(evaluator, valid_dataset, callbacks, batch_size)

    def _evaluate(
        self, evaluator: evaluation.Evaluator, data: Any, callbacks: Any, batch_size: int | None
    ) -> dict[str, Any]:
        with ShortTracebacks(), self._training_mode_kept():
            result = evaluator.evaluate(data, callbacks, batch_size)
        if self._loop is not None and not self._loop.has_validation and result.is_whole:
            self._loop.writer.add_figures(result.for_history())
        return result.metrics

    def predict(self, *predict_data: Any, batch_size: int | None = None, **named: Any) -> Any:
        """Run the network, with training off, on tensors, arrays, DataFrames or a whole dataset.

        Keywords are passed by name, and so is a dict whose keys name the network's arguments. For
        a Dataset or a DataLoader the outputs are in the order of its source, and labels are left
        out. Large arrays are run in batches, if that gives the same result.

        Args:
            batch_size: How many rows of arrays, or of a Dataset of single rows, to run at once.
        """
        inputs, batch_size = self._reader.inputs(predict_data, batch_size)
        self._course.data.check_columns("predict_data", inputs)
        with self._predicting():
            return prediction.predict(self._network, inputs, named, batch_size)

    def predictions(self, data: Any, *, batch_size: int | None = None) -> "pd.DataFrame":
        """Return a table of labelled data, whose index is each row's place in its source.

        The columns are `label`, `predicted`, the `probability` of the predicted class, and the
        `loss` that the row has alone. Where no single class is predicted there is no `probability`.
        Labels that are given as text come back as text, and a DataFrame lends it its own index.
        """
        given, (data, batch_size) = data, self._reader.read("data", data, batch_size)
        self._course.data.check_columns("data", feeds.inputs_in(data))
        with self._predicting():
            table = prediction.predictions(self._network, self._loss_fn, data, batch_size)
        return self._reader.schema.labelled(table, given) if is_frame(given) else table

    def _evaluator(self) -> evaluation.Evaluator | None:
        raise NotImplementedError

    @contextlib.contextmanager
    def _predicting(self) -> Iterator[None]:
        with ShortTracebacks(), self._training_mode_kept(), freed_if_exhausted():
            self._network.set_train(False)
            with applied(self._level), checking():
                yield

    def _training_mode_kept(self) -> contextlib.AbstractContextManager[None]:
        """Evaluation leaves training off, unless it happens in the middle of training."""
        return contextlib.nullcontext() if self._loop is None else self._loop.modes_kept()
