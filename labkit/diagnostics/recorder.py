"""The inspector's evidence: a monitor's, and samples of the layers, gradients and updates."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from labkit.core.parameter import Parameter
from labkit.core.tensor import to_torch
from labkit.diagnostics.evidence import SAMPLES_IN_A_ROW, Observation, Origin
from labkit.diagnostics.facts import Mixing, Setup
from labkit.diagnostics.layers import LayerMap
from labkit.diagnostics.monitor import Monitor, keep, never_ending_the_run
from labkit.diagnostics.passes import mixing
from labkit.diagnostics.passes.calls import Call, Calls
from labkit.diagnostics.passes.origins import origin_in_calls, origin_in_inputs
from labkit.diagnostics.passes.tape import Tape
from labkit.diagnostics.probe import Probe
from labkit.diagnostics.rows.batches import Rows
from labkit.diagnostics.samples import SampleStore
from labkit.diagnostics.sampling import Sampling
from labkit.diagnostics.sentinel import Sentinel, norms_of
from labkit.diagnostics.taps import UpdateTap
from labkit.diagnostics.updates import Arrivals, UpdateMeter
from labkit.optim.updater import Updater
from labkit.runs.writer import RunWriter

_OVERFLOWS_PAST_ANY_SCALE = 30  # The default dynamic scale falls to 1 in 24.
_MOST_TRIALS_OF_MIXING = 4

Given = tuple[list[torch.Tensor], list[torch.Tensor | None], float]


class Recorder(Monitor):
    """For a loop that has steps. `LoopRecorder` is for one that only logs its losses."""

    def __init__(
        self,
        owner: str,
        layers: LayerMap,
        optimizers: Sequence[Updater],
        writer: RunWriter,
        setup: Setup,
        steps_in_pass: int | None,
        store: SampleStore,
        every: int | None,
    ) -> None:
        super().__init__(owner, layers, optimizers, writer, setup, steps_in_pass)
        self._store, self._sentinel, self._meter = store, Sentinel(), UpdateMeter()
        self.sampling = Sampling(self._step, every, set(map(id, self._optimizers)))
        self._overflows = self._trials = 0
        self._was_training: bool | None = None
        # Of the latest sampled step: its call of the network, and the columns that were given.
        self._usual_call: tuple[Call, list[int]] | None = None
        # Of the step in hand.
        self._calls: Calls | None = None
        self._random: torch.Tensor | None = None
        self._probe: Probe | None = None
        self._tape: Tape | None = None
        self._arrivals: Arrivals | None = None
        self._norms: dict[int, float] = {}  # By layer.
        self._updated: set[int] = set()  # The optimizers that have made it.
        self._is_cleared = False
        self._update_tap = UpdateTap(
            self._optimizers, self._before_update, self._after_update, self._is_skipped
        )

    @never_ending_the_run
    def begin_step(self, rows: Sequence[Rows] = ()) -> None:
        self._rows = rows
        self._open_step(self.sampling.wants_predictions(self.writer.steps + 1, self.evidence))
        is_blind = self._layers.is_compiled and self._probe is None  # Hooks would slow the step.
        if self._usual_call is not None and self._probe is None:
            # With no tap in its way, the step can be replayed.
            self._random = self._layers.random_state()
        elif not is_blind:
            self._calls = Calls(self._layers)

    @never_ending_the_run
    def end_step(self) -> None:
        if self._updated and not (self._norms or self._probe):  # The sentinel was calm.
            self._overflows = 0
        else:
            self._check_loss()
        calls = [] if self._calls is None else self._calls.take()
        self._end_calls()
        if self._probe is not None:
            places = calls[0].columns_in(self._rows[0].columns) if calls and self._rows else None
            is_usual = places is not None and len(calls) == len(self._rows)
            self._usual_call = (calls[0], places) if places and is_usual else None
        if known := calls or self._usual_call:
            self._see_mode(known[0].module.training)
        self._take_in(self._rows)
        self._judge_step(calls)
        self._after_the_loss()

    def _open_step(self, is_traced: bool) -> None:
        self._step, self._norms, self._is_cleared = self.writer.steps + 1, {}, False
        self._updated.clear()
        if self._symmetry is None:
            self._start()
        if self._step >= self.sampling.due:
            self._probe = Probe(self._layers, self._step)
            self._arrivals = self._arrivals or Arrivals(self._layers)
            (tracer := self._trace()).listeners.append(self._probe.see_function)
            known = self.evidence.mixing
            # Behind a layer that starts at zero, nothing shows at first.
            is_open = known is None or known.why_untried == mixing.NOTHING_CHANGED
            if is_open and self._trials < _MOST_TRIALS_OF_MIXING:
                tracer.tape = Tape()
        elif is_traced and self._can_trace:
            tracer = self._trace()
            tracer.sees_only_the_loss, tracer.loss_follows = True, self._loss_follows

    def _after_the_loss(self) -> None:
        if self._see_loss():
            self.sampling.look_soon(self._steps_ended)
        if self._step >= self._next_review:
            self._review()

    def _see_mode(self, is_training: bool) -> None:
        if self._was_training and not is_training:
            self.sampling.look_soon(self._step)
        self._was_training = is_training

    def _is_skipped(self, flag: Any) -> bool:
        return bool(flag)

    @never_ending_the_run
    def _before_update(self, held: Sequence[Any], given: Sequence[Any], scale: float) -> None:
        """Every step is checked here: after this update, a NaN would be in every weight."""
        self._see_update(held, given, scale, None)

    def _see_update(
        self, held: Sequence[Any], given: Sequence[Any], scale: float, known: list[float] | None
    ) -> None:
        if self._tracer is not None:
            self._tracer.pause()
        if len(self._optimizers) == 1 and self._sentinel.is_calm(given, known) and not self._probe:
            return
        weights = [each._leaf if isinstance(each, Parameter) else each for each in held]
        gradients = [None if each is None else to_torch(each) for each in given]
        norms = norms_of(gradients, known)
        if not math.isfinite(sum(norms)):
            self._find_origin("loss", (weights, gradients, scale))
        positions = [self._layers.owner_of.get(id(weight)) for weight in weights]
        for position, norm in zip(positions, norms, strict=True):
            if position is not None:
                self._norms[position] = math.hypot(self._norms.get(position, 0.0), norm / scale)
        depths: dict[int | None, float] = {
            position: depth for depth, position in enumerate(self._store.order)
        }
        self._sentinel.choose(gradients, norms, [depths.get(each, math.inf) for each in positions])
        if self._probe is not None and self._arrivals is not None:
            self._probe.see_update(weights, gradients, scale)
            self._is_cleared |= not any(norms) and self._arrivals.norm(map(id, weights)) > 0

    @never_ending_the_run
    def _after_update(self, optimizer: Updater) -> None:
        self._updated.add(id(optimizer))

    def _check_loss(self) -> None:
        """A step that was skipped never reached the optimizer."""
        loss, loss_scale, overflow = self._outcome
        self._overflows = (0 if self._updated else self._overflows) + bool(overflow)
        if self.writer.has_loss and not math.isfinite(loss):
            self._find_origin("loss")
        elif self._overflows >= _OVERFLOWS_PAST_ANY_SCALE:
            self._find_origin("scale" if loss_scale > 1 else "loss")

    def _judge_step(self, calls: Sequence[Call]) -> None:
        probe, self._probe, evidence = self._probe, None, self.evidence
        if probe is not None:
            probe.remove()
        if not self._updated:
            return
        arrivals, self._arrivals = self._arrivals, None
        if arrivals is not None:
            arrivals.remove()
        updated, self._updated, evidence.step = self._updated, set(), self._step
        if self._norms and math.isfinite(sum(self._norms.values())):
            evidence.gradients.add(self._step, self._norms, float(self._outcome[0]))
            self._review("gradients")
        if probe is not None and arrivals is not None:
            self._keep_sample(probe, arrivals, calls)
            probe.let_go()
            self.sampling.plan(self._step, updated, self.diagnosis.has_a_hint(evidence))

    def _keep_sample(self, probe: Probe, arrivals: Arrivals, calls: Sequence[Call]) -> None:
        if probe.failure is not None:
            raise probe.failure
        seen, evidence = probe.finish(arrivals.reached), self.evidence
        self._store_sample(seen, probe)
        if seen.sample.is_broken:
            return
        evidence.samples = [*evidence.samples, seen][-SAMPLES_IN_A_ROW:]
        evidence.has_zero_layer |= bool((seen["weight_norm"] == 0).any())
        computed = arrivals.norm(id(each) for each, _, _ in probe.changes)
        computed /= np.nan_to_num(float(self._outcome[1]), nan=1)
        update = self._meter.measure(self._step, probe.changes, computed)
        keep(evidence.updates, update._replace(is_cleared=self._is_cleared))
        self._try_mixing(calls)
        self._review()

    def _end_trace(self, rows: Sequence[Rows]) -> torch.Tensor | None:
        if self._tracer is not None and self._tracer.has_run:
            self._tape = self._tracer.tape
        return super()._end_trace(rows)

    def _try_mixing(self, calls: Sequence[Call]) -> None:
        tape, self._tape, setup = self._tape, None, self.evidence.setup
        if tape is None:
            return
        self._trials += 1
        if setup.optimizers > 1:
            self.evidence.mixing = Mixing("a discriminator may be meant to compare rows")
        elif calls and calls[0].module is tape.module and calls[0].is_fresh:
            has_rows_first = setup.source in ("arrays", "dataset")
            self.evidence.mixing = mixing.mixing_in(calls[0], tape, self._layers, has_rows_first)

    def _calls_of_the_step(self) -> tuple[list[Call], bool]:
        """Also tell whether those are all."""
        if self._calls is not None:
            return list(self._calls.calls), self._calls.is_whole
        if self._usual_call is None:
            return [], False
        usual, places = self._usual_call
        return [
            usual.with_columns([part.columns[at] for at in places], None if n else self._random)
            for n, part in enumerate(self._rows)
        ], True

    def _find_origin(self, otherwise: str, given: Given | None = None) -> None:
        """Trace a NaN, and sample its step, whether or not that is due or has an update."""
        if self.evidence.origin is not None:
            return
        calls, are_all = self._calls_of_the_step()
        self._end_calls()
        self._end_trace(self._rows)
        probe, self._probe = self._probe, None
        origin = origin_in_inputs(calls, self._layers)
        if probe is not None:
            probe.remove()
        if probe is not None and probe.order:
            origin = origin or probe.origin()
        else:
            probe = Probe(self._layers, self._step)
        try:
            if origin is None or not probe.order:
                traced = origin_in_calls(calls, self._layers)
                origin = origin or traced
        finally:
            probe.remove()
        self._sample_the_origin(probe, given)
        unknown = otherwise if otherwise == "scale" or (calls and are_all) else "untraced"
        self.evidence.origin = origin or Origin("", "", unknown)
        self.evidence.step, self.sampling.due = self._step, self._step + 1
        self._review()

    def _sample_the_origin(self, probe: Probe, given: Given | None) -> None:
        if given is not None:
            probe.see_update(*given)
        seen = probe.finish(set())
        seen["update_ratio"][:] = math.nan
        self._store_sample(seen, probe, is_pinned=True)

    def _store_sample(self, seen: Observation, probe: Probe, is_pinned: bool = False) -> None:
        self._store.add(seen.sample, is_pinned)
        self._store.frozen &= probe.frozen
        self._store.put_in_order(seen.order)

    def _publish(self) -> None:
        self._store.pinned |= {each.step for each in self.diagnosis.findings if each.layer}
        super()._publish()

    def _end_calls(self) -> None:
        if self._calls is not None:
            self._calls.close()
        self._calls = None

    def _detach(self) -> None:
        super()._detach()
        self._end_calls()
        for tap in (self._probe, self._arrivals, self._update_tap):
            if tap is not None:
                tap.remove()
        self._probe = self._arrivals = self._usual_call = self._tape = None
