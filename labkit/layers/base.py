"""What the built-in layers share: input checks, weight creation and their printed form."""

import contextlib
import inspect
import math
from collections.abc import Callable
from types import UnionType
from typing import Any, NoReturn

import torch

from labkit.core.cell import Cell
from labkit.core.initializer import Normal, Uniform, Zero, initial_values
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor
from labkit.runtime import checks
from labkit.runtime.dtypes import as_dtype, float32
from labkit.runtime.settings import is_served, settings
from labkit.runtime.strict_arguments import Checked

# How errors name the spatial axes, by their number.
AXIS_NAMES = {1: "L", 2: "H, W", 3: "D, H, W"}


class ServedForm:
    """An attribute that a served program reads in MindSpore's form. `vars` has labkit's.

    Settings are compared through `vars`, so a checkpoint means the same to both kinds of program.
    """

    def __init__(
        self, shown: Callable[[Any, Any], Any], kept: Callable[[Any], Any] | None = None
    ) -> None:
        self._shown, self._kept = shown, kept

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, layer: Any, owner: type) -> Any:
        if layer is None:
            return self
        if self._name not in vars(layer):
            raise AttributeError(self._name)
        value = vars(layer)[self._name]
        return self._shown(layer, value) if is_served() else value

    def __set__(self, layer: Any, value: Any) -> None:
        vars(layer)[self._name] = self._kept(value) if self._kept and is_served() else value


def as_given(name: str) -> ServedForm:
    """The form of an argument that MindSpore stores as it came. The layer notes it in `_given`."""
    return ServedForm(lambda layer, kept: vars(layer).get("_given", {}).get(name, kept))


class Layer(Checked, Cell):
    """A cell whose errors name it, what it expected and what came."""

    def __init_subclass__(cls) -> None:
        if "forward" in vars(cls) and cls.construct.__module__.startswith("labkit."):
            raise TypeError(f"{cls.__name__} must define 'construct'. Rename its 'forward'.")

    def __getattr__(self, name: str) -> Any:
        try:
            return torch.nn.Module.__getattr__(self, name)
        except AttributeError:
            if name.startswith("_"):
                raise
            from labkit.layers.held import held_by  # Few programs need it.

            with contextlib.suppress(KeyError):
                return held_by(self, name)
            raise

    def _note_given(self, **arguments: Any) -> None:
        vars(self).setdefault("_given", {}).update(arguments)

    @property
    def _kind(self) -> str:
        return type(self).__name__

    def _tensor(self, value: Any, role: str = "input") -> torch.Tensor:
        if isinstance(value, Tensor):
            return value._data
        if isinstance(value, torch.Tensor):
            return value
        raise TypeError(
            f"{self._label}: expected the {role} to be a Tensor, but got "
            f"{checks.describe(value)}. Wrap arrays in labkit.Tensor(...)."
        )

    def _floats(
        self, value: Any, like: torch.Tensor | None = None, role: str = "input"
    ) -> torch.Tensor:
        """Return floating-point data; with `like`, of that very type."""
        data = self._tensor(value, role)
        if like is not None and data.dtype is like.dtype:
            return data
        if data.is_floating_point() and (
            like is None or torch.is_autocast_enabled(data.device.type)
        ):
            return data
        self._wrong_dtype("floating-point" if like is None else as_dtype(like.dtype), data, role)

    def _integers(self, value: Any, role: str, advice: str = "") -> torch.Tensor:
        data = self._tensor(value, role)
        if data.is_floating_point() or data.dtype is torch.bool:
            self._wrong_dtype("integer", data, role, advice)
        return data

    def _require_axis(self, data: torch.Tensor, axis: int) -> None:
        if not -data.dim() <= axis < data.dim():
            self._wrong_shape(f"that has an axis {axis}", data)

    def _wrong_dtype(
        self, expected: object, data: torch.Tensor, role: str, advice: str = ""
    ) -> NoReturn:
        raise TypeError(
            f"{self._label}: expected {expected} {role}, but got {as_dtype(data.dtype)}. "
            f"Convert with astype(), or in the dataset with transforms.TypeCast.{advice}"
        )

    def _wrong_shape(
        self, expected: str, data: torch.Tensor, role: str = "input", advice: str = ""
    ) -> NoReturn:
        raise ValueError(
            f"{self._label}: expected {role} {expected}, but got shape {tuple(data.shape)}.{advice}"
        )

    def _parameter(
        self, argument: str, init: Any, shape: tuple[int, ...], dtype: Any, name: str
    ) -> Parameter:
        dtype = float32 if dtype is None else dtype
        parameter = Parameter(initial_values(self._kind, argument, init, shape, dtype), name)
        if is_served() and argument.endswith("_init"):  # An array is not held a second time.
            self._note_given(**{argument: parameter if getattr(init, "ndim", 0) else init})
        return parameter

    def _add_weight_and_bias(
        self, shape: tuple[int, ...], weight_init: Any, bias_init: Any, has_bias: bool, dtype: Any
    ) -> None:
        """Create `weight`, and `bias` for each of `out_channels`, or None."""
        self.has_bias = checks.boolean(self._kind, "has_bias", has_bias)
        given_bias_init = bias_init
        fan_in_rule = Uniform(1 / math.sqrt(math.prod(shape[1:])))
        by_fan_in = settings.default_init == "fan_in"
        if weight_init is None:
            weight_init = fan_in_rule if by_fan_in else Normal()
        if bias_init is None:
            bias_init = fan_in_rule if by_fan_in else Zero()
        self.weight = self._parameter("weight_init", weight_init, shape, dtype, "weight")
        if is_served() and not has_bias:
            self._note_given(bias_init=given_bias_init)
        outputs = (self.out_channels,)
        self.bias = (
            self._parameter("bias_init", bias_init, outputs, dtype, "bias") if has_bias else None
        )

    def extra_repr(self) -> str:
        """List the constructor's arguments that are stored and differ from their defaults."""
        if own := self.extend_repr():
            return own
        shown = []
        for name, argument in inspect.signature(type(self).__init__).parameters.items():
            value = vars(self).get(name)
            if isinstance(value, tuple) and len(set(value)) == 1 and _takes_an_int(argument):
                value = value[0]
            if isinstance(value, int | float | str | tuple) and value != argument.default:
                shown.append(f"{name}={value!r}")
        return ", ".join(shown)


def _takes_an_int(argument: inspect.Parameter) -> bool:
    kind = argument.annotation
    return kind is int or (isinstance(kind, UnionType) and int in kind.__args__)


def is_channels_last(owner: str, data_format: str) -> bool:
    return checks.one_of(owner, "data_format", data_format, ("NCHW", "NHWC")) == "NHWC"


def broadcasts_to(small: torch.Tensor, large: torch.Tensor) -> bool:
    pairs = zip(reversed(small.shape), reversed(large.shape), strict=False)
    return small.dim() <= large.dim() and all(size in (1, whole) for size, whole in pairs)
