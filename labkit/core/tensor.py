"""The tensor type: a thin wrapper of a torch tensor, with MindSpore's meaning."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from labkit.core.conversion import copy_to_device, share_array
from labkit.core.diagnosis import explain_shapes, refuse_within_autograd_function
from labkit.core.scope import forget_passes
from labkit.core.shapes import Axes, Count, Shape, as_axes, as_varargs
from labkit.kernels import arithmetic
from labkit.runtime import checks
from labkit.runtime.dtypes import Array, DType, as_dtype
from labkit.runtime.settings import compute_device, is_classic

_new = object.__new__


def wrap(data: torch.Tensor) -> "Tensor":
    """Return the labkit tensor over a torch tensor, with no check and no copy."""
    tensor = _new(Tensor)
    tensor._data = data
    return tensor


def wrap_all(value: Any) -> Any:
    """Wrap each torch tensor in a nest of tuples, lists and dicts."""
    if isinstance(value, torch.Tensor):
        return wrap(value)
    return pytree.tree_map_only(torch.Tensor, wrap, value, is_leaf=_is_tensor)


def unwrap_all(value: Any, then: Callable[[torch.Tensor], Any] = lambda data: data) -> Any:
    """Replace each labkit tensor in a nest by its torch tensor, passed through `then`."""
    if isinstance(value, Tensor):
        return then(value._data)
    return pytree.tree_map_only(Tensor, lambda t: then(t._data), value, is_leaf=_is_tensor)


def to_torch(value: Any) -> torch.Tensor:
    """Return the torch tensor of any tensor, or a copy of host data on the compute device."""
    if isinstance(value, Tensor):
        return value._data
    return value if isinstance(value, torch.Tensor) else copy_to_device(value)


def _is_tensor(value: object) -> bool:
    return isinstance(value, Tensor)


def _binary(
    symbol: str, function: Callable[[Any, Any], torch.Tensor], reflected: bool = False
) -> Callable[["Tensor", Any], "Tensor"]:
    is_arithmetic = symbol in ("+", "-", "*", "/", "//", "%", "**")

    def method(self: "Tensor", other: Any) -> "Tensor":
        mine = self._data
        if isinstance(other, Tensor):
            other = other._data
        elif isinstance(other, bool) and is_arithmetic and is_classic():
            raise TypeError(f"'{symbol}' needs a number or a tensor, but got the bool {other}.")
        elif isinstance(other, np.ndarray | list | tuple):
            other = copy_to_device(other)
        elif isinstance(other, np.generic):
            other = other.item()
        elif not isinstance(other, int | float | complex | torch.Tensor):
            return NotImplemented
        if isinstance(other, torch.Tensor) and other.dtype is not mine.dtype:
            mine, other = arithmetic.promote(mine, other)
        if not torch.is_grad_enabled():
            refuse_within_autograd_function(Tensor)
        left, right = (other, mine) if reflected else (mine, other)
        try:
            return wrap(function(left, right))
        except RuntimeError as error:
            explain_shapes(symbol, left, right, error)
            raise

    return method


def _with_reflection(
    symbol: str, function: Callable[[Any, Any], torch.Tensor]
) -> tuple[Callable[["Tensor", Any], "Tensor"], Callable[["Tensor", Any], "Tensor"]]:
    return _binary(symbol, function), _binary(symbol, function, reflected=True)


def _unary(function: Callable[[torch.Tensor], torch.Tensor]) -> Callable[["Tensor"], "Tensor"]:
    return lambda self: wrap(function(self._data))


class Tensor:
    """An n-dimensional array on the compute device.

    NumPy data is copied and keeps its dtype; Python floats become float32. A torch tensor is
    shared. `x += y` rebinds `x`, and never changes an alias. Torch functions accept a Tensor and
    return one.

    >>> x = Tensor([[1.0, 2.0], [3.0, 4.0]])
    >>> (x * 2).sum(axis=0)
    Tensor(shape=[2], dtype=Float32, value=[ 8., 12.])
    >>> torch.tril(x).asnumpy().tolist()
    [[1.0, 0.0], [3.0, 4.0]]
    """

    __slots__ = ("_data",)
    __array_priority__ = 100  # `array + tensor` is a Tensor.
    _data: torch.Tensor

    def __init__(
        self, input_data: Any = None, dtype: Any = None, shape: Any = None, init: Any = None
    ) -> None:
        if init is not None or shape is not None:
            from labkit.core.initializer import initializer  # It builds on this module.

            if input_data is not None or init is None or shape is None:
                raise ValueError("Tensor: give either 'input_data', or both 'shape' and 'init'.")
            input_data = initializer(init, shape, dtype or float)
        wanted = None if dtype is None else as_dtype(dtype, "Tensor").torch
        if isinstance(input_data, Tensor):
            self._data = input_data._data.to(compute_device(), wanted, copy=True)
        elif isinstance(input_data, torch.Tensor):
            self._data = input_data.to(compute_device(), wanted)
        else:
            self._data = copy_to_device(input_data, wanted)

    @staticmethod
    def from_numpy(array: Array) -> "Tensor":
        """Make a tensor that, on the CPU, shares the array's memory."""
        checks.instance("Tensor.from_numpy", "array", array, np.ndarray, "a NumPy array")
        return wrap(share_array(array).to(compute_device()))

    @property
    def shape(self) -> Shape:
        return Shape(self._data.shape)

    @property
    def dtype(self) -> DType:
        return as_dtype(self._data.dtype)

    @property
    def ndim(self) -> int:
        return self._data.dim()

    @property
    def size(self) -> Count:
        """The number of elements."""
        return Count(self._data.numel())

    @property
    def T(self) -> "Tensor":
        return self.transpose()

    def asnumpy(self) -> Array:
        """Return the values, sharing memory on the CPU. NumPy has no bfloat16: that is widened."""
        data = self._data
        return (data.float() if data.dtype is torch.bfloat16 else data).numpy(force=True)

    def astorch(self) -> torch.Tensor:
        """Return the torch tensor underneath, sharing memory."""
        return self._data

    def astype(self, dtype: Any, copy: bool = True) -> "Tensor":
        return wrap(self._data.to(as_dtype(dtype, "astype").torch, copy=copy))

    def item(self) -> Any:
        return self._only_element("item()")

    def tolist(self) -> Any:
        return self._data.tolist()

    def reshape(self, *shape: Any) -> "Tensor":
        wanted = as_varargs(shape)
        try:
            return wrap(self._data.reshape(wanted))
        except RuntimeError as error:
            raise ValueError(
                f"reshape: shape {wanted} cannot hold the {self.size} elements of a tensor "
                f"of shape {self.shape}."
            ) from error

    view = reshape

    def flatten(self, order: str = "C", *, start_dim: int = 0, end_dim: int = -1) -> "Tensor":
        """Merge axes; by default all of them, the batch axis included."""
        source = self.T if checks.one_of("flatten", "order", order, "CF") == "F" else self
        return wrap(source._data.flatten(start_dim, end_dim))

    def transpose(self, *axes: Any) -> "Tensor":
        """Permute the axes; by default reverse them. Two bare axes of a higher rank are swapped."""
        if len(axes) == 2 and (self.ndim > 2 or not is_classic()):
            return wrap(self._data.transpose(*axes))
        return wrap(self._data.permute(as_varargs(axes) or tuple(reversed(range(self.ndim)))))

    def squeeze(self, axis: Axes = None) -> "Tensor":
        axes = as_axes(axis)
        if axes is None:
            return wrap(self._data.squeeze())
        if any(self.shape[each] != 1 for each in axes):
            raise ValueError(f"squeeze: axis {axis} must have size 1 in shape {self.shape}.")
        return wrap(self._data.squeeze(axes))

    def expand_dims(self, axis: int) -> "Tensor":
        return wrap(self._data.unsqueeze(axis))

    def sum(self, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> "Tensor":
        wanted = None if dtype is None else as_dtype(dtype, "sum").torch
        return wrap(arithmetic.total(self._data, as_axes(axis), keepdims, wanted))

    def mean(self, axis: Axes = None, keep_dims: bool = False) -> "Tensor":
        return wrap(self._data.mean(as_axes(axis), keep_dims))

    def max(self, *dim: Any, axis: Axes = None, keepdims: bool = False) -> Any:
        """Return maxima. In the current profile, `x.max(0)` gives (values, indices)."""
        return self._extreme(torch.amax, torch.max, dim, axis, keepdims)

    def min(self, *dim: Any, axis: Axes = None, keepdims: bool = False) -> Any:
        """Return minima. In the current profile, `x.min(0)` gives (values, indices)."""
        return self._extreme(torch.amin, torch.min, dim, axis, keepdims)

    def argmax(self, axis: int | None = None, keepdims: bool = False) -> "Tensor":
        return wrap(self._data.argmax(axis, keepdims))

    def argmin(self, axis: int | None = None, keepdims: bool = False) -> "Tensor":
        return wrap(self._data.argmin(axis, keepdims).int())  # int32, unlike argmax.

    def all(self, axis: Axes = None, keep_dims: bool = False) -> "Tensor":
        return wrap(self._data.all(as_axes(axis), keep_dims))

    def any(self, axis: Axes = None, keep_dims: bool = False) -> "Tensor":
        return wrap(self._data.any(as_axes(axis), keep_dims))

    copy = _unary(torch.clone)
    exp = _unary(torch.exp)
    log = _unary(torch.log)
    sqrt = _unary(torch.sqrt)
    abs = __abs__ = _unary(torch.abs)
    __neg__ = _unary(torch.neg)
    __pos__ = _unary(torch.positive)
    __invert__ = _unary(torch.bitwise_not)

    __add__, __radd__ = _with_reflection("+", torch.add)
    __sub__, __rsub__ = _with_reflection("-", torch.sub)
    __mul__, __rmul__ = _with_reflection("*", torch.mul)
    __truediv__, __rtruediv__ = _with_reflection("/", arithmetic.divide)
    __floordiv__, __rfloordiv__ = _with_reflection("//", torch.floor_divide)
    __mod__, __rmod__ = _with_reflection("%", torch.remainder)
    __pow__, __rpow__ = _with_reflection("**", torch.pow)
    __matmul__, __rmatmul__ = _with_reflection("@", torch.matmul)
    __and__, __rand__ = _with_reflection("&", torch.bitwise_and)
    __or__, __ror__ = _with_reflection("|", torch.bitwise_or)
    __xor__, __rxor__ = _with_reflection("^", torch.bitwise_xor)
    __eq__ = _binary("==", torch.eq)  # type: ignore[assignment]
    __ne__ = _binary("!=", torch.ne)  # type: ignore[assignment]
    __lt__ = _binary("<", torch.lt)
    __le__ = _binary("<=", torch.le)
    __gt__ = _binary(">", torch.gt)
    __ge__ = _binary(">=", torch.ge)
    __hash__ = object.__hash__

    def __getitem__(self, index: Any) -> "Tensor":
        return wrap(self._data[_torch_index(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        data = self._data
        new = value if isinstance(value, int | float) else to_torch(value).to(data.dtype)
        # The backward pass may need the old values; but a write to a view is meant for its base.
        if data.requires_grad and data._base is None:
            data = self._data = data.clone()
        data[_torch_index(index)] = new
        forget_passes()

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> Iterator["Tensor"]:
        return map(wrap, self._data)

    def __bool__(self) -> bool:
        return bool(self._only_element("A truth value"))

    def __float__(self) -> float:
        return float(self._only_element("float()"))

    def __int__(self) -> int:
        return int(self._only_element("int()"))

    def __index__(self) -> int:
        return self._data.__index__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        array = np.asarray(self.asnumpy(), dtype)
        return array.copy() if copy else array

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        args, kwargs = unwrap_all((args, kwargs), lambda data: wrap(data).asnumpy())
        return func(*args, **kwargs)

    def __dlpack__(self, **options: Any) -> Any:
        return self._data.detach().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._data.__dlpack_device__()

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not torch.is_grad_enabled():
            refuse_within_autograd_function(Tensor)
        args, kwargs = unwrap_all((args, kwargs or {}))
        return wrap_all(func(*args, **kwargs))

    def __reduce__(self) -> tuple[Any, ...]:
        return wrap, (self._data.detach(),)

    def __repr__(self) -> str:
        return f"Tensor({self._description()})"

    def __str__(self) -> str:
        return repr(self) if self._data.is_meta else str(self.asnumpy())

    def __format__(self, spec: str) -> str:
        return format(self._only_element("A number format"), spec) if spec else str(self)

    def _description(self) -> str:
        text = f"shape={list(self.shape)}, dtype={self.dtype}"
        if not self._data.is_cpu:
            text += f", device={self._data.device}"
        if self._data.is_meta:
            return text
        values = np.array2string(self.asnumpy(), separator=", ", threshold=200)
        return f"{text}, value=" + ("\n" if "\n" in values else "") + values

    def _only_element(self, purpose: str) -> Any:
        if self.size != 1:
            raise ValueError(
                f"{purpose} needs a tensor of one element, but got shape {self.shape}."
            )
        return self._data.item()

    def _extreme(
        self, values: Any, with_indices: Any, positional: Any, axis: Axes, keepdims: bool
    ) -> Any:
        if len(positional) > 2 or (positional and axis is not None):
            raise TypeError("max and min take 'axis' and 'keepdims', once each.")
        if positional:
            axis, keepdims = (*positional, keepdims)[:2]
            if isinstance(axis, int) and not is_classic():
                return tuple(map(wrap, with_indices(self._data, axis, keepdims)))
        return wrap(values(self._data, as_axes(axis) or (), keepdims))


def _torch_index(index: Any) -> Any:
    if isinstance(index, tuple | list):
        return type(index)(map(_torch_index, index))
    if isinstance(index, np.ndarray):
        index = Tensor(index)
    if not isinstance(index, Tensor):
        return index
    # torch would read uint8 positions as a mask.
    return index._data.long() if arithmetic.is_integer(index._data.dtype) else index._data


pytree.register_pytree_node(
    Tensor,
    lambda tensor: ([tensor._data], None),
    lambda leaves, _: wrap(next(iter(leaves))),
    serialized_type_name="labkit.Tensor",
    flatten_with_keys_fn=lambda tensor: ([(pytree.GetAttrKey("_data"), tensor._data)], None),
)
