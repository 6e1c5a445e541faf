"""`GradientRecorder`: a callback that looks inside a network while it trains."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.analysis import gradient_figures
from labkit.analysis.outline import Outline
from labkit.analysis.style import notebook_png
from labkit.core.cell import Cell
from labkit.diagnostics import measures
from labkit.diagnostics.late_recorder import LateRecorder
from labkit.diagnostics.layers import LayerMap, check_filter, refuse_scripted
from labkit.diagnostics.loop_recorder import LoopRecorder
from labkit.diagnostics.recorder import Recorder
from labkit.diagnostics.samples import HISTOGRAMS, Sample, SampleStore
from labkit.optim.updater import Updater
from labkit.runs.findings import Finding, Verdict
from labkit.runs.writer import RunWriter
from labkit.runtime import checks
from labkit.train.callbacks.base import RunContext
from labkit.train.callbacks.checks import Checks, setup_of
from labkit.train.context import TrainContext

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class GradientRecorder(Checks):
    """Measure each layer's gradients, weights and outputs on sampled steps, and name faults.

    Gradients are those that the optimizer is given, without any loss scale. In place of a step that
    is skipped for overflow, the next one is sampled.

    Args:
        every: Sample a run's first step, and every so many. By default its steps 1, 2, 5, 10, 20,
            50 and 100, every 200th, and two more after one that hints at a fault.
        layers: Only these: a path or a pattern such as `"block*.fc"`, a class, a function of
            (path, cell), or a list of those.
        max_samples: Beyond this many, older samples are thinned out evenly.

    >>> from labkit import Model, nn
    >>> net = nn.SequentialCell(nn.Dense(2, 8, bias_init=-9), nn.ReLU(), nn.Dense(8, 1))
    >>> model = Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()))
    >>> model.train(5, (np.ones((8, 2)), np.ones((8, 1))), recorder := GradientRecorder())
    >>> [(finding.kind, finding.layer) for finding in recorder.findings]
    [('dead_units', '0')]
    """

    _follows_any_loop = True

    def __init__(
        self, every: int | None = None, layers: Any = None, max_samples: int = 500
    ) -> None:
        owner = type(self).__name__
        self._every = None if every is None else checks.integer(owner, "every", every, 1)
        self._filter = check_filter(owner, layers)
        self._max_samples = checks.integer(owner, "max_samples", max_samples, 2)
        self._store = SampleStore([], [], max_samples)
        self._verdict = Verdict()
        self._seen_until = 0, 0.0  # A step and its time, which no other history has.

    @property
    def frame(self) -> "pd.DataFrame":
        """A row for each sampled step and layer, with the layers in the order in which they run."""
        return self._store.frame()

    @property
    def findings(self) -> list[Finding]:
        """The faults of the latest run. It is empty for a healthy one."""
        return list(self.verdict.findings)

    @property
    def verdict(self) -> Verdict:
        """The findings, with what was checked, and what could not be and why."""
        return self._verdict if self._monitor is None else self._monitor.diagnosis.verdict

    def histogram(
        self, layer: str, of: str = "gradients", step: int | None = None
    ) -> "pd.DataFrame":
        """Return the `share` of a layer's "gradients", "weights" or "activations" in each bin.

        It is taken from up to 4,096 evenly spaced values, at the sample nearest to `step`; by
        default the latest.
        """
        import pandas as pd

        kind = HISTOGRAMS.index(checks.one_of("histogram", "of", of, HISTOGRAMS))
        sample, position = self._sample_at(step), self._position_of(layer)
        low, high = sample.ranges[position, kind]
        if math.isnan(low):
            raise ValueError(f"Layer {layer!r} has no finite {of} at step {sample.step}.")
        edges, shares = np.linspace(low, high, measures.BINS + 1), sample.shares[position, kind]
        return pd.DataFrame({"left": edges[:-1], "right": edges[1:], "share": shares.astype(float)})

    def figure(self, layer: str | None = None, step: int | None = None) -> "Figure":
        """Draw the findings, the gradients by depth and by step, and a layer's histograms.

        By default the layer is that of the first finding, and the step the latest sampled one.
        """
        sample = self._sample_at(step)
        position = self._telling_layer() if layer is None else self._position_of(layer)
        outline = Outline(self._store, self.verdict)
        opened = outline.block_of.get(self._store.order.index(position))
        block = None if layer is None or opened is None else outline.names[opened]
        return gradient_figures.overview(self._store, self.verdict, sample, position, block=block)

    def __str__(self) -> str:
        verdict = self.verdict
        is_blank = not (self._store.samples or verdict.findings)
        return (
            "\n".join(["No step has been sampled.", *verdict.notes]) if is_blank else str(verdict)
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _repr_png_(self) -> Any:
        return notebook_png(self.figure()) if self._store.samples else None

    def on_train_begin(self, run_context: RunContext) -> None:
        """Start the findings afresh. Samples are kept if the same model trains on."""
        checks.instance(type(self).__name__, "run_context", run_context, TrainContext, "a Model's")
        super().on_train_begin(run_context)

    def _finish(self) -> None:
        """Keep the results, and let go of the network."""
        if (monitor := self._monitor) is not None:
            super()._finish()
            self._verdict, table = monitor.diagnosis.verdict, monitor.writer.run.table
            self._seen_until = len(table), table.last("seconds")

    def _start(
        self,
        network: Cell,
        optimizers: Sequence[Updater],
        writer: RunWriter,
        source: str = "loop",
        steps_in_pass: int | None = None,
    ) -> Recorder:
        owner = type(self).__name__
        if not optimizers:
            raise ValueError(f"{owner} reads gradients at the optimizer, and this step holds none.")
        self._finish()
        refuse_scripted(owner, layers := LayerMap(owner, network, self._filter))
        paths = [layer.path for layer in layers.layers]
        step, seconds = self._seen_until
        trains_on = step and seconds in writer.run.table.column("seconds")[step - 1 : step]
        if not trains_on or paths != self._store.paths:
            kinds = [layer.kind for layer in layers.layers]
            self._store = SampleStore(paths, kinds, self._max_samples)
        setup = setup_of(layers, optimizers, source, is_inspected=True)
        of_a_model = LateRecorder if self._skips_on_device else Recorder
        kind = LoopRecorder if source == "loop" else of_a_model
        self._monitor = recorder = kind(
            owner, layers, optimizers, writer, setup, steps_in_pass, self._store, self._every
        )
        if isinstance(recorder, LoopRecorder):
            recorder.follow()
        return recorder

    def _sample_at(self, step: int | None) -> Sample:
        if not self._store.samples:
            raise RuntimeError(
                f"{type(self).__name__} has sampled no step. Pass it in train(..., callbacks=...)."
            )
        if step is None:
            return self._store.samples[-1]
        return self._store.nearest(checks.integer(type(self).__name__, "step", step, 1))

    def _position_of(self, layer: str) -> int:
        if layer not in self._store.paths:
            hint = checks.suggestion(layer, self._store.paths)
            raise KeyError(f"{type(self).__name__} has no layer {layer!r}.{hint}")
        return self._store.paths.index(layer)

    def _telling_layer(self) -> int:
        """The layer of the first finding, or else the first one with a gradient."""
        store = self._store
        norms = store.samples[0]["grad_norm"] if store.samples else np.zeros(len(store.paths))
        found = [at for f in self.findings if (at := store.position_of(f.layer)) is not None]
        return [*found, *(each for each in store.order if norms[each] >= 0), store.order[0]][0]
