"""How far back along a sequence the gradient of a recurrent layer gets."""

import collections
from typing import Any

import torch

from labkit.diagnostics.facts import Place, Reach
from labkit.diagnostics.measures import readable
from labkit.diagnostics.passes.functions import FunctionCall
from labkit.diagnostics.passes.tracer import RECURRENCES

_FEWEST_STEPS, _FAINT = 20, 1e-3


class RecurrenceWatch:
    """Follows the first fused kernel of a pass, or else a layer that is called once a time step."""

    def __init__(self) -> None:
        self._fused: tuple[FunctionCall, Place] | None = None
        self._arrived: dict[int, torch.Tensor] = {}  # At the kernel's outputs.
        self._calls = collections.Counter[Place]()
        self._norms: dict[Place, dict[int, torch.Tensor]] = collections.defaultdict(dict)

    def see_function(self, call: FunctionCall, place: Place) -> None:
        if self._fused is not None or call.name not in RECURRENCES or len(call.args) != 9:
            return
        given, is_batch_first = call.args[0], call.args[8]
        if given.dim() == 3 and given.shape[is_batch_first] >= _FEWEST_STEPS:
            self._fused = call, place
            for at, each in enumerate(call.result):
                if each.requires_grad:
                    each.register_hook(_storing(self._arrived, at, lambda gradient: gradient))

    def see_output(self, place: Place, output: torch.Tensor) -> None:
        self._calls[place] += 1
        if output.requires_grad and self._calls[place] > 1:  # Most layers run once, and need none.
            output.register_hook(_storing(self._norms[place], self._calls[place], _norm_of))

    def reach(self) -> Reach | None:
        if self._fused is not None and self._arrived:
            (call, place), norms = self._fused, self._of_the_kernel(self._fused[0])
            kind = call.name
        elif unrolled := [e for e, norms in self._norms.items() if len(norms) >= _FEWEST_STEPS]:
            place, kind = unrolled[0], "cell"
            norms = torch.stack(list(self._norms[place].values()))
        else:
            return None
        if not 0 < (largest := norms.max()) < torch.inf:
            return None
        reached = int((norms >= _FAINT * largest).sum())
        return Reach(place, kind, len(norms), reached, float(norms.min() / largest))

    def _of_the_kernel(self, call: FunctionCall) -> torch.Tensor:
        """The kernel shows no step's gradient, so it runs again, for that of its input."""
        given, state, weights, has_biases, layers, _, _, is_two_way, is_batch_first = call.args
        state = [readable(e) for e in state] if call.name == "lstm" else readable(state)
        with torch.enable_grad(), torch.autocast(given.device.type, enabled=False):
            given = readable(given).requires_grad_()
            settings = has_biases, layers, 0.0, True, is_two_way, is_batch_first
            outputs = call.function(given, state, [readable(e) for e in weights], *settings)
            seeds = [readable(each) for each in self._arrived.values()]
            (gradient,) = torch.autograd.grad([outputs[at] for at in self._arrived], given, seeds)
        return torch.linalg.vector_norm(gradient.cpu().double(), dim=(int(not is_batch_first), 2))


def _norm_of(gradient: torch.Tensor) -> torch.Tensor:
    return torch.linalg.vector_norm(readable(gradient))


def _storing(store: dict[int, torch.Tensor], key: int, measure: Any) -> Any:
    def hook(gradient: torch.Tensor | None) -> None:
        if gradient is not None:
            store[key] = measure(gradient)

    return torch.utils.hooks.unserializable_hook(hook)
