"""Gathering the evidence of one run, step by step, whichever loop trains."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec

import torch

from labkit.core.parameter import Parameter
from labkit.core.tensor import to_torch
from labkit.diagnostics.diagnosis import Diagnosis
from labkit.diagnostics.evidence import SAMPLES_IN_A_ROW, Evidence, LayerFacts, Origin
from labkit.diagnostics.layers import LayerMap
from labkit.diagnostics.leftovers import LeftoverWatch
from labkit.diagnostics.probe import Probe
from labkit.diagnostics.samples import SampleStore
from labkit.diagnostics.sentinel import Sentinel, norms_of
from labkit.diagnostics.taps import UpdateTap
from labkit.diagnostics.traces import FirstCall
from labkit.optim.torch_adapter import TorchUpdater
from labkit.optim.updater import Updater, outermost
from labkit.runs.events import Diagnosed
from labkit.runs.writer import RunWriter

P = ParamSpec("P")

_EARLY_SAMPLES, _DEFAULT_INTERVAL = (1, 2, 5, 10, 20, 50, 100), 200
_FOLLOW_UPS, _FOLLOW_UP_GAP = 2, 5
_MOST_EXTRA_SAMPLES = 10
_OVERFLOWS_PAST_ANY_SCALE = 30  # The default dynamic scale falls to 1 in 24.


def _never_ending_the_run(
    method: Callable[Concatenate["Recorder", P], None],
) -> Callable[Concatenate["Recorder", P], None]:
    @functools.wraps(method)
    def guarded(self: "Recorder", /, *args: P.args, **kwargs: P.kwargs) -> None:
        if self._update_tap is None:
            return
        try:
            method(self, *args, **kwargs)
        except Exception as error:
            self._detach()
            warnings.warn(f"{self._owner} failed and has stopped: {error!r}", stacklevel=2)

    return guarded


class Recorder:
    """A loop that has steps calls `begin_step` and `end_step` around each, and at last `close`.

    One that only logs its losses calls `follow_updates` once, and then `after_log`.
    """

    def __init__(
        self,
        owner: str,
        layers: LayerMap,
        optimizers: Sequence[Updater],
        writer: RunWriter,
        store: SampleStore,
        every: int | None,
    ) -> None:
        self._owner, self._layers, self.writer = owner, layers, writer
        self._optimizers, self._store, self._every = outermost(optimizers), store, every
        self._due = first = writer.steps + 1
        self._evidence = Evidence(writer.run, self._facts(), first, first)
        self.diagnosis, self._sentinel = Diagnosis(), Sentinel()
        self._unsampled = set(map(id, self._optimizers))
        self._follow_ups = self._overflows = 0
        self._is_loop_free = False
        self._leftovers: dict[int, LeftoverWatch] = {}  # By optimizer, in a loop of the user's.
        # Of the latest sampled step: its call of the network, and the columns that were given.
        self._usual_call: tuple[FirstCall, list[int]] | None = None
        self._logged: tuple[int, FirstCall, Probe | None] | None = None
        # Of the step in hand.
        self._first_call: FirstCall | None = None
        self._probe: Probe | None = None
        self._norms: dict[int, float] = {}  # By layer.
        self._updated: set[int] = set()  # The optimizers that have made it.
        self._update_tap: UpdateTap | None = UpdateTap(
            self._optimizers, self._before_update, self._after_update
        )

    @_never_ending_the_run
    def begin_step(self, columns: Sequence[Any] = ()) -> None:
        self._remove_call_taps()
        self._step, self._norms, self._columns = self.writer.steps + 1, {}, columns
        self._updated.clear()
        self._first_call = FirstCall(self._layers, is_sampled=self._step >= self._due)
        self._probe = Probe(self._layers, self._step) if self._step >= self._due else None
        if self._usual_call is not None and self._probe is None:
            earlier, places = self._usual_call
            self._first_call.assume(earlier, [columns[place] for place in places])

    def end_step(self) -> None:
        if self._updated and not (self._norms or self._probe):  # The sentinel was calm.
            self._overflows = 0
            self._remove_call_taps()
            return
        self._check_loss()
        self._judge_step()

    def follow_updates(self) -> None:
        """A step then lasts until the optimizers have stepped, before or after its log."""
        self._is_loop_free = True
        torchs = (each for each in self._optimizers if isinstance(each, TorchUpdater))
        self._leftovers = {id(each): LeftoverWatch(each.optimizer) for each in torchs}
        self.begin_step()

    def after_log(self) -> None:
        self._check_loss()
        if self._updated:  # Not all the optimizers take part in each step.
            self._judge_step()
        elif (call := self._first_call) is not None and (call.module is not None or call.is_blind):
            # Its update may still come. Or it was skipped, or its gradients are being accumulated.
            self._logged = self._step, call, self._probe
        self.begin_step()

    @_never_ending_the_run
    def close(self) -> None:
        self._evidence.is_final = True
        self._evidence.step = max(self._evidence.step, self.writer.steps)
        self._review()
        self._detach()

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

    @_never_ending_the_run
    def _after_update(self, optimizer: Updater) -> None:
        self._updated.add(id(optimizer))
        if id(optimizer) in self._leftovers and self._leftovers[id(optimizer)].see_update():
            self._evidence.is_never_cleared = True
            self._review("is_never_cleared")
        if self._is_loop_free and len(self._updated) == len(self._optimizers):
            self._judge_step()
            self.begin_step()

    @_never_ending_the_run
    def _check_loss(self) -> None:
        """A step that was skipped never reached the optimizer."""
        loss, loss_scale, overflow = self.writer.latest
        self._overflows = (0 if self._updated else self._overflows) + bool(overflow)
        if isinstance(loss, torch.Tensor) and not math.isfinite(loss):
            self._find_origin("loss")
        elif self._overflows >= _OVERFLOWS_PAST_ANY_SCALE:
            self._find_origin("scale" if loss_scale > 1 else "loss")

    @_never_ending_the_run
    def _judge_step(self) -> None:
        probe, call, evidence = self._probe, self._first_call, self._evidence
        if probe is not None and call is not None and not self._is_loop_free:
            places = call.columns_in(self._columns)
            self._usual_call = (call, places) if places else None
        self._remove_call_taps()
        if not self._updated:
            return
        updated, self._updated, evidence.step = self._updated, set(), self._step
        if self._norms and math.isfinite(sum(self._norms.values())):
            evidence.gradients.add(self._step, self._norms, float(self.writer.latest[0]))
            self._review("gradients")
        if probe is None:
            return
        if probe.failure is not None:
            raise probe.failure
        seen = probe.finish()
        self._store.add(seen.sample)
        self._store.put_in_order(seen.order)
        if not seen.sample.is_broken:
            evidence.samples = [*evidence.samples, seen][-SAMPLES_IN_A_ROW:]
            evidence.has_zero_layer |= bool((seen["weight_norm"] == 0).any())
            self._review()
        self._plan_next_sample(updated)

    def _plan_next_sample(self, updated: set[int]) -> None:
        step = self._step
        # Optimizers may take turns, so sampling goes on for a while until each has been seen.
        self._unsampled -= updated
        if not self._unsampled or step >= self._due + _MOST_EXTRA_SAMPLES:
            interval, before = self._every or _DEFAULT_INTERVAL, self._evidence.first_step - 1
            early = () if self._every else (before + each for each in _EARLY_SAMPLES)
            self._due = min([(step // interval + 1) * interval, *(e for e in early if e > step)])
            self._unsampled = set(map(id, self._optimizers))
        wants_more = not self._every and self.diagnosis.has_a_hint(self._evidence)
        self._follow_ups = (self._follow_ups + 1) * (wants_more and self._follow_ups < _FOLLOW_UPS)
        if self._follow_ups:
            self._due = min(self._due, step + _FOLLOW_UP_GAP)

    def _find_origin(self, otherwise: str) -> None:
        if self._evidence.origin is not None or self._first_call is None:
            return
        origin = None
        if self._probe is not None:
            self._probe.remove()
            origin = self._probe.origin()
        self._evidence.origin = origin or self._first_call.replay() or Origin("", "", otherwise)
        self._evidence.step, self._due = self._step, self._step + 1
        self._review()

    def _review(self, changed: str | None = None) -> None:
        if changed is None:
            self._evidence.run, self._evidence.layers = self.writer.run, self._facts()
        self.diagnosis.review(self._evidence, changed)
        if (findings := tuple(self.diagnosis.findings)) != self._evidence.run.findings:
            self.writer.write(Diagnosed(findings))

    def _facts(self) -> list[LayerFacts]:
        held = {id(weight._leaf) for each in self._optimizers for weight in each.parameters}
        return [layer.facts(held) for layer in self._layers.layers]

    def _remove_call_taps(self) -> None:
        for tap in (self._first_call, self._probe):
            if tap is not None:
                tap.remove()
        self._first_call = self._probe = None

    def _detach(self) -> None:
        self._remove_call_taps()
        if self._update_tap is not None:
            self._update_tap.remove()
        self._update_tap = self._logged = self._usual_call = None
        self._columns = ()
        while self._leftovers:
            self._leftovers.popitem()[1].remove()
