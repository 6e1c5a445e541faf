"""The base class of operators: settings as fields, and one call into a kernel."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, dataclass_transform

import torch

from labkit.core.binding import operand
from labkit.core.diagnosis import explain_axis
from labkit.core.tensor import wrap
from labkit.runtime import checks

_CHECKS: dict[Any, Callable[[str, str, Any], Any]] = {
    bool: checks.boolean,
    int: checks.integer,
    float: checks.number,
}


@dataclass_transform(eq_default=False)
class Operator:
    """A subclass lists its settings as fields, and defines `compute` on torch tensors."""

    _tensor_inputs: ClassVar[tuple[int, ...]] = (0,)  # The positions that must hold a Tensor.

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, eq=False)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            if field.type in _CHECKS:
                _CHECKS[field.type](self.name, field.name, getattr(self, field.name))

    @property
    def name(self) -> str:
        return type(self).__name__

    def __call__(self, *inputs: Any) -> Any:
        data = [operand(each) for each in inputs]
        for position in self._tensor_inputs:
            if position < len(data):
                checks.instance(self.name, f"input {position}", data[position], torch.Tensor)
        try:
            result = self.compute(*data)
        except IndexError as error:
            if isinstance(data[0], torch.Tensor):
                explain_axis(data[0], error)
            raise
        return tuple(map(_wrapped, result)) if isinstance(result, tuple) else _wrapped(result)

    # Typed loosely, so that each subclass can state its own inputs.
    def compute(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _tensors(self, values: Any) -> list[torch.Tensor]:
        """Check an input that is a sequence of tensors."""
        if not (
            isinstance(values, tuple | list)
            and values
            and all(isinstance(each, torch.Tensor) for each in values)
        ):
            expected = "a tuple or list of Tensors"
            raise TypeError(checks.complaint(self.name, "input 0", expected, values))
        return list(values)


def _wrapped(value: Any) -> Any:
    return wrap(value) if isinstance(value, torch.Tensor) else value
