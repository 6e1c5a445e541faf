"""MINDIR, from a recording of the network."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from labkit.core.tensor import Tensor, wrap
from labkit.exporting.expansions import expand
from labkit.exporting.graph_builder import Builder, CannotHold
from labkit.exporting.graph_cell import GraphCell, load
from labkit.exporting.sample import OWNER, Sample, flattened
from labkit.exporting.translations import TRANSLATIONS
from labkit.formats import mindir
from labkit.runtime.torch_internals import pytree


def write(sample: Sample, path: Path) -> None:
    sizes = sample.free_sizes
    if any(set(axes) - {0} for axes in sample.free_axes) or len(sizes) > 1:
        raise NotImplementedError(
            f"{OWNER}: in MINDIR only the batch can be free: axis 0, of one size in all inputs."
        )
    graph = _graph_of(sample, sample.tensors)
    if sizes:
        larger = sample.resized({name: size + 1 for name, size in sizes.items()})
        graph = _for_any_batch(graph, _graph_of(sample, larger))
    path.write_bytes(mindir.encode(graph))


def runner(path: Path) -> Callable[..., tuple[torch.Tensor, ...]]:
    """Return a function that runs a file, each time from the weights that it holds."""
    graph = load(path)
    return lambda *tensors: flattened(GraphCell(graph)(*map(wrap, tensors)))


def _graph_of(sample: Sample, tensors: tuple[torch.Tensor, ...]) -> mindir.Graph:
    def run(*inputs: torch.Tensor) -> Any:
        result = sample.run(*inputs)
        flattened(result)  # Refuses what holds other things than tensors.
        return _in_tuples(result)

    weights: dict[str, torch.Tensor] = {}
    for path, parameter in sample.network.parameters_and_names():
        weights[path if parameter.name in weights else parameter.name] = parameter._leaf
    try:
        recording = sample.record(run, tensors, weights, expand)
        return Builder(recording, sample.names).build(TRANSLATIONS)
    except CannotHold as error:
        raise NotImplementedError(f"{OWNER}: labkit writes no MINDIR input {error}.") from None


def _in_tuples(result: Any) -> Any:
    if isinstance(result, Tensor | torch.Tensor):
        return flattened(result)[0]
    is_sequence = isinstance(result, tuple | list)
    parts = result if is_sequence else pytree.tree_leaves(result, lambda part: part is not result)
    return tuple(_in_tuples(part) for part in parts if part is not None)


def _for_any_batch(graph: mindir.Graph, larger: mindir.Graph) -> mindir.Graph:
    """Put −1 for each size that grows with the batch. The graphs must differ in nothing else."""
    fixed = ValueError(
        f"{OWNER}: the network computes with its batch size, other than to reshape, so that "
        "cannot be free in MINDIR. Export without a free axis, or to ONNX."
    )
    if list(graph.nodes) != list(larger.nodes):
        raise fixed
    shapes = {node.inputs[1] for node in graph.nodes.values() if node.operator == "Reshape"}
    for (name, node), other in zip(graph.nodes.items(), larger.nodes.values(), strict=True):
        values = node.attributes.get("value"), other.attributes.get("value")
        if name in shapes and (shape := _freed(*values)).count(-1) <= 1:
            graph.nodes[name] = dataclasses.replace(node, attributes={"value": shape})
        elif not (_are_equal(*values) if isinstance(values[0], np.ndarray) else node == other):
            raise fixed
    for name, port in graph.inputs.items():
        graph.inputs[name] = mindir.Port(_freed(port.shape, larger.inputs[name].shape), port.dtype)
    return graph


def _freed(shape: Any, other: Any) -> tuple[int, ...]:
    return tuple(size if size == grown else -1 for size, grown in zip(shape, other, strict=True))


def _are_equal(array: Any, other: Any) -> bool:
    return bool(np.array_equal(array, other, equal_nan=True))
