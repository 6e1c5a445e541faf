"""When a call is replayed: after it has been steady, been recorded, and passed a trial."""

import dataclasses
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from labkit.kernels import random_draws
from labkit.kernels.tracing import tensors_in
from labkit.runtime.devices import synchronize
from labkit.runtime.settings import compute_device, settings
from labkit.train.replay import players, rewrites
from labkit.train.replay.state import NotCapturable, State
from labkit.train.replay.tape import Tape, record, undone

STEADY_CALLS = 8  # With one shape of batch, before it is recorded. An early setback doubles it.
WORTHWHILE_REPLAYS = 100  # Fewer may not win back the cost of recording.
_MOST_SHAPES = 4
_LEAST_LAUNCH_SHARE = 0.5  # Of a call's time on a GPU.


@dataclasses.dataclass
class _Shape:
    """What is known for one shape of batch."""

    calls: int = 0
    is_worth_it: bool = False
    tape: Tape | None = None
    play: players.Player | None = None
    has_passed: bool = False


class Replayer:
    """Stands in for a function of torch tensors, whose Python state is reachable from `roots`.

    Args:
        carried: Attributes that the function sets, and `after_replay` sets in its place.
        rehearsing: A context that puts those back.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        roots: Sequence[Any],
        carried: Collection[str] = (),
        rehearsing: Callable[[], AbstractContextManager[None]] = nullcontext,
        after_replay: Callable[[Any], None] = lambda result: None,
    ) -> None:
        self.refusal = ""  # Why it has given up.
        self.why_not_yet = "no shape of batch has come often enough"
        self.setback = ""  # Why it last had to start again.
        self.replays = self._replays_before = 0
        self._function, self._carried = function, carried
        self._roots = *roots, settings, random_draws.counts_of_calls()
        self._rehearsing, self._after_replay = rehearsing, after_replay
        self._device = compute_device()
        self._is_compiled = settings.jit_level == "O2"
        self._steady_calls = STEADY_CALLS
        self._shapes: dict[Any, _Shape] = {}
        self._state: State | None = None

    def __call__(self, *inputs: torch.Tensor) -> Any:
        if self._state is not None and (changed := self._state.change()):
            self._start_again(f"{changed} keeps changing between steps")
        shape = self._shapes.setdefault(_key_of(inputs), _Shape())
        if shape.has_passed:
            return self._replayed(shape, inputs)
        shape.calls += 1
        if shape.play is not None:
            return self._trial(shape, inputs)
        if shape.calls < self._steady_calls - 2:
            return self._function(*inputs)
        if shape.calls <= self._steady_calls:
            return self._observed(shape, inputs)
        if shape.is_worth_it and sum(bool(s.play) for s in self._shapes.values()) < _MOST_SHAPES:
            self._attempt(self._record, shape, inputs)
        return self._function(*inputs)

    def _replayed(self, shape: _Shape, inputs: Sequence[torch.Tensor]) -> Any:
        assert shape.play is not None and shape.tape is not None
        try:
            result = shape.tape.rebuild(shape.play(inputs))
        except Exception:
            self._start_again("a replay has failed")
            self._function(*inputs)  # The layers say better what is wrong, as with a bad label.
            raise
        self.replays += 1
        self._after_replay(result)
        return result

    def _observed(self, shape: _Shape, inputs: Sequence[torch.Tensor]) -> Any:
        """Make a real call, and see whether it is quick and leaves Python's state alone."""
        if self._state is None:
            self._state = self._attempt(State, self._roots, self._carried)
        synchronize(self._device)
        began = time.perf_counter()
        result = self._function(*inputs)
        launching = time.perf_counter() - began
        synchronize(self._device)
        is_light = launching > _LEAST_LAUNCH_SHARE * (time.perf_counter() - began)
        shape.is_worth_it |= is_light or self._is_compiled or settings.capture == "on"
        if not shape.is_worth_it:
            self.why_not_yet = "its time goes into arithmetic, which a replay does not shorten"
        if self._state is not None and (changed := self._state.change()):
            self._give_up(f"it changes Python state: {changed}")
        return result

    def _record(self, shape: _Shape, inputs: Sequence[torch.Tensor]) -> None:
        assert self._state is not None
        try:
            with self._rehearsing():
                tape = record(self._function, inputs, self._state.tensors)
        finally:
            self._state.restore()
        rewrites.tidy(tape, len(inputs), self._device)
        play = (players.compiled if self._is_compiled else players.kernel_by_kernel)(tape)
        if self._device.type == "cuda":
            with torch.cuda.device(self._device):
                play = players.as_cuda_graph(play, tape, inputs)
        shape.tape, shape.play = tape, play

    def _trial(self, shape: _Shape, inputs: Sequence[torch.Tensor]) -> Any:
        """Replay on a new batch, undo that, and compare with the real call."""
        tape, play = shape.tape, shape.play
        assert tape is not None and play is not None

        def replay() -> list[torch.Tensor]:
            with undone(tape.written):
                return [each.detach().clone() for each in (*play(inputs), *tape.written)]

        found = self._attempt(replay)
        result = self._function(*inputs)
        if found is not None:
            expected = [*tensors_in(result), *tape.written]
            is_exact = self._device.type == "cpu" and not self._is_compiled
            shape.has_passed = _agree(found, expected, is_exact)
            if not shape.has_passed:
                self._give_up("a trial replay gave other results")
        return result

    def _attempt(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """Training goes on eagerly, whatever goes wrong here."""
        try:
            return action(*arguments)
        except NotCapturable as error:
            self._give_up(str(error))
        except Exception as error:
            line = str(error).strip().partition("\n")[0]
            self._give_up(f"capturing it has failed with {type(error).__name__}: {line}")
        return None

    def _start_again(self, why: str) -> None:
        self._shapes, self._state, self.why_not_yet = {}, None, why
        has_paid = self.replays - self._replays_before >= WORTHWHILE_REPLAYS
        self._steady_calls = STEADY_CALLS if has_paid else 2 * self._steady_calls
        self._replays_before, self.setback = self.replays, why

    def _give_up(self, why: str) -> None:
        self._shapes, self._state, self.refusal = {}, None, why


def _key_of(inputs: Sequence[torch.Tensor]) -> tuple[Any, ...]:
    return tuple((x.shape, x.stride(), x.dtype, x.device) for x in inputs)


def _agree(found: list[torch.Tensor], expected: list[torch.Tensor], is_exact: bool) -> bool:
    """On a GPU sums come in any order, and Adam magnifies that noise in a few elements."""
    if [(x.shape, x.dtype) for x in found] != [(x.shape, x.dtype) for x in expected]:
        return False
    apart = total = 0
    for one, other in zip(found, (each.detach() for each in expected), strict=True):
        if is_exact or not one.is_floating_point():
            if not ((one == other) | ((one != one) & (other != other))).all():
                return False
        elif one.numel():
            share = 1e-3 if one.element_size() > 2 else 2e-2
            allowed = share * float(other.nan_to_num(0, 0, 0).abs().max()) + 1e-7
            count = int((~one.isclose(other, 0, allowed, equal_nan=True)).sum())
            if count and one.numel() == 1:
                return False
            apart, total = apart + count, total + one.numel()
    return apart <= 0.01 * total
