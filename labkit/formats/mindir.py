"""MINDIR, MindSpore's file of one network: a protobuf message with a graph and its weights.

Files are written in version 3 of the format, as MindSpore 2.10 does. Earlier ones are read too.
"""

import dataclasses
import enum
import functools
import math
from typing import Any

import numpy as np

from labkit.formats.protobuf import message_classes
from labkit.runtime.dtypes import Array

VERSION = 3
CONSTANT = "Constant"  # The operator of a node that is just its attribute "value".
_RELEASE = "2.10.0"  # Whose operator signatures the writer's callers follow.
_MOST_BYTES = 2**31 - 1  # Protobuf's limit.
_REFERENCE = "REF::"

_MESSAGES = {
    "Model": "1:ir_version:string 2:producer:string 5:release:string 7:graph:Graph "
    "8:functions:Graph* 10:little_endian:bool 12:primitives:Primitive* 13:version:int64",
    "Graph": "1:nodes:Node* 2:name:string 3:weights:Tensor* 5:inputs:Port* 6:outputs:Port*",
    "Node": "1:inputs:string* 2:outputs:string* 3:name:string 4:operator:string "
    "5:attributes:Attribute*",
    "Primitive": "1:name:string 2:operator:string 3:attributes:Attribute* 5:kind:int32",
    "Port": "1:name:string 2:tensors:Tensor*",
    "Tensor": "1:shape:int64* 2:type:int32 7:name:string 9:data:bytes 12:elsewhere:bytes "
    "13:key:string",
    "Attribute": "1:name:string 2:float:float 3:int:int64 4:double:double 5:text:bytes "
    "8:floats:float* 9:doubles:double* 10:ints:int64* 11:texts:bytes* 12:tensors:Tensor* "
    "16:type:int32 17:items:Attribute*",
}
_ELEMENTS = {
    number: np.dtype(name)
    for number, name in enumerate(
        ("f4", "u1", "i1", "u2", "i2", "i4", "i8", "", "?", "f2", "f8", "u4", "u8"), 1
    )
    if name
} | {17: np.dtype("f8")}
_ELEMENT_NUMBERS = {dtype: number for number, dtype in _ELEMENTS.items()}
_FLOAT, _INT64, _STRING, _BOOL, _DOUBLE = 1, 7, 8, 9, 11
_TENSORS, _TUPLE, _LIST, _NONE = 19, 20, 21, 25
# What the operator Cast is given in place of a type.
TYPE_IDS = {
    np.dtype(name): number
    for number, name in enumerate(
        ("?", "", "i1", "i2", "i4", "i8", "", "u1", "u2", "u4", "u8", "", "f2", "f4", "f8"), 30
    )
    if name
}


class Token(enum.Enum):
    """A constant without a value. Passing it from node to node puts their effects in order."""

    MEMORY = 23
    OUTPUT = 24


@dataclasses.dataclass(frozen=True)
class Port:
    """An input of a graph. A size of −1 is free."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


@dataclasses.dataclass(frozen=True)
class Node:
    """One call. Older operators have their settings as attributes, and newer ones as inputs."""

    operator: str
    inputs: tuple[str, ...] = ()
    attributes: dict[str, Any] = dataclasses.field(default_factory=dict)
    has_settings_as_inputs: bool = False


@dataclasses.dataclass
class Graph:
    """A network in MindSpore's operators. Nodes are in running order, and refer to all by name."""

    inputs: dict[str, Port] = dataclasses.field(default_factory=dict)
    weights: dict[str, Array] = dataclasses.field(default_factory=dict)
    nodes: dict[str, Node] = dataclasses.field(default_factory=dict)
    output: str = ""

    def __repr__(self) -> str:
        shapes = ", ".join(str(port.shape) for port in self.inputs.values())
        return f"Graph(inputs: {shapes}; {len(self.weights)} weights; {len(self.nodes)} nodes)"


def encode(graph: Graph) -> bytes:
    arrays = (*graph.weights.values(), *(n.attributes.get("value") for n in graph.nodes.values()))
    if (size := sum(getattr(array, "nbytes", 0) for array in arrays)) > _MOST_BYTES:
        raise ValueError(f"The weights take {size:,} bytes, and one MINDIR file holds 2 GiB.")
    model = _model_class()(
        ir_version="1.1",
        producer="MindSpore",
        release=_RELEASE,
        little_endian=True,
        version=VERSION,
    )
    body = model.graph
    body.name = "network"

    def full(name: str) -> str:
        return f"{body.name}:{name}"

    for name, port in graph.inputs.items():
        body.inputs.add(name=full(name)).tensors.add(
            shape=port.shape, type=_ELEMENT_NUMBERS[port.dtype]
        )
    for name, array in graph.weights.items():
        _write_tensor(body.weights.add(name=full(name), key=name), array)
    for name, node in graph.nodes.items():
        holder = written = body.nodes.add(
            inputs=map(full, node.inputs), outputs=[full(name)], name=full(name), operator=CONSTANT
        )
        if node.operator != CONSTANT:
            kind = 2 if node.has_settings_as_inputs else 1
            label = f"{node.operator}:{len(model.primitives)}"
            holder = model.primitives.add(name=label, operator=node.operator, kind=kind)
            written.operator = _REFERENCE + label
        for key, value in node.attributes.items():
            _write_value(holder.attributes.add(name=key), value, is_item=False)
    body.outputs.add(name=full(graph.output))
    return model.SerializeToString()


