"""The base class of operators: settings as fields, and one call into a kernel."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, dataclass_transform

import torch

from labkit.core.binding import operand
from labkit.core.diagnosis import explain_axis
from labkit.core.tensor import Tensor, wrap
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
    _reads_stored_type: ClassVar[bool] = False  # Of a Parameter, in a half-precision cell too.

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, eq=False)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            if field.type in _CHECKS:
                _CHECKS[field.type](self.name, field.name, getattr(self, field.name))

    @property
    def name(self) -> str:
        return type(self).__name__

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        data = [operand(each) for each in inputs]
        first = inputs[0] if inputs and isinstance(inputs[0], Tensor) else None
        if first is not None and self._reads_stored_type:
            data[0] = first._stored
        for position in self._tensor_inputs:
            if position < len(data):
                checks.instance(self.name, f"input {position}", data[position], torch.Tensor)
        try:
            result = self.compute(*data, **{key: operand(value) for key, value in named.items()})
        except IndexError as error:
            if first is not None:
                explain_axis(data[0], error)
            raise
        wrapper = wrap if first is None else first._derived
        results = result if isinstance(result, tuple) else (result,)
        wrapped = tuple(wrapper(r) if isinstance(r, torch.Tensor) else r for r in results)
        return wrapped if isinstance(result, tuple) else wrapped[0]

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
