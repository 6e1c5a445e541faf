"""Making operator classes and functions from code on torch tensors."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, NoReturn, Self, dataclass_transform

import torch

from labkit.core.diagnosis import explain_axis
from labkit.core.parameter import Parameter
from labkit.core.signatures import CallSignature, show_for_users
from labkit.core.tensor import Tensor, wrap
from labkit.ops.inputs import reader_for
from labkit.ops.primitive import Primitive
from labkit.ops.retries import retried

# MindSpore's releases spell these keywords in several ways. Each is accepted everywhere.
_SPELLINGS = (
    ("input", "x", "input_x"),
    ("other", "y"),
    ("axis", "dim", "dims"),
    ("keep_dims", "keepdims", "keepdim"),
)
_ABOUT_TYPES = re.compile(
    r"not implemented for '|dtype|[Ss]calar ?[Tt]ype|Input type|can't be cast|Promotion for"
)


class Binding:
    """A function on torch tensors, callable with labkit's. Its annotations check the arguments."""

    def __init__(
        self, kernel: Callable[..., Any], is_method: bool = False, shown: str = ""
    ) -> None:
        self.kernel = kernel
        parameters = list(inspect.signature(kernel).parameters.values())[is_method:]
        self.readers = {each.name: reader_for(each.annotation) for each in parameters}
        self.in_order = [
            (each.name, self.readers[each.name])
            for each in parameters
            if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        ]
        rest = [each for each in parameters if each.kind is each.VAR_POSITIONAL]
        self.rest = (rest[0].name, self.readers[rest[0].name]) if rest else ("", reader_for(Any))
        self.renamed = {
            spelling: name
            for group in _SPELLINGS
            for name in group
            for spelling in group
            if name in self.readers and spelling not in self.readers
        } | dict(zip(shown.split(), self.readers, strict=False))
        self.renamed |= getattr(kernel, "spellings", {})

    def call(
        self, owner: str, leading: tuple[Any, ...], inputs: tuple[Any, ...], named: dict[str, Any]
    ) -> Any:
        slots, data = self.in_order, []
        for position, each in enumerate(inputs):  # Quicker than a comprehension, for so few.
            name, read = slots[position] if position < len(slots) else self.rest
            data.append(read(owner, name, each))
        options = self._keywords(owner, named) if named else named
        try:
            result = self.kernel(*leading, *data, **options)
        except (RuntimeError, IndexError, TypeError) as error:
            result = retried(functools.partial(self.kernel, *leading), data, options, error)
            if result is None and isinstance(error, TypeError):
                raise
            if result is None:
                explain(owner, [*data, *options.values()], error)
        first = inputs[0] if inputs else next(iter(named.values()), None)
        if isinstance(result, tuple | list):  # Each may be a view of another input.
            result = _apart_from_parameters(result, inputs)
        if type(first) is Tensor and type(result) is torch.Tensor:
            return wrap(result)
        return _wrapped(result, first._derived if isinstance(first, Tensor) else wrap)

    def _keywords(self, owner: str, named: dict[str, Any]) -> dict[str, Any]:
        options = {self.renamed.get(key, key): value for key, value in named.items()}
        if len(options) != len(named):
            raise TypeError(f"{owner}: two of {sorted(named)} are spellings of one argument.")
        return {
            key: self.readers[key](owner, key, value) if key in self.readers else value
            for key, value in options.items()
        }


_binding = functools.cache(Binding)  # At the first call: reading all signatures slows the import.


def function(kernel: Callable[..., Any], shown: str = "") -> Callable[..., Any]:
    """Make a public function from one on torch tensors, which stays at hand as `__wrapped__`.

    `shown` lists other names for the first parameters, which the signature then has.
    """
    name, binding = kernel.__name__, None

    @functools.wraps(kernel)
    def on_labkit_tensors(*inputs: Any, **named: Any) -> Any:
        nonlocal binding
        binding = binding or Binding(kernel, shown=shown)
        return binding.call(name, (), inputs, named)

    show_for_users(on_labkit_tensors, kernel, shown)
    return on_labkit_tensors


@dataclass_transform(eq_default=False)
@dataclasses.dataclass(eq=False, repr=False)
class Operator(Primitive):
    """A subclass lists its settings as fields, and defines `compute` on torch tensors.

    The annotations of both are checked: see `labkit.ops.inputs`.
    """

    __signature__ = CallSignature("compute")

    def __init__(self) -> None:
        """A subclass with fields gets one of its own."""
        self.__post_init__()

    def __init_subclass__(cls) -> None:
        if inspect.get_annotations(cls):
            dataclasses.dataclass(cls, eq=False, repr=False)

    def __repr__(self) -> str:
        shown = (f"{each.name}={getattr(self, each.name)!r}" for each in dataclasses.fields(self))
        return f"{type(self).__name__}({', '.join(shown)})"

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            given = getattr(self, field.name)
            value = reader_for(field.type)(self.name, field.name, given)
            if isinstance(given, Tensor) and isinstance(value, int | float | tuple):
                setattr(self, field.name, value)  # A size or an axis that was computed.

    def add_prim_attr(self, name: str, value: Any) -> Self:
        """Store a setting. One that the constructor takes is checked, and takes effect."""
        super().add_prim_attr(name, value)
        if name in self.__dataclass_fields__:
            self.__post_init__()
        return self

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        return _binding(type(self).compute, True).call(type(self).__name__, (self,), inputs, named)

    # Typed loosely, so that each subclass can state its own inputs.
    def compute(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


def explain(owner: str, arguments: list[Any], error: Exception) -> NoReturn:
    """Raise what torch has refused as MindSpore does: TypeError for types, else ValueError."""
    flat = [item for each in arguments for item in (each if isinstance(each, list) else [each])]
    tensors = [each for each in flat if isinstance(each, torch.Tensor)]
    text = str(error).partition("\n")[0]
    if isinstance(error, IndexError) and tensors:
        explain_axis(tensors[0], error)
    if "labkit" in text or "allocate" in text:  # Our own words, or a lack of memory.
        raise error
    if _ABOUT_TYPES.search(text):
        kinds = ", ".join(str(wrap(each).dtype) for each in tensors)
        raise TypeError(f"{owner} cannot take tensors of type {kinds}: {text}") from error
    if type(error) is not RuntimeError:
        raise error
    shapes = ", ".join(str(tuple(each.shape)) for each in tensors)
    raise ValueError(
        f"{owner}: {text}" + (f" (given shapes {shapes})" if shapes else "")
    ) from error


def _apart_from_parameters(results: Any, inputs: tuple[Any, ...]) -> Any:
    for given in inputs:
        for each in given if isinstance(given, tuple | list) else (given,):
            if isinstance(each, Parameter):
                results = [
                    each._derived(item)._data if isinstance(item, torch.Tensor) else item
                    for item in results
                ]
    return results


def _wrapped(result: Any, wrapper: Callable[[torch.Tensor], Tensor]) -> Any:
    if isinstance(result, torch.Tensor):
        return wrapper(result)
    if isinstance(result, tuple | list):
        return tuple(_wrapped(each, wrapper) for each in result)
    return result
