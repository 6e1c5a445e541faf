"""Recording the kernels of a call, backward ones too, as a graph that can be run again."""

import contextlib
import dataclasses
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import fx

from labkit.kernels.tracing import NoticingReads, all_writes, tensors_in
from labkit.runtime.seeds import generators_restored
from labkit.runtime.torch_internals import EagerDispatchMode, pytree, storage_id
from labkit.train.replay.state import NotCapturable

aten = torch.ops.aten
_ABOUT_TYPES = aten.can_cast.default, aten.promote_types.default
_READING_KERNELS = (
    *("linalg_check_errors", "linalg_svd", "linalg_eigh", "linalg_eig", "linalg_matrix_exp"),
    *("embedding_renorm", "mode", "nanmedian", "unique"),
)
_READS = "it reads a tensor's values in Python"


@dataclasses.dataclass
class Tape:
    """`graph` takes the inputs and then `held`, and returns the tensors of the call's result.

    A node's `meta` has its example `value`, whether it `has_effects`, and whether the value's
    memory `is_written` by any node.
    """

    graph: fx.Graph
    held: list[torch.Tensor]  # Weights, other state and constants.
    written: list[torch.Tensor]  # Those of them that it changes.
    rebuild: Callable[[Sequence[torch.Tensor]], Any]  # From its tensors to the call's result.


def record(
    function: Callable[..., Any], inputs: Sequence[torch.Tensor], state: Sequence[torch.Tensor]
) -> Tape:
    """Make a call and undo it. It may write only to `state`; other tensors count as constants."""
    recorder = _Recorder(inputs, state)

    def refuse(tensors: list[torch.Tensor]) -> None:
        raise NotCapturable(_READS)

    try:
        with generators_restored(), NoticingReads(refuse), recorder:
            result = function(*inputs)
    finally:
        for tensor, before in recorder.originals.values():
            tensor.detach().copy_(before)
    return recorder.finished(result)


@contextlib.contextmanager
def undone(written: Sequence[torch.Tensor]) -> Iterator[None]:
    before = [tensor.detach().clone() for tensor in written]
    try:
        with generators_restored():
            yield
    finally:
        for tensor, values in zip(written, before, strict=True):
            tensor.detach().copy_(values)


