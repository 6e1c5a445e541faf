"""Telling layers that only serve an output which the task does not need, such as BERT's pooler."""

from typing import Any

from labkit.diagnostics.layers import LayerMap
from labkit.diagnostics.measures import floats_in

_MOST_GROUPS = 8


class SpareOutputs:
    """Follows the modules that return several tensors, of which the loss may use only some."""

    def __init__(self, layers: LayerMap) -> None:
        self._layers = layers
        self._groups: list[set[Any]] = []  # Of autograd's nodes.
        self._fed: dict[int, Any] = {}  # For a layer that is given such a tensor, its node.

    def see_output(self, output: Any) -> None:
        if len(nodes := {each.grad_fn for each in floats_in(output)} - {None}) > 1:
            self._groups = [*self._groups, nodes][-_MOST_GROUPS:]

    def see_input(self, position: int, args: Any) -> None:
        node = next((each.grad_fn for each in floats_in(args)), None) if self._groups else None
        if any(node in group for group in self._groups):
            self._fed[position] = node

    def layers(self, unreached: set[int], reached: set[int]) -> set[int]:
        """Return those of the layers without a gradient that lie on the way of such an output."""
        spare = set()
        for group in self._groups if unreached else ():
            behind = {node: self._layers_behind(node) for node in group}
            if any(each & reached and not each & unreached for each in behind.values()):
                unused = {node for node, each in behind.items() if each & unreached}
                spare |= {at for node in unused for at in behind[node] & unreached}
                spare |= {at for at, node in self._fed.items() if node in unused}
        return spare

    def _layers_behind(self, node: Any) -> set[int]:
        nodes, seen = {node}, set()
        while nodes:
            seen |= nodes
            nodes = {below for each in nodes for below, _ in each.next_functions if below} - seen
        owners = (self._layers.owner_of.get(id(getattr(each, "variable", None))) for each in seen)
        return {each for each in owners if each is not None}
