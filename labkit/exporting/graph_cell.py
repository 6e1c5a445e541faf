"""Running a MINDIR file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter, ParameterTuple
from labkit.core.tensor import Tensor
from labkit.exporting.primitives import function_for
from labkit.formats import mindir
from labkit.runtime import checks
from labkit.runtime.dtypes import as_dtype


def load(
    file_name: str | os.PathLike[str],
    *,
    dec_key: None = None,
    dec_mode: None = None,
    obf_func: None = None,
) -> mindir.Graph:
    """Read a MINDIR file, for `nn.GraphCell` to run. No code in the file can be run by it."""
    checks.unsupported("load", dec_key=dec_key, dec_mode=dec_mode, obf_func=obf_func)
    path = checks.path("load", "file_name", file_name)
    if not path.exists() and Path(f"{path}.mindir").exists():
        path = Path(f"{path}.mindir")
    if path.suffix in (".onnx", ".ckpt", ".safetensors"):
        reader = "ONNX Runtime" if path.suffix == ".onnx" else "load_checkpoint"
        raise ValueError(f"load reads MINDIR files. Open {path} with {reader}.")
    try:
        return mindir.decode(path.read_bytes())
    except (ValueError, NotImplementedError) as error:
        raise type(error)(f"Cannot load {path}: {error}.") from None


class GraphCell(Cell):
    """A cell that runs what `load` has read. Its weights are its own, and can be trained further.

    `set_train` changes nothing: the file has fixed how dropout and BatchNorm behave.

    Args:
        params_init: Values that replace the file's, by the names of weights.

    >>> import tempfile
    >>> import labkit as lk
    >>> net, x = lk.nn.Dense(2, 1, "ones", "zeros"), Tensor([[1.0, 2.0]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     graph = load(lk.export(net, x, file_name=f"{folder}/sum.mindir"))
    >>> print(GraphCell(graph)(x))
    [[3.]]
    """

    def __init__(
        self,
        graph: mindir.Graph,
        params_init: Mapping[str, Tensor] | None = None,
        obf_random_seed: None = None,
    ) -> None:
        super().__init__()
        owner = "GraphCell"
        checks.unsupported(owner, obf_random_seed=obf_random_seed)
        self.graph = checks.instance(owner, "graph", graph, mindir.Graph, "what load returns")
        calls = {n: node for n, node in graph.nodes.items() if node.operator != mindir.CONSTANT}
        self._functions: dict[str, Any] = {n: function_for(node) for n, node in calls.items()}
        if lacking := {calls[name].operator for name, run in self._functions.items() if not run}:
            raise NotImplementedError(f"{owner}: labkit lacks the operators {sorted(lacking)}.")
        self._constants = {
            name: _as_operand(node.attributes["value"])
            for name, node in graph.nodes.items()
            if name not in calls
        }
        self._last_readers = {read: name for name, node in calls.items() for read in node.inputs}
        self._last_readers.pop(graph.output, None)
        self._updates_weights = any(n.attributes.get("side_effect_mem") for n in calls.values())
        fixed = _statistics_of(graph)
        self.weights = ParameterTuple(
            Parameter(array, name, array.dtype.kind == "f" and name not in fixed)
            for name, array in graph.weights.items()
        )
        given = {} if params_init is None else params_init
        weights = dict(zip(graph.weights, self.weights, strict=True))
        for name, values in checks.instance(owner, "params_init", given, dict).items():
            weights[checks.one_of(owner, "a name in params_init", name, weights)].set_data(values)

    def construct(self, *inputs: Tensor) -> Any:
        graph = self.graph
        if len(inputs) != len(graph.inputs):
            raise TypeError(f"{self._label} takes {len(graph.inputs)} inputs, not {len(inputs)}.")
        values = self._constants | dict(zip(graph.weights, self.weights, strict=True))
        for (name, port), x in zip(graph.inputs.items(), inputs, strict=True):
            values[name] = self._checked(name, port, x)
        for name, run in self._functions.items():
            node = graph.nodes[name]
            operands = [values[read] for read in node.inputs]
            if node.operator not in ("UpdateState", "Depend"):
                operands = [each for each in operands if not isinstance(each, mindir.Token)]
            if node.operator == "Load" and self._updates_weights:
                operands = [Tensor(operands[0])]  # The value at this moment.
            values[name] = run(*operands)
            for read in node.inputs:
                if self._last_readers.get(read) == name:
                    values.pop(read, None)  # Frees its memory.
        return values[graph.output]

    def _checked(self, name: str, port: mindir.Port, x: Tensor) -> Tensor:
        shape = checks.instance(self._label, name, x, Tensor).shape
        is_of_any_rank = port.shape == (-2,)
        if not is_of_any_rank and (
            len(shape) != len(port.shape)
            or any(size not in (-1, given) for size, given in zip(port.shape, shape, strict=True))
        ):
            raise ValueError(checks.complaint(self._label, name, f"of shape {port.shape}", x))
        if x.dtype != (dtype := as_dtype(port.dtype)):
            raise TypeError(f"{self._label}: '{name}' must be {dtype}, but is {x.dtype}.")
        return x


def _as_operand(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_as_operand, value))
    return Tensor(value) if isinstance(value, np.ndarray) else value


def _statistics_of(graph: mindir.Graph) -> set[str]:
    """Return the weights that are BatchNorm's mean and variance, which no optimizer may get."""
    reads = [
        name for n in graph.nodes.values() if n.operator == "BatchNorm" for name in n.inputs[3:5]
    ]
    loads = [graph.nodes[name] for name in reads if name in graph.nodes]
    return {*reads, *(name for node in loads if node.operator == "Load" for name in node.inputs)}
