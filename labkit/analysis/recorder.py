"""`GradientRecorder`: a callback that looks inside a network while it trains."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

import numpy as np
import torch

from labkit.analysis import gradient_figures
from labkit.analysis.style import notebook_png
from labkit.core.parameter import Parameter
from labkit.core.tensor import to_torch
from labkit.diagnostics import measures
from labkit.diagnostics.diagnosis import Diagnosis
from labkit.diagnostics.layers import LayerMap, check_filter
from labkit.diagnostics.leftovers import LeftoverWatch
from labkit.diagnostics.probe import Probe
from labkit.diagnostics.samples import HISTOGRAMS, Sample, SampleStore
from labkit.diagnostics.sentinel import Sentinel, norms_of
from labkit.diagnostics.taps import UpdateTap
from labkit.diagnostics.traces import FirstCall, Origin
from labkit.optim.torch_adapter import TorchUpdater
from labkit.optim.updater import Updater, outermost
from labkit.runs.findings import Finding
from labkit.runs.history import StepLog
from labkit.runtime import checks
from labkit.train.callbacks.base import Callback, RunContext
from labkit.train.run import TrainingRun

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

P = ParamSpec("P")

_EARLY_SAMPLES, _DEFAULT_INTERVAL = (1, 2, 5, 10, 20, 50, 100), 200
_FOLLOW_UPS, _FOLLOW_UP_GAP = 2, 5
_MOST_EXTRA_SAMPLES = 10
_OVERFLOWS_PAST_ANY_SCALE = 30  # The default dynamic scale falls to 1 in 24.


def _never_ending_the_run(
    method: Callable[Concatenate["GradientRecorder", P], None],
) -> Callable[Concatenate["GradientRecorder", P], None]:
    @functools.wraps(method)
    def guarded(self: "GradientRecorder", /, *args: P.args, **kwargs: P.kwargs) -> None:
        if self._update_tap is None:
            return
        try:
            method(self, *args, **kwargs)
        except Exception as error:
            self._detach()
            warnings.warn(f"{type(self).__name__} failed and has stopped: {error!r}", stacklevel=2)

    return guarded


class GradientRecorder(Callback):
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

    _hears_every_step = _follows_any_loop = True
    _is_loop_free = False

    def __init__(
        self, every: int | None = None, layers: Any = None, max_samples: int = 500
    ) -> None:
        owner = type(self).__name__
        self._every = None if every is None else checks.integer(owner, "every", every, 1)
        self._filter = check_filter(owner, layers)
        self._max_samples = checks.integer(owner, "max_samples", max_samples, 2)
        self._store = SampleStore([], [], max_samples)
        self._log: StepLog | None = None
        self._diagnosis: Diagnosis | None = None
        self._update_tap: UpdateTap | None = None
        self._first_call: FirstCall | None = None
        self._probe: Probe | None = None
        self._norms: dict[int, float] = {}  # Of the step in hand, by layer.
        self._logged: tuple[int, FirstCall, Probe | None] | None = None
        self._leftovers: dict[int, LeftoverWatch] = {}  # By optimizer, in a loop of the user's.

    @property
    def frame(self) -> "pd.DataFrame":
        """A row for each sampled step and layer, with the layers in the order in which they run."""
        return self._store.frame()

    @property
    def findings(self) -> list[Finding]:
        """The faults of the latest run. It is empty for a healthy one."""
        return [] if self._diagnosis is None else self._diagnosis.findings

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
        return gradient_figures.overview(self._store, self.findings, sample, position)

    def __str__(self) -> str:
        if not self._store.samples:
            return "No step has been sampled."
        return "\n".join(map(str, self.findings)) or "No fault found."

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _repr_png_(self) -> Any:
        return notebook_png(self.figure()) if self._store.samples else None

    def on_train_begin(self, run_context: RunContext) -> None:
        """Start the findings afresh. Samples are kept if the same model trains on."""
        owner = type(self).__name__
        run = checks.instance(owner, "run_context", run_context, TrainingRun, "a Model's")
        if not run.optimizers:
            raise ValueError(f"{owner} reads gradients at the optimizer, and this step holds none.")
        self._detach()
        self._layers = LayerMap(owner, run.original_args().network, self._filter)
        paths = [layer.path for layer in self._layers.layers]
        if run.log is not self._log or paths != self._store.paths:  # Otherwise it trains on.
            kinds = [layer.kind for layer in self._layers.layers]
            self._log, self._store = run.log, SampleStore(paths, kinds, self._max_samples)
        self._diagnosis = Diagnosis(self._layers.layers, run.steps_before + 1, self._held)
        self._run, self._due, self._overflows = run, run.steps_before + 1, 0
        self._optimizers, self._sentinel = outermost(run.optimizers), Sentinel()
        self._unsampled = set(map(id, self._optimizers))
        self._follow_ups = 0
        # Of the latest sampled step: its call of the network, and the columns that were given.
        self._usual_call: tuple[FirstCall, list[int]] | None = None
        self._updated: set[int] = set()  # The optimizers that have made the step in hand.
        self._update_tap = UpdateTap(self._optimizers, self._before_update, self._after_update)

    def on_train_step_begin(self, run_context: RunContext) -> None:
        """Hook the network for this step."""
        self._begin_step()

    def on_train_step_end(self, run_context: RunContext) -> None:
        """Take the hooks off, and judge what they saw."""
        sentinel_was_calm = not (self._norms or self._probe)
        if self._updated and sentinel_was_calm:
            self._overflows = 0
            self._remove_call_taps()
            return
        self._check_loss()
        self._end_step()

    def __exit__(self, *exception: object) -> None:
        if self._update_tap is not None and self._diagnosis is not None:
            self._diagnosis.review(is_final=True)
        self._detach()

    @_never_ending_the_run
    def _begin_step(self) -> None:
        self._remove_call_taps()
        self._step, self._norms = len(self._run.log) + 1, {}
        self._updated.clear()
        self._first_call = FirstCall(self._layers, is_sampled=self._step >= self._due)
        self._probe = Probe(self._layers, self._step) if self._step >= self._due else None
        if self._usual_call is not None and self._probe is None:
            earlier, columns = self._usual_call
            self._first_call.assume(earlier, [self._batch[column] for column in columns])

    @property
    def _batch(self) -> Sequence[Any]:
        return self._run.original_args().get("train_dataset_element") or ()

    @_never_ending_the_run
    def _before_update(self, held: Sequence[Any], given: Sequence[Any], scale: float) -> None:
        """Every step is checked here: after this update, a NaN would be in every weight."""
        if self._first_call is None:
            return
        if self._logged is not None and self._first_call.module is None:
            self._remove_call_taps()
            self._step, self._first_call, self._probe = self._logged
        self._logged = None
        if len(self._optimizers) == 1 and self._sentinel.is_calm(given) and not self._probe:
            return
        weights = [each._leaf if isinstance(each, Parameter) else each for each in held]
        gradients = [None if each is None else to_torch(each) for each in given]
        norms = norms_of(gradients)
        if not math.isfinite(sum(norms)):
            self._find_origin("loss")
        positions = [self._layers.owner_of.get(id(weight)) for weight in weights]
        for position, norm in zip(positions, norms, strict=True):
            if position is not None:
                self._norms[position] = math.hypot(self._norms.get(position, 0.0), norm / scale)
        depths: dict[int | None, float] = {
            position: depth for depth, position in enumerate(self._store.order)
        }
        self._sentinel.choose(gradients, norms, [depths.get(each, math.inf) for each in positions])
        if self._probe is not None:
            self._probe.see_update(weights, gradients, scale)

    def _after_update(self, optimizer: Updater) -> None:
        self._updated.add(id(optimizer))
        if id(optimizer) in self._leftovers:
            self._check_leftovers(optimizer)
        if self._is_loop_free and len(self._updated) == len(self._optimizers):
            self._end_step()
            self._begin_step()

    @_never_ending_the_run
    def _check_leftovers(self, optimizer: Updater) -> None:
        if self._leftovers[id(optimizer)].see_update() and self._diagnosis is not None:
            self._diagnosis.see_leftovers()

    def _follow_a_free_loop(self) -> None:
        """In `watch`, a step lasts until the optimizers have stepped, before or after `log`."""
        self._is_loop_free = True
        self._leftovers = {
            id(each): LeftoverWatch(each.optimizer)
            for each in self._optimizers
            if isinstance(each, TorchUpdater)
        }
        self._begin_step()

    def _after_log(self) -> None:
        self._check_loss()
        if self._updated:  # Not all the optimizers take part in each step.
            self._end_step()
        elif (call := self._first_call) is not None and (call.module is not None or call.is_blind):
            # Its update may still come. Or it was skipped, or its gradients are being accumulated.
            self._logged = self._step, call, self._probe
        self._begin_step()

    @_never_ending_the_run
    def _check_loss(self) -> None:
        """A step that was skipped never reached the optimizer."""
        if self._updated:
            self._overflows = 0
        loss = self._run.latest_loss
        self._overflows += bool(self._run.overflowed)
        if isinstance(loss, torch.Tensor) and not math.isfinite(loss):
            self._find_origin("loss")
        elif self._overflows >= _OVERFLOWS_PAST_ANY_SCALE:
            self._find_origin("scale" if self._run.log.last("loss_scale") > 1 else "loss")

    @_never_ending_the_run
    def _end_step(self) -> None:
        assert self._diagnosis is not None
        probe, call = self._probe, self._first_call
        if probe is not None and call is not None and not self._is_loop_free:
            columns = call.columns_in(self._batch)
            self._usual_call = (call, columns) if columns else None
        self._remove_call_taps()
        if not self._updated:
            return
        updated, self._updated = self._updated, set()
        if self._norms and math.isfinite(sum(self._norms.values())):
            self._diagnosis.see_gradients(self._step, self._norms, float(self._run.latest_loss))
        if probe is None:
            return
        if probe.failure is not None:
            raise probe.failure
        self._store.add(probe.finish())
        self._store.put_in_order(list(probe.order))
        self._diagnosis.see_sample(probe)
        # Optimizers may take turns, so sampling goes on for a while until each has been seen.
        self._unsampled -= updated
        if not self._unsampled or self._step >= self._due + _MOST_EXTRA_SAMPLES:
            self._due = self._next_sample_after(self._step)
            self._unsampled = set(map(id, self._optimizers))
        wants_more = not self._every and self._diagnosis.has_a_hint()
        self._follow_ups = (
            self._follow_ups + 1 if wants_more and self._follow_ups < _FOLLOW_UPS else 0
        )
        if self._follow_ups:
            self._due = min(self._due, self._step + _FOLLOW_UP_GAP)

    def _held(self) -> list[torch.Tensor]:
        return [weight._leaf for optimizer in self._optimizers for weight in optimizer.parameters]

    def _find_origin(self, otherwise: str) -> None:
        assert self._diagnosis is not None
        if "non_finite" in self._diagnosis.events or self._first_call is None:
            return
        origin = None
        if self._probe is not None:
            self._probe.remove()
            origin = self._probe.origin()
        origin = origin or self._first_call.replay() or Origin("", "", otherwise)
        self._diagnosis.see_non_finite(self._step, origin)
        self._due = self._step + 1

    def _next_sample_after(self, step: int) -> int:
        interval, before = self._every or _DEFAULT_INTERVAL, self._run.steps_before
        early = () if self._every else (before + each for each in _EARLY_SAMPLES)
        return min([(step // interval + 1) * interval, *(each for each in early if each > step)])

    def _remove_call_taps(self) -> None:
        for tap in (self._first_call, self._probe):
            if tap is not None:
                tap.remove()
        self._first_call = self._probe = None

    def _detach(self) -> None:
        self._remove_call_taps()
        if self._update_tap is not None:
            self._update_tap.remove()
        self._update_tap = self._logged = None
        while self._leftovers:
            self._leftovers.popitem()[1].remove()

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
        found = [store.paths.index(f.layer) for f in self.findings if f.layer in store.paths]
        return [*found, *(each for each in store.order if norms[each] >= 0), store.order[0]][0]
