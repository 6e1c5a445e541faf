"""A network with example inputs: what each format's writer traces, and checks its file against."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from labkit.core.cell import Cell
from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.exporting.recording import Recording, aten, record
from labkit.runtime import checks
from labkit.runtime.settings import compute_device
from labkit.runtime.torch_internals import pytree

OWNER = "export"
_PLACEHOLDER_SIZE = 64  # Of a free axis other than the first: large enough for most strides.
_LARGEST_TRIED = 4096


@dataclasses.dataclass(frozen=True)
class Sample:
    """The tensors among the inputs become the file's inputs; all else in them is fixed.

    Free axes of one position and one size are taken to vary together, and share a name.
    """

    network: Cell
    nest: tuple[Any, ...]
    tensors: tuple[torch.Tensor, ...]
    names: tuple[str, ...]
    free_axes: tuple[dict[int, str], ...]

    def run(self, *tensors: torch.Tensor) -> Any:
        """Return the network's result for other tensors, in the nest that it gives."""
        given = iter(tensors)
        return self.network(
            *pytree.tree_map(
                lambda leaf: wrap(next(given)) if _is_tensor(leaf) else leaf,
                self.nest,
                is_leaf=_is_tensor,
            )
        )

    def outputs(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return flattened(self.run(*tensors))

    def rehearse(self, *tensors: torch.Tensor) -> tuple[list[torch.Tensor], Recording]:
        """Return the outputs and what was called, and undo what the network has written."""
        outputs: list[torch.Tensor] = []

        def run(*inputs: torch.Tensor) -> None:
            outputs.extend(each.detach().clone() for each in self.outputs(*inputs))

        return outputs, self.record(run, tensors, {})

    def record(self, run: Callable[..., Any], *arguments: Any) -> Recording:
        """Record, and refuse a state that is carried from call to call in a plain attribute."""
        held = self._plain_tensors()
        try:
            recording = record(run, *arguments)
        finally:
            now = self._plain_tensors()
            replaced = {place: old for place, old in held.items() if now.get(place) is not old}
            for (cell, name), old in replaced.items():
                vars(cell)[name] = old
        sources = (value.data for call in recording.calls for value in call.operands)
        read = {data.untyped_storage() for data in sources if data is not None}
        for (cell, name), old in replaced.items():
            new = now.get((cell, name), old)
            memory, new_memory = (to_torch(each).untyped_storage() for each in (old, new))
            is_converted = new_memory is memory or new.dtype != old.dtype
            if memory in read and not is_converted:
                raise NotImplementedError(
                    f"{OWNER}: {cell._label} reads its attribute '{name}' and replaces it, which "
                    "a file would not repeat. Make that state an input and an output."
                )
        return recording

    def _plain_tensors(self) -> dict[tuple[Cell, str], Tensor]:
        return {
            (cell, name): value
            for _, cell in self.network.cells_and_names()
            for name, value in vars(cell).items()
            if type(value) is Tensor
        }

    @property
    def free_sizes(self) -> dict[str, int]:
        pairs = zip(self.tensors, self.free_axes, strict=True)
        return {name: tensor.shape[axis] for tensor, axes in pairs for axis, name in axes.items()}

    def resized(self, sizes: dict[str, int]) -> tuple[torch.Tensor, ...]:
        """Return the tensors with free axes cut short, or repeated, to the given sizes."""
        tensors = []
        for tensor, axes in zip(self.tensors, self.free_axes, strict=True):
            for axis, name in axes.items():
                places = torch.arange(sizes.get(name, tensor.shape[axis]), device=tensor.device)
                tensor = tensor.index_select(axis, places % tensor.shape[axis])
            tensors.append(tensor)
        return tuple(tensors)

    def other_sizes(self, recording: Recording, doubtful: set[int]) -> Iterator[dict[str, int]]:
        """Yield the sizes at which a trace is most likely to fail."""
        for name, size in self.free_sizes.items():
            beyond = {bound + 1 for bound in _unreached_bounds(recording, size)}
            beyond |= {each for each in doubtful if each <= _LARGEST_TRIED + 1}
            yield from ({name: other} for other in sorted({1, size + 1, *beyond}))


def _unreached_bounds(recording: Recording, size: int) -> Iterator[int]:
    """A trace takes `x[:512]` for all of x, if its example is shorter."""
    bounds: list[Any]
    for call in recording.calls:
        if call.kernel is aten.slice.Tensor:
            x, axis, *bounds = *call.args[:4], None
        elif call.kernel is aten.split.Tensor:
            x, length, axis = (*call.args, 0)[:3]
            bounds = [length]
        else:
            continue
        if x.shape[axis or 0] == size:
            yield from (abs(each) for each in bounds if each and size < abs(each) <= _LARGEST_TRIED)


def sample_of(network: Cell, inputs: tuple[Any, ...], names: Any, dynamic_axes: Any) -> Sample:
    given = _tensors_in(inputs)
    names = checked_names("input_names", names, len(given), "input")
    declared = _tensors_in(network.get_inputs() or ())
    if declared and len(declared) != len(given):
        raise ValueError(
            f"{OWNER}: set_inputs has described {len(declared)} tensors, but got {len(given)}."
        )
    weights = torch.nn.Module.parameters(network)  # They may have been moved.
    device = next((each.device for each in weights), compute_device())
    tensors = tuple(_with_values(each, device) for each in given)
    asked = _asked_axes(dynamic_axes, tensors)
    labels: dict[tuple[int, int], str] = {}
    free_axes = []
    for index, (tensor, axes) in enumerate(zip(tensors, asked, strict=True)):
        for described in (given[index], *declared[index : index + 1]):
            axes |= {axis for axis, size in enumerate(described.shape) if size == -1}
        if any(axis >= tensor.dim() or not tensor.shape[axis] for axis in axes):
            expected = f"of a size above 0 on the free axes {sorted(axes)}"
            raise ValueError(checks.complaint(OWNER, names[index], expected, tensor))
        for axis in sorted(axes):
            is_batch = axis == 0 and "batch" not in labels.values()
            label = "batch" if is_batch else f"{names[index]}_axis_{axis}"
            labels.setdefault((axis, tensor.shape[axis]), label)
        free_axes.append({axis: labels[axis, tensor.shape[axis]] for axis in sorted(axes)})
    sample = Sample(network, inputs, tensors, names, tuple(free_axes))
    # A trace cannot tell a size of 1 from one that broadcasts.
    at_least_two = {name: max(size, 2) for name, size in sample.free_sizes.items()}
    return dataclasses.replace(sample, tensors=sample.resized(at_least_two))


def flattened(result: Any) -> tuple[torch.Tensor, ...]:
    leaves = [leaf for leaf in pytree.tree_leaves(result, is_leaf=_is_tensor) if leaf is not None]
    if not leaves or not all(isinstance(leaf, Tensor | torch.Tensor) for leaf in leaves):
        raise TypeError(
            f"{OWNER}: a file's outputs are tensors, but the network returns "
            f"{checks.describe(result)}."
        )
    return tuple(map(to_torch, leaves))


def checked_names(argument: str, names: Any, count: int, stem: str) -> tuple[str, ...]:
    if names is None:
        return (stem,) if count == 1 else tuple(f"{stem}_{index}" for index in range(count))
    if not isinstance(names, tuple | list) or not all(isinstance(n, str) and n for n in names):
        raise TypeError(checks.complaint(OWNER, argument, "a list of names", names))
    if not len(names) == len(set(names)) == count:
        expected = f"{count} different name(s), one for each tensor"
        raise ValueError(checks.complaint(OWNER, argument, expected, names))
    return tuple(names)


def _asked_axes(dynamic_axes: Any, tensors: Sequence[torch.Tensor]) -> list[set[int]]:
    name, expected = "dynamic_axes", "a list of axes such as [0], or one such list for each input"
    listed = [] if dynamic_axes is None else dynamic_axes
    if isinstance(listed, tuple | list) and all(map(checks.is_int, listed)):
        listed = [listed] * len(tensors)
    if not isinstance(listed, tuple | list) or not all(isinstance(e, tuple | list) for e in listed):
        raise TypeError(checks.complaint(OWNER, name, expected, dynamic_axes))
    if len(listed) != len(tensors):
        raise ValueError(checks.complaint(OWNER, name, expected, dynamic_axes))
    return [
        {checks.integer(OWNER, name, axis, -x.dim(), x.dim() - 1) % x.dim() for axis in axes}
        for axes, x in zip(listed, tensors, strict=True)
    ]


def _is_tensor(value: object) -> bool:
    return isinstance(value, Tensor | torch.Tensor | np.ndarray)


def _tensors_in(nest: tuple[Any, ...]) -> list[Any]:
    leaves = pytree.tree_leaves(nest, is_leaf=_is_tensor)
    for leaf in leaves:
        if not (_is_tensor(leaf) or isinstance(leaf, int | float | str | None)):
            expected = "tensors, arrays or plain values"
            raise TypeError(checks.complaint(OWNER, "inputs", expected, leaf))
    return list(filter(_is_tensor, leaves))


def _with_values(given: Any, device: torch.device) -> torch.Tensor:
    """Return a copy, since two inputs that are one tensor would be traced as one."""
    data = to_torch(given).detach()
    if not data.is_meta:
        return data.to(device, memory_format=torch.contiguous_format, copy=True)
    shape = [size or (_PLACEHOLDER_SIZE if axis else 2) for axis, size in enumerate(data.shape)]
    return torch.ones(shape, dtype=data.dtype, device=device)
