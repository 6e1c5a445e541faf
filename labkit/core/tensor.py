"""The tensor type: a thin wrapper of a torch tensor, with MindSpore's meaning."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import torch
from torch.utils.hooks import RemovableHandle

from labkit.core import tensor_hooks
from labkit.core.assignment import assign
from labkit.core.bindings import Wrapper
from labkit.core.conversion import copy_to_device, share_array
from labkit.core.in_place import InPlaceMethods
from labkit.core.properties import Properties
from labkit.core.scope import forget_passes, scope
from labkit.core.shapes import Shape
from labkit.core.subscripts import new_values, torch_index
from labkit.core.torch_calls import autocast
from labkit.kernels import indexing, selection
from labkit.runtime import checks
from labkit.runtime.devices import sent
from labkit.runtime.dtypes import Array, DType, as_dtype
from labkit.runtime.settings import compute_device, is_classic
from labkit.runtime.torch_internals import pytree

_DEVICES = ("CPU", "GPU", "Ascend")


def wrap(data: torch.Tensor) -> "Tensor":
    """Return the labkit tensor over a torch tensor, with no check and no copy."""
    tensor = object.__new__(Tensor)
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


class Tensor(Properties, InPlaceMethods):
    """An n-dimensional array on the compute device.

    NumPy data is copied and keeps its dtype; Python floats become float32. A torch tensor is
    shared. `x += y` rebinds `x`, and never changes an alias. Torch functions accept a Tensor and
    return one. With None in `shape` and no data, it only describes an input, for `set_inputs`.

    >>> x = Tensor([[1.0, 2.0], [3.0, 4.0]])
    >>> (x * 2).sum(axis=0)
    Tensor(shape=[2], dtype=Float32, value=[ 8., 12.])
    >>> torch.tril(x).asnumpy().tolist()
    [[1.0, 0.0], [3.0, 4.0]]
    """

    __slots__ = ()
    __array_priority__ = 100  # `array + tensor` is a Tensor.
    __pandas_priority__ = 5000  # pandas leaves `series + tensor` to us.

    def __init__(
        self,
        input_data: Any = None,
        dtype: Any = None,
        shape: Any = None,
        init: Any = None,
        internal: bool = False,
        const_arg: bool = False,
        device: str | None = None,
    ) -> None:
        if const_arg is not False and checks.boolean("Tensor", "const_arg", const_arg):
            checks.unsupported("Tensor", const_arg=const_arg)
        if device is not None:  # All tensors share the compute device.
            checks.one_of("Tensor", "device", device, _DEVICES)
        if init is not None or shape is not None:
            if input_data is not None or shape is None:
                raise ValueError("Tensor: give either 'input_data', or both 'shape' and 'init'.")
            if init is None and isinstance(shape, tuple | list) and None in shape:
                _become_placeholder(self, shape, dtype)
                return
            input_data = _initial_values(init, shape, dtype)
        wanted = None if dtype is None else as_dtype(dtype, "Tensor").torch
        if isinstance(input_data, Tensor):
            self._data = input_data._data.to(compute_device(), wanted, copy=True)
        elif isinstance(input_data, torch.Tensor):
            self._data = sent(input_data, compute_device(), wanted)
        else:
            self._data = copy_to_device(input_data, wanted)

    @staticmethod
    def from_numpy(array: Array) -> "Tensor":
        """Make a tensor that, on the CPU, shares the array's memory."""
        checks.instance("Tensor.from_numpy", "array", array, np.ndarray, "a NumPy array")
        return wrap(sent(share_array(array), compute_device()))

    @property
    def T(self) -> "Tensor":
        return self.transpose()

    @property
    def mT(self) -> "Tensor":
        return self.swapaxes(-1, -2)

    @property
    def H(self) -> "Tensor":
        return self.t().conj()

    @property
    def mH(self) -> "Tensor":
        return self.adjoint()

    @property
    def has_init(self) -> bool:
        """False: labkit never puts an initializer off."""
        return False

    def init_data(self) -> Self:
        """Return itself, since the values exist already."""
        return self

    to_tensor = init_data

    def value(self) -> "Tensor":
        return self

    def asnumpy(self) -> Array:
        """Return the values in C order; on the CPU, in the same memory if they lie so already.

        NumPy has no bfloat16: that is widened.
        """
        data = self._stored.contiguous()
        return (data.float() if data.dtype is torch.bfloat16 else data).numpy(force=True)

    numpy = asnumpy

    def astorch(self) -> torch.Tensor:
        """Return the torch tensor underneath, sharing memory."""
        return self._data

    def astype(self, dtype: Any, copy: bool = True) -> "Tensor":
        wanted = as_dtype(np.float64 if dtype is float else dtype, "astype")
        return self._derived(self._stored.to(wanted.torch, copy=copy))

    def to(
        self, *targets: Any, non_blocking: bool = False, copy: bool = False, **named: Any
    ) -> "Tensor":
        """Convert to a `dtype`, or to that of an `other` tensor. All tensors share one `device`."""
        if not named.keys() <= {"dtype", "other", "device"}:
            raise TypeError(f"to takes 'dtype', 'other' and 'device', but got {sorted(named)}.")
        wanted = None
        for each in (*targets, *named.values()):
            if each is not None and not _names_a_device(each):
                wanted = each.dtype if isinstance(each, Tensor) else each
        if wanted is None:
            return self.astype(self.dtype) if copy else self
        return self.astype(wanted, copy)

    def move_to(self, to: str, blocking: bool = True) -> "Tensor":
        """Return a copy. All tensors share one device."""
        checks.one_of("move_to", "to", to, _DEVICES)
        return self.astype(self.dtype)

    def type(self, dtype: Any = None) -> Any:
        """Convert to a type, or without one return the name of this tensor's."""
        if dtype is None:
            return str(self.dtype)
        return self.astype(dtype.lower() if isinstance(dtype, str) else dtype)

    @property
    def data(self) -> "Tensor":
        """The same values, through which no gradient flows. Assigning to it replaces them."""
        return wrap(self._data.detach()) if self._data.requires_grad else self

    @data.setter
    def data(self, value: "Tensor") -> None:
        self.assign_value(checks.instance("Tensor", "data", value, Tensor).data)

    def type_as(self, other: "Tensor") -> "Tensor":
        return self.to(other.dtype)

    def set_dtype(self, dtype: Any) -> DType:
        """Convert this very tensor, and return the type."""
        self._replace(self._stored.to(as_dtype(dtype, "set_dtype").torch))
        return self.dtype

    def assign_value(self, value: Any) -> Self:
        """Take on the values, shape and type of another tensor."""
        data = value._stored if isinstance(value, Tensor) else to_torch(value)
        if data.shape == self._stored.shape and data.dtype is self._stored.dtype:
            self[...] = data
        else:
            self._replace(data.clone())
        return self

    def register_hook(self, hook: Callable[["Tensor"], Any]) -> RemovableHandle:
        """Show this tensor's gradient to `hook`. What that returns, unless None, flows on."""
        checks.function("register_hook", "hook", hook)
        forget_passes()
        return tensor_hooks.add(self.astorch(), lambda gradient: unwrap_all(hook(wrap(gradient))))

    def allclose(
        self, other: "Tensor", rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
    ) -> bool:
        return bool(self.isclose(other, rtol, atol, equal_nan).all())

    def item(self, index: Any = None) -> Any:
        """Return the only element as a Python number; with a flat or full index, a 0-d tensor."""
        if index is None:
            return self._only_element("item()")
        return (self if isinstance(index, tuple) else self.ravel())[index]

    def tolist(self) -> Any:
        return self._stored.tolist()

    def __getitem__(self, index: Any) -> "Tensor":
        if type(index) is int:
            self._refuse_as_a_pair()
            return self._row(index, self._data[index])
        if isinstance(index, Tensor) and indexing.numbers_rows(self._stored, index._stored):
            # MindSpore makes this a Gather, which has its own rule for a row that is not there.
            return self._derived(selection.gather(self._data, index._data, 0))
        piece = self._derived(indexing.select(self._data, items := torch_index(index)))
        if not any(isinstance(item, torch.Tensor) and item.dim() for item in items):
            piece._cut_from = self, items
        return piece

    def __setitem__(self, index: Any, value: Any) -> None:
        index, value = torch_index(index), new_values(value, self._data.dtype)
        assign(self, index, value)
        if self._whole is not None:
            whole, place = self._whole
            # Cut afresh, since the whole may have changed meanwhile.
            piece = wrap(indexing.select(whole._stored, place).clone())
            piece[index] = value
            whole[place] = piece
        forget_passes()

    def __len__(self) -> int:
        return len(self._stored)

    def __iter__(self) -> Iterator["Tensor"]:
        self._refuse_as_a_pair()
        return map(self._row, range(len(self)), self._data)

    def __contains__(self, value: Any) -> bool:
        equal = self == value
        return isinstance(equal, Tensor) and bool(equal.any())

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
        args, kwargs = unwrap_all((args, kwargs or {}))
        if scope.precision is None:
            return wrap_all(func(*args, **kwargs))
        with autocast(scope.precision):
            return wrap_all(func(*args, **kwargs))

    def __reduce__(self) -> tuple[Any, ...]:
        return wrap, (self._data.detach(),)

    def __repr__(self) -> str:
        return f"Tensor({self._description()})"

    def __str__(self) -> str:
        return repr(self) if self._data.is_meta else str(self.asnumpy())

    def __format__(self, spec: str) -> str:
        return format(self._only_element("A number format"), spec) if spec else str(self)

    def _row(self, position: int, data: torch.Tensor) -> "Tensor":
        row = self._derived(data)
        row._cut_from = self, (position,)
        return row

    def _replace(self, data: torch.Tensor) -> None:
        if hasattr(self, "set_data"):  # A Parameter's cell and optimizer hold its torch tensor.
            self.astorch().data = data.detach()
        else:
            self._data = data
            if self._whole is not None:
                del self._cut_from
        forget_passes()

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
        return self._stored.item()


