"""The callback that writes a run's summaries."""

import numbers
import os
import re
from typing import Any

from labkit.core.cell import Cell
from labkit.core.scope import scope
from labkit.core.tensor import Tensor
from labkit.runtime import checks
from labkit.runtime.settings import is_served
from labkit.train.callbacks.base import Callback, RunContext
from labkit.train.callbacks.summary_record import SummaryRecord, exports_tensors
from labkit.train.context import TrainContext
from labkit.train.step.outputs import loss_of

_OWNER = "SummaryCollector"
_SWITCHES = (
    "collect_metric",
    "collect_graph",
    "collect_train_lineage",
    "collect_eval_lineage",
    "collect_input_data",
    "collect_dataset_graph",
)
_DEFAULT_HISTOGRAMS = 5
_MOST_TENSOR_STEPS = 20


class SummaryCollector(Callback):
    """Write a run's summaries for `tensorboard --logdir <summary_dir>`.

    The first step, and then every `collect_freq`-th, gives the loss, histograms of weights and the
    values of summary operators. The network's layers, the settings and each evaluation's metrics
    are written too. The first batch of images is written only with `collect_input_data=True`, or
    for a served program.

    Args:
        collect_specified_data: `False` for any of `collect_metric`, `collect_graph`,
            `collect_train_lineage`, `collect_eval_lineage`, `collect_input_data` and
            `collect_dataset_graph`; and `histogram_regular`, a pattern for the names of the
            weights to show in place of the first five.
        keep_default_action: Whether what is not specified is collected.
        custom_lineage_data: More settings to write, as a dict.
        collect_tensor_freq: For `TensorSummary`. By default it is written 20 times at most.
        num_process: How many processes MindSpore would write with. Here one writes the same.
    """

    _is_rewound = False

    def __init__(
        self,
        summary_dir: str | os.PathLike[str],
        collect_freq: int = 10,
        collect_specified_data: dict[str, Any] | None = None,
        keep_default_action: bool = True,
        custom_lineage_data: dict[str, Any] | None = None,
        collect_tensor_freq: int | None = None,
        max_file_size: int | None = None,
        export_options: dict[str, Any] | None = None,
        *,
        num_process: int = 32,
    ) -> None:
        checks.integer(_OWNER, "num_process", num_process, 1)
        self._folder = checks.path(_OWNER, "summary_dir", summary_dir).resolve()
        self._every = checks.integer(_OWNER, "collect_freq", collect_freq, 1)
        self._by_default = checks.boolean(_OWNER, "keep_default_action", keep_default_action)
        self._chosen = _as_dict("collect_specified_data", collect_specified_data)
        checks.unsupported(_OWNER, collect_landscape=self._chosen.pop("collect_landscape", None))
        pattern = self._chosen.pop("histogram_regular", None)
        self._pattern = pattern and re.compile(
            checks.instance(_OWNER, "histogram_regular", pattern, str)
        )
        for key, value in self._chosen.items():
            checks.boolean(_OWNER, checks.one_of(_OWNER, "a key", key, _SWITCHES), value)
        self._custom = _as_dict("custom_lineage_data", custom_lineage_data)
        for name, value in {
            "collect_tensor_freq": collect_tensor_freq,
            "max_file_size": max_file_size,
        }.items():
            if value is not None:
                checks.integer(_OWNER, name, value, 1)
        exports_tensors(_OWNER, export_options)
        self._tensor_every = collect_tensor_freq
        self._options: dict[str, Any] = {
            "max_file_size": max_file_size,
            "export_options": export_options,
        }
        self._record: SummaryRecord | None = None
        self._depth = self._step = self._steps_before = self._reports = 0

    def __enter__(self) -> "SummaryCollector":
        self._depth += 1  # A callback may evaluate, with this one, in the middle of training.
        return self

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        if self._record is not None and self._depth <= 0:
            self._record.close()
            self._record = None

    # A loop of the program's own calls these short names, and `Model` reaches them too.
    def begin(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        if run.get("mode", "train") != "train":
            return
        record, self._reports = self._opened(), 0
        self._steps_before = _steps_before(run_context)
        if self._collects("collect_graph") and run.get("train_network") is not None:
            record._describe(run.train_network)
        if self._collects("collect_dataset_graph") and "train_dataset" in run:
            record._write_text("dataset", repr(run.train_dataset)[:2000])
        settings = {}
        if self._collects("collect_train_lineage"):
            settings = {"epochs": run.get("epoch_num"), "steps an epoch": run.get("batch_num")}
            settings |= {key: type(run.get(key)).__name__ for key in ("optimizer", "loss_fn")}
        if lines := [f"{key}: {value}" for key, value in (settings | self._custom).items()]:
            record._write_text("settings", "\n".join(lines))

    def step_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        if run.get("mode", "train") != "train":
            return
        # Reports are counted, not steps: with sinking there is one an epoch.
        self._step, self._reports = self._steps_before + run.cur_step_num, self._reports + 1
        is_first, record = self._reports == 1, self._opened()
        total = (run.get("epoch_num") or 1) * (run.get("batch_num") or 1)
        tensor_every = self._tensor_every or self._every * max(
            -(-total // self._every // (_MOST_TENSOR_STEPS - 1)), 1
        )
        is_due, is_tensor_due = (
            is_first or self._reports % each == 0 for each in (self._every, tensor_every)
        )
        if is_due:
            self._add_figures(record, run, is_first)
        if is_due or is_tensor_due:
            record.record(
                self._step, None, lambda kind: is_tensor_due if kind == "tensor" else is_due
            )

    def end(self, run_context: RunContext) -> None:
        if run_context.original_args().get("mode") == "eval":
            self.on_eval_end(run_context)

    def on_eval_end(self, run_context: RunContext) -> None:
        if not self._collects("collect_eval_lineage"):
            return
        record = self._opened()
        scope.summaries.clear()  # What operators offered while evaluating is no part of training.
        for name, value in (run_context.original_args().get("metrics") or {}).items():
            if isinstance(value, numbers.Real):
                record.add_value("scalar", f"eval/{name}", Tensor(float(value)))
        record.record(self._step)

    def _add_figures(self, record: SummaryRecord, run: Any, is_first: bool) -> None:
        if self._collects("collect_metric"):
            name = "loss/auto" if ("scalar", "loss") in scope.summaries else "loss"
            record.add_value("scalar", name, Tensor(loss_of(run.net_outputs)))
        network = run.get("train_network")
        weights = [] if network is None else Cell.trainable_params(network)
        if self._pattern:
            weights = [each for each in weights if self._pattern.match(each.name)]
        else:
            weights = weights[: _DEFAULT_HISTOGRAMS if self._by_default else 0]
        for weight in weights:
            record.add_value("histogram", weight.name, weight)
        images = next(iter(run.get("train_dataset_element") or ()), None)
        are_images = isinstance(images, Tensor) and images.ndim == 4 and images.shape[1] in (1, 3)
        if is_first and are_images and self._shows_inputs():
            record.add_value("image", "input_data", images)  # type: ignore[arg-type]

    def _collects(self, key: str) -> bool:
        return self._chosen.get(key, self._by_default)

    def _shows_inputs(self) -> bool:
        """Whoever is sent the summaries would get training rows with them."""
        return self._chosen.get("collect_input_data", self._by_default and is_served())

    def _opened(self) -> SummaryRecord:
        self._record = self._record or SummaryRecord(self._folder, **self._options)
        return self._record


def _steps_before(context: RunContext) -> int:
    """Count on from the model's earlier runs, or from the epochs that `initial_epoch` skips."""
    if not isinstance(context, TrainContext):
        return 0
    return (
        context.writer.steps - context.original_args().cur_step_num + context.course.steps_skipped
    )


def _as_dict(name: str, value: Any) -> dict[str, Any]:
    return {} if value is None else dict(checks.instance(_OWNER, name, value, dict))
