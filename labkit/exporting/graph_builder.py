"""Building a MINDIR graph from a recording."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from labkit.exporting.recording import READ, Call, Recording, Value
from labkit.exporting.sample import OWNER
from labkit.formats.mindir import CONSTANT, TYPE_IDS, Graph, Node, Port, Token
from labkit.runtime.torch_internals import pytree

# Called with the builder and a kernel's arguments; returns what stands for each of its results.
Translation = Callable[..., Any]
NCHW = 0  # As an operator's input.
_CANNOT = "?"  # The operator of a node that is an error, unless nothing turns out to need it.
_WITH_ATTRIBUTES = ("MakeTuple", "TupleGetItem", "UpdateState", "Load", "TensorMove", "Shape")


class CannotHold(Exception):
    """Raised by a translation, with the words for the case that it does not cover."""


@dataclasses.dataclass(frozen=True)
class Ref:
    """A node, a weight or an input of the graph."""

    name: str


class Builder:
    """What depends on no input and no changing weight may be worked out now, and stored."""

    results: list[Value]  # Of the call that is being translated.

    def __init__(self, recording: Recording, input_names: Sequence[str]) -> None:
        self._recording, self._graph = recording, Graph()
        self._refs: dict[Value, Ref] = {}
        self._folded: dict[Value, torch.Tensor] = {}
        self._numbers = itertools.count()
        self._varying = {*recording.inputs, *recording.assigned}
        self._weighted = set(recording.weights)
        for value, name in zip(recording.inputs, input_names, strict=True):
            self._graph.inputs[name] = Port(value.shape, numpy_type(value.dtype))
            self._refs[value] = Ref(name)

    @property
    def result(self) -> Value:
        return self.results[0]

    def build(self, translations: Mapping[Any, Translation]) -> Graph:
        for call in self._recording.calls:
            self._translate(call, translations)
        self._graph.output = self._with_assignments(self._nest(self._recording.result)).name
        return self._pruned()

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> Ref:
        """Add a node. An input that is no value or node becomes a constant."""
        is_newer = not attributes and operator not in _WITH_ATTRIBUTES
        names = tuple(self.ref(each).name for each in inputs)
        return self._add(Node(operator, names, attributes, is_newer))

    def item(self, results: Ref, index: int) -> Ref:
        return self.op("TupleGetItem", results, index)

    def typed(self, operand: Any, dtype: torch.dtype | None = None) -> Ref:
        """Return a value or a number as a tensor of one type: by default, the result's."""
        dtype = dtype or self.result.dtype
        if not isinstance(operand, Value | Ref):
            return self.ref(np.array(operand).astype(numpy_type(dtype)))
        if isinstance(operand, Ref) or operand.dtype is dtype:
            return self.ref(operand)
        return self.op("Cast", operand, TYPE_IDS[numpy_type(dtype)])

    def scaled(self, operand: Any, factor: float) -> Ref:
        x = self.typed(operand)
        return x if factor == 1 else self.op("Mul", x, self.typed(factor))

    def ref(self, operand: Any) -> Ref:
        if isinstance(operand, Ref):
            return operand
        if not isinstance(operand, Value):
            value = tuple(operand) if isinstance(operand, list) else operand
            return self._add(Node(CONSTANT, (), {"value": value}))
        if operand not in self._refs:
            self._refs[operand] = self._stored(operand)
        return self._refs[operand]

    def _translate(self, call: Call, translations: Mapping[Any, Translation]) -> None:
        results = [value for value in call.results if value]
        operands = call.operands
        is_varying = call.is_random or not self._varying.isdisjoint(operands)
        if call.kernel is READ and is_varying:
            raise NotImplementedError(
                f"{OWNER}: MINDIR cannot hold {call}. Compute with operators, such as ops.where."
            )
        if not self._varying.isdisjoint(call.shaping_operands):
            raise NotImplementedError(
                f"{OWNER}: labkit cannot write {call} to MINDIR, since the size of its result "
                "depends on the values. Compute with operators, such as ops.where."
            )
        if is_varying:
            self._varying.update(results)
        elif self._weighted.isdisjoint(operands):
            return
        self._weighted.update(results)
        found: Any = ()
        case = ""
        if results and (translate := translations.get(getattr(call.kernel, "overloadpacket", 0))):
            self.results = results
            try:
                if "out" in call.kwargs:
                    raise CannotHold("with the argument 'out'")
                found = translate(self, *call.args, **call.kwargs)
            except CannotHold as error:
                case = f" {error}"
        found = found if isinstance(found, tuple | list) else (found,)
        for value, ref in itertools.zip_longest(call.results, found):
            if value and ref is not None:
                self._refs[value] = self.ref(ref)
            elif value and is_varying:
                inputs = tuple(self._refs[each].name for each in operands if each in self._refs)
                self._refs[value] = self._add(Node(_CANNOT, inputs, {"what": f"{call}{case}"}))

    def _stored(self, value: Value) -> Ref:
        data = self._fold(value)
        try:
            numpy_type(data.dtype)
        except CannotHold as error:
            return self._add(Node(_CANNOT, (), {"what": f"a tensor {error}"}))
        array = data.contiguous().numpy(force=True)
        if value not in self._recording.weights and value not in self._recording.assigned:
            return self.ref(array)
        name = self._recording.weights.get(value, "state")
        while name in self._graph.weights or name in self._graph.inputs:
            name += "_"
        self._graph.weights[name] = array
        return Ref(name)

    def _fold(self, value: Value) -> torch.Tensor:
        if value.data is not None:
            return value.data
        if value not in self._folded:
            call = value.call
            assert call is not None
            args, kwargs = pytree.tree_map_only(
                Value, lambda each: self._fold(each).clone(), (call.args, call.kwargs)
            )
            outputs = pytree.tree_leaves(call.kernel(*args, **kwargs))
            self._folded[value] = outputs[call.results.index(value)].detach()
        return self._folded[value]

    def _nest(self, result: Any) -> Ref:
        if isinstance(result, Value):
            return self._apart_from_weights(result)
        return self.op("MakeTuple", *map(self._nest, result))

    def _apart_from_weights(self, value: Value) -> Ref:
        """An assignment must not reach a result that is a weight's old value."""
        ref = origin = self.ref(value)
        while (node := self._graph.nodes.get(origin.name)) and node.operator == "Reshape":
            origin = Ref(node.inputs[0])
        is_shared = self._recording.assigned and origin.name in self._graph.weights
        return self.op("TensorMove", ref) if is_shared else ref

    def _with_assignments(self, output: Ref) -> Ref:
        """Assign last, when all that reads the old weights has been computed."""
        assigned = self._recording.assigned
        if not assigned:
            return output
        if not assigned.keys().isdisjoint(self._recording.inputs):
            raise NotImplementedError(f"{OWNER}: MINDIR cannot hold writing into an input.")
        news = [self._apart_from_weights(new) for new in assigned.values()]
        state = self.op("UpdateState", Token.MEMORY, self.op("MakeTuple", output, *news))
        for old, new in zip(assigned, news, strict=True):
            names = self.ref(old).name, new.name, state.name
            done = self._add(Node("Assign", names, {"side_effect_mem": True}, True))
            state = self.op("UpdateState", state, done)
        return self.op("Depend", output, state, side_effect_propagate=1)

    def _add(self, node: Node) -> Ref:
        name = f"%{next(self._numbers)}"
        self._graph.nodes[name] = node
        return Ref(name)

    def _pruned(self) -> Graph:
        graph, needed = self._graph, {self._graph.output}
        for name, node in reversed(graph.nodes.items()):
            if name in needed:
                needed.update(node.inputs)
        nodes = {name: node for name, node in graph.nodes.items() if name in needed}
        if lacking := [n.attributes["what"] for n in nodes.values() if n.operator == _CANNOT]:
            others = len(set(lacking)) - 1
            more = f", nor {others} later call(s)" if others else ""
            hint = "" if self._recording.assigned else " ONNX may hold it."
            raise NotImplementedError(
                f"{OWNER}: labkit cannot write {lacking[0]} to MINDIR{more}.{hint}"
            )
        weights = {name: array for name, array in graph.weights.items() if name in needed}
        return Graph(graph.inputs, weights, nodes, graph.output)


def numpy_type(dtype: torch.dtype) -> np.dtype[Any]:
    name = str(dtype).removeprefix("torch.")
    if name not in map(str, TYPE_IDS):
        raise CannotHold(f"of type {name}")
    return np.dtype(name)