def decode(data: bytes) -> Graph:
    """Raise ValueError for what is damaged, and NotImplementedError for what is not read."""
    from google.protobuf.message import DecodeError

    try:
        model = _model_class().FromString(data)
    except DecodeError:
        raise ValueError("it is damaged, encrypted, or no MINDIR file") from None
    body = model.graph
    if len(body.outputs) != 1 or not model.ir_version:
        raise ValueError("it holds no graph, so it is cut short or no MINDIR file")
    if model.version > VERSION:
        raise NotImplementedError(f"it is of version {model.version}, and labkit reads {VERSION}")
    if model.functions:
        raise NotImplementedError("it has subgraphs, such as loops, branches or calls")
    if model.HasField("little_endian") and not model.little_endian:
        raise NotImplementedError("it was written on a big-endian machine")

    names: dict[str, str] = {}  # The graph's, by the file's.

    def enter(name: Any, short: str = "") -> str:
        if not isinstance(name, str) or name in names:  # Protobuf gives bytes for bad UTF-8.
            raise ValueError(f"the name {name!r} is damaged, or given twice")
        return names.setdefault(name, short or name.removeprefix(f"{body.name}:"))

    def known(name: str) -> str:
        if name not in names:
            raise ValueError(f"it refers to {name!r}, which it does not hold")
        return names[name]

    graph = Graph()
    for port in body.inputs:
        if len(port.tensors) != 1:
            raise NotImplementedError(f"its input '{enter(port.name)}' is no tensor")
        described = port.tensors[0]
        graph.inputs[enter(port.name)] = Port(tuple(described.shape), _element_type(described))
    graph.weights = {enter(weight.name): _read_tensor(weight) for weight in body.weights}
    primitives = {f"{_REFERENCE}{primitive.name}": primitive for primitive in model.primitives}
    for node in body.nodes:
        holder = primitives.get(node.operator, node)
        attributes = {each.name: _read_value(each) for each in holder.attributes}
        is_constant = node.operator == CONSTANT and "value" in attributes
        if len(node.outputs) != 1 or (holder is node and not is_constant):
            raise ValueError(f"the node {node.name!r} lacks its operator or its output")
        inputs, is_newer = tuple(map(known, node.inputs)), getattr(holder, "kind", 1) == 2
        name = enter(node.outputs[0], f"%{len(graph.nodes)}")
        graph.nodes[name] = Node(str(holder.operator), inputs, attributes, is_newer)
    graph.output = known(body.outputs[0].name)
    return graph


def _write_tensor(message: Any, array: Array) -> None:
    message.shape.extend(array.shape)
    message.type = _ELEMENT_NUMBERS[array.dtype]
    message.data = array.tobytes()


def _element_type(message: Any) -> np.dtype[Any]:
    if message.type not in _ELEMENTS:
        raise NotImplementedError(f"it has a tensor of the element type numbered {message.type}")
    return _ELEMENTS[message.type]


def _read_tensor(message: Any) -> Array:
    if message.HasField("elsewhere"):
        raise NotImplementedError("its weights are in other files, as when they pass 1 GB")
    dtype, shape, data = _element_type(message), tuple(message.shape), message.data
    if min(shape, default=0) < 0 or len(data) != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"the tensor '{message.name}' does not hold the values of shape {shape}")
    return np.frombuffer(data, dtype).reshape(shape)


def _write_value(message: Any, value: Any, is_item: bool) -> None:
    """A number within a tuple goes into the repeated field, and any other into the single one."""
    if isinstance(value, Token):
        message.type = value.value
    elif value is None:
        message.type = _NONE
    elif isinstance(value, np.ndarray):
        message.type = _TENSORS
        _write_tensor(message.tensors.add(name="value0"), value)
    elif isinstance(value, tuple):
        message.type = _TUPLE
        for item in value:
            _write_value(message.items.add(), item, is_item=True)
    else:
        kinds = {
            bool: (_BOOL, "int"),
            int: (_INT64, "int"),
            float: (_FLOAT, "float"),
            str: (_STRING, "text"),
        }
        message.type, field = kinds[type(value)]
        value = value.encode() if isinstance(value, str) else value + 0
        if is_item:
            getattr(message, f"{field}s").append(value)
        else:
            setattr(message, field, value)


def _read_value(message: Any) -> Any:
    """Return None for a kind of value that no operator of ours is given."""
    kind = message.type
    if kind in (_TUPLE, _LIST):
        return tuple(map(_read_value, message.items))
    if kind in (Token.MEMORY.value, Token.OUTPUT.value):
        return Token(kind)
    if kind == _TENSORS and message.tensors:
        tensor = message.tensors[0]
        if tensor.HasField("data"):
            return _read_tensor(tensor)
        return _ELEMENTS.get(tensor.type)  # Without data it stands for a type.
    if kind not in (*_ELEMENTS, _STRING):
        return None
    field = {_FLOAT: "float", _DOUBLE: "double", _STRING: "text"}.get(kind, "int")
    value = next(iter(getattr(message, f"{field}s")), getattr(message, field))
    if kind == _STRING:
        return value.decode(errors="replace")
    return bool(value) if kind == _BOOL else value


@functools.cache
def _model_class() -> Any:
    return message_classes("proto2", _MESSAGES)["Model"]