class _Recorder(EagerDispatchMode):
    keeps_checks = True  # A step that checks values on the CPU must go on doing so, and be eager.

    def __init__(self, inputs: Sequence[torch.Tensor], state: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self.originals: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}  # By id.
        self._graph = fx.Graph()
        self._nodes: dict[int, fx.Node] = {}  # By the id of the tensor, which the node keeps.
        self._inputs = {_memory(tensor) for tensor in inputs}
        self._state: dict[int, list[torch.Tensor]] = {}
        for tensor in state:
            self._state.setdefault(_memory(tensor), []).append(tensor)
        self._made: set[int] = set()
        self._written: set[int] = set()
        self._held: list[torch.Tensor] = []
        self._last_placeholder: fx.Node | None = None
        if len(set(map(id, inputs))) < len(inputs):
            raise NotCapturable("one tensor is given to it twice")
        for tensor in inputs:
            self._placeholder(tensor)

    def __torch_dispatch__(
        self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if kernel.namespace == "profiler" or kernel in _ABOUT_TYPES:
            return kernel(*args, **kwargs)
        self._check(kernel, types, args, kwargs)
        operands = pytree.tree_map_only(torch.Tensor, self._node_of, (args, kwargs))
        written = all_writes(kernel, args, kwargs)
        for tensor in written:
            self._before_writing(_memory(tensor))
        result = kernel(*args, **kwargs)
        outputs = tensors_in(result)
        if result is not None and not outputs and not isinstance(result, tuple | list):
            raise NotCapturable(_READS)
        node = self._graph.call_function(kernel, *operands)
        is_random = torch.Tag.nondeterministic_seeded in kernel.tags
        is_reshaping = torch.Tag.inplace_view in kernel.tags
        node.meta["has_effects"] = bool(written) or is_random or is_reshaping or not outputs
        if is_reshaping:
            self._before_writing(_memory(args[0]))
        given = {_memory(tensor) for tensor in tensors_in((args, kwargs))}
        self._made |= {_memory(tensor) for tensor in outputs} - given
        self._enter(result, node)
        return result

    def finished(self, result: Any) -> Tape:
        leaves, structure = pytree.tree_flatten(result)
        places = [index for index, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
        self._graph.output([self._node_of(leaves[index]) for index in places])
        others = [None if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        if not all(isinstance(leaf, int | float | str | None) for leaf in others):
            raise NotCapturable("it returns other things than tensors and numbers")
        for node in self._graph.nodes:
            if (value := node.meta.get("value")) is not None:
                node.meta["is_written"] = _memory(value) in self._written
                node.meta["is_state"] = _memory(value) in self._state

        def rebuild(tensors: Sequence[torch.Tensor]) -> Any:
            filled = list(others)
            for index, tensor in zip(places, tensors, strict=True):
                filled[index] = tensor
            return structure.unflatten(filled)

        written = [tensor for tensor, _ in self.originals.values()]
        return Tape(self._graph, self._held, written, rebuild)

    def _check(self, kernel: Any, types: Any, args: Any, kwargs: Any) -> None:
        """Before the kernel runs: a collective would leave the other processes waiting."""
        name = kernel.overloadpacket.__name__
        if "c10d" in kernel.namespace:
            raise NotCapturable("it exchanges values with other processes")
        if kernel.namespace not in ("aten", "mkldnn"):
            raise NotCapturable(f"it calls {kernel.namespace}.{name}")
        if set(types) - {torch.Tensor, torch.nn.Parameter}:
            raise NotCapturable("it computes with a subclass of torch's tensor")
        if torch.Tag.data_dependent_output in kernel.tags:
            raise NotCapturable(_READS)
        if name == "index":
            is_sized_by_values = any(x.element_size() == 1 for x in tensors_in(args[1]))
        else:
            is_sized_by_values = torch.Tag.dynamic_output_shape in kernel.tags
        if is_sized_by_values:
            raise NotCapturable(f"the shape that {name} gives depends on values")
        if _reads_back(name.strip("_"), args):
            raise NotCapturable(f"{name} makes a GPU wait for the values that it is given")
        if any(isinstance(each, torch.Generator) for each in (*args, *kwargs.values())):
            raise NotCapturable("it draws from a generator of its own")
        if name.startswith("as_strided") and _memory(args[0]) in self._inputs:
            raise NotCapturable("it depends on where its input lies in memory")

    def _before_writing(self, memory: int) -> None:
        if memory not in self._made and memory not in self._state:
            what = "its input" if memory in self._inputs else "a tensor that no cell holds"
            raise NotCapturable(f"it writes into {what}")
        self._written.add(memory)
        for tensor in self._state.get(memory, ()):
            if id(tensor) not in self.originals:
                self.originals[id(tensor)] = tensor, tensor.detach().clone()

    def _node_of(self, tensor: torch.Tensor) -> fx.Node:
        if id(tensor) in self._nodes:
            return self._nodes[id(tensor)]
        if _memory(tensor) in self._made | self._inputs:
            raise NotCapturable("it shares a tensor's memory behind torch's back")
        self._held.append(tensor)
        return self._placeholder(tensor)

    def _placeholder(self, tensor: torch.Tensor) -> fx.Node:
        graph, last = self._graph, self._last_placeholder
        with graph.inserting_before(None) if last is None else graph.inserting_after(last):
            node = self._last_placeholder = self._graph.placeholder(f"given_{len(self._nodes)}")
        self._enter(tensor, node)
        return node

    def _enter(self, result: Any, node: fx.Node) -> None:
        if isinstance(result, torch.Tensor):
            node.meta["value"] = result
            self._nodes[id(result)] = node
        elif isinstance(result, tuple | list):
            for index, item in enumerate(result):
                if item is not None:
                    self._enter(item, self._graph.call_function(operator.getitem, (node, index)))


def _reads_back(name: str, args: Any) -> bool:
    """Tell a kernel that reads values back from a GPU, though none of torch's tags says so."""
    if name in ("index_put", "index_put_impl", "unsafe_index_put"):
        indices, values, accumulates = tensors_in(args[1]), args[2], any(args[3:4])
        is_a_fill = len(indices) == 1 and values.is_cpu and not (values.dim() or accumulates)
        return any(each.element_size() == 1 for each in indices) and not is_a_fill
    if name in ("masked_fill", "index_fill"):
        return isinstance(args[-1], torch.Tensor) and not args[-1].is_cpu
    if name == "histc":
        low, high = (*args[2:], 0, 0)[:2]
        return low == high  # It then looks for the range.
    return name in _READING_KERNELS


def _memory(tensor: torch.Tensor) -> int:
    """Identify the storage. The tape keeps all tensors alive, so no number is given twice."""
    if tensor.layout != torch.strided:
        raise NotCapturable("it has a sparse tensor")
    return storage_id(tensor)