def _names_a_device(value: Any) -> bool:
    return isinstance(value, str) and value.partition(":")[0] in _DEVICES


class _Placeholder(Tensor):
    """A shape and a type without values. An unknown size is stored as 0, and shown as −1."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:
        return Shape(size or -1 for size in self._data.shape)


def _become_placeholder(tensor: Tensor, shape: Any, dtype: Any) -> None:
    sizes = [0 if size is None else checks.integer("Tensor", "shape", size, 1) for size in shape]
    tensor._data = torch.empty(sizes, dtype=as_dtype(dtype, "Tensor").torch, device="meta")
    tensor.__class__ = _Placeholder


def _initial_values(init: Any, shape: Any, dtype: Any) -> Tensor:
    from labkit.core.initializer import initializer  # It builds on this module.

    if init is None and is_classic():
        raise TypeError("Tensor: a 'shape' without None in it needs 'init'.")
    return initializer("zeros" if init is None else init, shape, dtype or float)


Wrapper._wrap = wrap


pytree.register_pytree_node(
    Tensor,
    lambda tensor: ([tensor._data], None),
    lambda leaves, _: wrap(next(iter(leaves))),
    serialized_type_name="labkit.Tensor",
    flatten_with_keys_fn=lambda tensor: ([(pytree.GetAttrKey("_data"), tensor._data)], None),
)
