"""What a network takes: as `InputSpec`s declare it, as its signature says, or as it was seen."""

import dataclasses
import inspect
from collections.abc import Sequence
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.tensor import Tensor, wrap
from labkit.runtime import checks
from labkit.runtime.checks import as_list
from labkit.runtime.dtypes import DType, as_dtype
from labkit.runtime.settings import compute_device

FREE = -1
_SAMPLE_LENGTH = 64  # Of a free axis other than the batch's: enough to pass several poolings.


@dataclasses.dataclass(frozen=True, init=False)
class InputSpec:
    """The shape, type and name of an input or a label. None or -1 marks a free axis.

    >>> InputSpec([None, 20], "float32", "x")
    InputSpec(shape=(-1, 20), dtype=labkit.float32, name='x')
    """

    shape: tuple[int, ...]
    dtype: DType
    name: str | None

    def __init__(
        self, shape: Sequence[int | None], dtype: Any = "float32", name: str | None = None
    ) -> None:
        if not isinstance(shape, list | tuple):
            raise TypeError(checks.complaint("InputSpec", "shape", "a list of sizes", shape))
        sizes = tuple(
            FREE if size is None else checks.integer("InputSpec", f"shape[{axis}]", size, FREE)
            for axis, size in enumerate(shape)
        )
        if name is not None:
            checks.instance("InputSpec", "name", name, str)
        vars(self).update(shape=sizes, dtype=as_dtype(dtype, "InputSpec"), name=name)


class Columns:
    """Tells a batch's inputs from its labels, and remembers what the network last ran on."""

    def __init__(self, network: Cell, inputs: Any, labels: Any) -> None:
        self.inputs, self.labels = _as_specs("inputs", inputs), _as_specs("labels", labels)
        self.told: int | None = None  # How many are inputs, while a caller gives them apart.
        self._fewest, self._most = _argument_counts(network)
        self._seen: list[tuple[tuple[int, ...], DType] | None] = []

    def split(self, batch: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        if self.told is not None:
            return batch[: self.told], batch[self.told :]
        batch = flattened(batch)
        if self.inputs:
            count = len(self.inputs)
        elif self.labels:
            count = max(len(batch) - len(self.labels), 1)
        else:
            count = max(min(len(batch) - 1, self._most or len(batch)), self._fewest, 1)
        self.check(batch[:count], batch[count:])
        return batch[:count], batch[count:]

    def without_labels(self, batch: Sequence[Any]) -> Sequence[Any]:
        """Return the inputs of a batch to predict on, which may or may not have labels."""
        count = len(self.inputs) or len(self._seen) or self._fewest
        return flattened(batch)[: count or None]

    def check(self, inputs: Sequence[Any], labels: Sequence[Any] | None) -> None:
        for name, specs, given in (
            ("inputs", self.inputs, inputs),
            ("labels", self.labels, labels),
        ):
            if specs and given is not None and len(given) != len(specs):
                raise ValueError(
                    f"Model: '{name}' declares {len(specs)}, but the batch has {len(given)}."
                )

    def note(self, inputs: Sequence[Any]) -> None:
        self._seen = [(x.shape, x.dtype) if isinstance(x, Tensor) else None for x in inputs]

    def known_inputs(self, owner: str) -> list[InputSpec]:
        if self.inputs:
            return self.inputs
        if not self._seen or None in self._seen:
            raise RuntimeError(
                f"{owner} needs the shapes of the inputs. Give the Model its 'inputs', or first "
                "run fit, evaluate, predict or one of the *_batch methods on tensors."
            )
        seen = filter(None, self._seen)
        return [InputSpec((FREE, *shape[1:]) if shape else (), dtype) for shape, dtype in seen]

    def samples(self, specs: Sequence[InputSpec], rows: int) -> list[Tensor]:
        """Return ones, which are valid as indices and as masks. Free axes are as last seen."""
        samples = []
        for position, spec in enumerate(specs):
            seen = self._seen[position] if position < len(self._seen) else None
            free = [_SAMPLE_LENGTH] * len(spec.shape)
            if seen is not None and len(seen[0]) == len(spec.shape):
                free = list(seen[0])
            sizes = zip(spec.shape, [rows, *free[1:]], strict=False)
            shape = [other if size == FREE else size for size, other in sizes]
            samples.append(wrap(torch.ones(shape, dtype=spec.dtype.torch, device=compute_device())))
        return samples


def flattened(batch: Sequence[Any]) -> list[Any]:
    return [
        leaf
        for column in batch
        for leaf in (flattened(column) if isinstance(column, list | tuple) else [column])
    ]


def _as_specs(name: str, value: Any) -> list[InputSpec]:
    expected = "an InputSpec or a list of them"
    specs = [checks.instance("Model", name, each, InputSpec, expected) for each in as_list(value)]
    names = [spec.name for spec in specs if spec.name]
    if len(set(names)) < len(names):
        raise ValueError(checks.complaint("Model", name, "named each differently", names))
    return specs


def _argument_counts(network: Cell) -> tuple[int, int | None]:
    """Return how many positional arguments the network needs, and how many it can take."""
    module = network._module_that_runs
    method = module.construct if isinstance(module, Cell) else module.forward
    try:
        arguments = inspect.signature(method).parameters.values()
    except ValueError:  # A traced module has no signature.
        return 0, None
    named = [a for a in arguments if a.kind in (a.POSITIONAL_ONLY, a.POSITIONAL_OR_KEYWORD)]
    is_open = any(a.kind is a.VAR_POSITIONAL for a in arguments)
    return sum(a.default is a.empty for a in named), None if is_open else len(named)
