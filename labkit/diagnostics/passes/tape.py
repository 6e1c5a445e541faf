"""The functions of one call of a network, to be run on other inputs without any user's code."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from labkit.diagnostics.measures import floats_in
from labkit.diagnostics.passes.functions import DROPOUTS, FunctionCall
from labkit.diagnostics.taps import Module
from labkit.runtime.seeds import generators_restored
from labkit.runtime.torch_internals import pytree

Outputs = list[tuple[Module, torch.Tensor]]

_PASSED_BY = ("batch_norm", *(each for each in DROPOUTS if each != "native_dropout"))
_LEFT_OUT = ("requires_grad", "share_memory")
_LARGEST_COPIED, _MOST_COLUMNS = 2**16, 4096
_MOST_OUTPUTS = 12  # Only the last that has rows is judged, and all would take much memory.


@dataclasses.dataclass(frozen=True, eq=False)
class _Slot:
    """Stands for a tensor that the call has made, so that the tape keeps none of those alive."""


class Tape:
    def __init__(self) -> None:
        self.module: Module | None = None  # The outermost, once it has returned.
        self._slots: Any = WeakIdKeyDictionary()
        self._entries: list[tuple[Any, Any, list[Any]]] = []  # Function, arguments and results.
        self._last_use: dict[_Slot, int] = {}

    def see(self, call: FunctionCall) -> None:
        results = [each for each in pytree.tree_leaves(call.result) if torch.is_tensor(each)]
        if (results or call.name == "setitem") and call.name not in _LEFT_OUT:
            kwargs = {name: each for name, each in call.kwargs.items() if name != "generator"}
            given = self._slots_in((call.args, kwargs))
            slots = [self._slots.setdefault(each, _Slot()) for each in results]
            # Without BatchNorm, which is meant to mix rows, and without dropout's noise.
            self._entries.append(
                (_first if call.name in _PASSED_BY else call.function, given, slots)
            )

    def see_output(self, module: Module, output: Any) -> None:
        if (first := next(floats_in(output), None)) is not None and first.layout is torch.strided:
            self._entries.append((None, self._slots_in(first), [module]))

    def run(
        self, inputs: Sequence[torch.Tensor], change: Callable[[torch.Tensor], torch.Tensor]
    ) -> Outputs:
        """Return the last modules' outputs, with `change` made to the inputs."""
        made: dict[Any, torch.Tensor] = {id(each): change(each.detach()).clone() for each in inputs}
        outputs: Outputs = []
        kept = [n for n, entry in enumerate(self._entries) if entry[0] is None][-_MOST_OUTPUTS:]

        def value_of(leaf: Any) -> Any:
            if isinstance(leaf, _Slot):
                return made[leaf]
            if not torch.is_tensor(leaf):
                return leaf
            if id(leaf) not in made:  # A function may write to it, though not to a large weight.
                is_large = isinstance(leaf, torch.nn.Parameter) and leaf.numel() > _LARGEST_COPIED
                made[id(leaf)] = leaf.detach() if is_large else leaf.detach().clone()
            return made[id(leaf)]

        with torch.no_grad(), generators_restored():
            for number, (function, given, slots) in enumerate(self._entries):
                values = pytree.tree_map(value_of, given)
                if number in kept:
                    outputs.append((slots[0], comparable(values)))
                elif function is not None:
                    results = pytree.tree_leaves(function(*values[0], **values[1]))
                    made.update(zip(slots, filter(torch.is_tensor, results), strict=False))
                for leaf in pytree.tree_leaves(given):
                    if isinstance(leaf, _Slot) and self._last_use[leaf] == number:
                        made.pop(leaf, None)
        return outputs

    def _slots_in(self, nest: Any) -> Any:
        def slot_of(tensor: torch.Tensor) -> Any:
            if (slot := self._slots.get(tensor)) is None:
                return tensor
            self._last_use[slot] = len(self._entries)
            return slot

        return pytree.tree_map_only(torch.Tensor, slot_of, nest)


def comparable(output: torch.Tensor) -> torch.Tensor:
    """Return a finite copy. Of a vocabulary's logits some will do, since mixing shows in any."""
    stride = output.shape[-1] // _MOST_COLUMNS + 1 if output.dim() > 1 else 1
    thinned = output[..., ::stride] if stride > 1 else output
    return thinned.detach().float().nan_to_num(0, 0, 0)


def _first(given: torch.Tensor, *rest: Any, **named: Any) -> torch.Tensor:
    return given.clone()
