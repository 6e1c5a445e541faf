"""Parameters: named tensors that an optimizer may change."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import torch
from torch.utils.hooks import RemovableHandle

from labkit.core import naming
from labkit.core.hints import refuse_parameter_server
from labkit.core.initializer import initializer
from labkit.core.scope import Displaced, forget_passes_that_used, recording, scope
from labkit.core.tensor import Tensor, to_torch, unwrap_all, wrap
from labkit.kernels.arithmetic import overflowed
from labkit.runtime import checks, strictness
from labkit.runtime.settings import is_classic, is_served
from labkit.runtime.torch_internals import pytree, shares_memory

UNNAMED = "Parameter"
_OWN_SLOT = ""


class _BadNameError(TypeError, ValueError):
    """MindSpore raises the second."""


class Parameter(Tensor):
    """A tensor with a name, which belongs to the cell that it is assigned to.

    Only floating-point parameters receive gradients.

    >>> weight = Parameter(Tensor([1.0, 2.0]), name="w")
    >>> weight.set_data(Tensor([3.0, 4.0]))
    Parameter(name=w, shape=(2,), dtype=Float32, requires_grad=True)
    >>> print(weight * 2)
    [6. 8.]
    """

    # The torch tensor lives in a module's table of parameters and is looked up on every access,
    # because torch.func.functional_call swaps the entries of that table.
    _table: dict[str, Any]
    _key: str
    layerwise_parallel = False  # Each rank has values of its own, and its gradient is not shared.
    sliced = False
    _is_only_for_runs = False  # Resuming and rewinding restore it, but no plain checkpoint does.
    # These tell MindSpore how to share a parameter among devices, and cannot change a result.
    cache_enable = is_param_ps = is_init = False
    unique = False  # type: ignore[assignment]
    inited_param = None
    parallel_optimizer = True
    comm_fusion = 0
    set_param_ps = refuse_parameter_server

    def __init__(
        self,
        default_input: Any,
        name: str | None = None,
        requires_grad: bool = True,
        layerwise_parallel: bool = False,
        parallel_optimizer: bool = True,
        storage_format: str = "",
        device: str | None = None,
    ) -> None:
        checks.unsupported("Parameter", storage_format=storage_format or None)
        is_bool = isinstance(default_input, bool)
        strictness.insist(
            not is_bool, "Parameter", "default_input", "no bool", default_input, ValueError
        )
        dtype = torch.int32 if type(default_input) is int and is_served() else None
        data = Tensor(default_input, dtype, device=device)._data.detach()
        if isinstance(default_input, torch.Tensor):  # The one kind that Tensor does not copy.
            data = data.clone()
        self._table = {_OWN_SLOT: torch.nn.Parameter(data.contiguous(), requires_grad=False)}
        self._key = _OWN_SLOT
        self.name = name
        self.requires_grad = requires_grad
        self.layerwise_parallel = checks.boolean(
            "Parameter", "layerwise_parallel", layerwise_parallel
        )
        self.parallel_optimizer = checks.boolean(
            "Parameter", "parallel_optimizer", parallel_optimizer
        )

    @classmethod
    def _over(cls, table: dict[str, Any], key: str, name: str) -> Self:
        """Return a Parameter for a tensor that a torch module holds."""
        parameter = object.__new__(cls)
        vars(parameter).update(_table=table, _key=key, _name=name, _wants_grad=False)
        return parameter

    @classmethod
    def _over_tensor(cls, tensor: torch.Tensor, name: str) -> Self:
        return cls._over({_OWN_SLOT: tensor}, _OWN_SLOT, name)

    def _move_into(self, table: dict[str, Any], key: str) -> None:
        """List the tensor in a module's table. The first module to do so becomes its home."""
        table[key] = self._leaf
        if self._is_homeless:
            self._table, self._key = table, key

    def _move_out_of(self, table: dict[str, Any], key: str) -> None:
        if self._table is table and self._key == key:
            self._table, self._key = {_OWN_SLOT: self._leaf}, _OWN_SLOT
        table.pop(key, None)

    @property
    def _is_homeless(self) -> bool:
        return self._key == _OWN_SLOT

    @property
    def _leaf(self) -> torch.Tensor:
        return self._table[self._key]

    @property
    def _data(self) -> torch.Tensor:  # type: ignore[override]
        precision = scope.precision
        data = self._stored if scope.recording else self._table[self._key].detach()
        if precision is None or not data.is_floating_point():
            return data
        return data.to(precision.dtype)

    @property
    def _stored(self) -> torch.Tensor:
        leaf = self._table[self._key]
        if not scope.recording:
            return leaf.detach()
        if scope.used is not None:
            scope.used.add(id(leaf))
        return leaf

    def _derived(self, data: torch.Tensor) -> Tensor:
        """In old releases a slice of a weight, such as one kept for a log, stayed as it was."""
        is_live = not scope.recording and is_classic() and shares_memory(data, self._leaf)
        return wrap(data.clone() if is_live else data)

    @property
    def name(self) -> str:
        """What checkpoints, groups and decay go by."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        if not isinstance(name, str | None):
            raise _BadNameError(checks.complaint("Parameter", "name", "a str", name))
        self._name = name if name and name.strip() else UNNAMED

    @property
    def requires_grad(self) -> bool:
        leaf = self._leaf
        return leaf.requires_grad if _is_differentiable(leaf) else self._wants_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self._wants_grad = checks.boolean("Parameter", "requires_grad", value)
        if _is_differentiable(self._leaf):
            self._leaf.requires_grad_(self._wants_grad)
        forget_passes_that_used(self)

    @property
    def data(self) -> Tensor:
        """Itself. In the current profile no gradient flows through it."""
        return self if is_classic() else super().data

    @data.setter
    def data(self, value: Tensor) -> None:
        self.set_data(value, slice_shape=True)

    @property
    def default_input(self) -> Self:
        """MindSpore's first name for `data`. Assigning to it is `set_data`."""
        return self

    @default_input.setter
    def default_input(self, data: Any) -> None:
        self.set_data(data)

    def init_data(self, layout: None = None, set_sliced: bool = False) -> Self:
        """Return itself: it has had its values from the start."""
        checks.unsupported("init_data", layout=layout)
        return self

    def astorch(self) -> torch.Tensor:
        """Return the torch parameter itself, through which a torch program's gradients flow."""
        return self._stored if scope.recording else self._leaf

    def value(self) -> Tensor:
        """Return a copy of the present values."""
        return wrap(self._stored.clone())

    def set_data(self, data: Any, slice_shape: bool = False) -> Self:
        """Overwrite the values with a tensor or array of the same shape, or with one number.

        With `slice_shape` the shape may change. Build optimizers after that.
        """
        leaf = self._leaf
        is_number = isinstance(data, int | float)
        source = data._stored if isinstance(data, Parameter) else data
        new = (
            torch.full_like(leaf, overflowed(data, leaf.dtype))
            if is_number
            else to_torch(source).detach()
        )
        owner = f"Parameter '{self.name}'"
        is_reshaped = slice_shape and new.shape != leaf.shape
        if new.shape != leaf.shape and not is_reshaped and not new.numel() == leaf.numel() == 1:
            raise ValueError(checks.complaint(owner, "data", f"of shape {self.shape}", data))
        if not torch.can_cast(torch.result_type(new, data) if is_number else new.dtype, leaf.dtype):
            raise TypeError(f"{owner} holds {self.dtype}, which would lose part of the new data.")
        if scope.overwritten is not None and self not in scope.overwritten:
            scope.overwritten[self] = leaf.detach().clone()
        if is_reshaped:
            leaf.data = leaf.new_empty(new.shape)
        if scope.displaced is not None:
            # The backward pass may need the old values, so they are overwritten only after it.
            scope.displaced.setdefault(self, []).append(leaf)
            leaf = torch.nn.Parameter(torch.empty_like(leaf), leaf.requires_grad)
            self._table[self._key] = leaf
        leaf.detach().copy_(new.reshape(leaf.shape))
        forget_passes_that_used(self)
        return self

    def set_parameter_data(self, data: Any, slice_shape: bool = False) -> Self:
        """MindSpore's first name for `set_data`."""
        return self.set_data(data, slice_shape)

    def register_hook(self, hook_fn: Callable[[Tensor], Any]) -> RemovableHandle:
        """Show its gradient to `hook_fn`. What that returns, unless None, is used instead."""
        if not self._leaf.requires_grad:
            raise RuntimeError(f"Parameter '{self.name}' has no gradient to hook.")
        return super().register_hook(hook_fn)

    def clone(self, init: Any = "same") -> "Parameter":
        """Return an independent parameter with these values, or with those of an initializer."""
        same = isinstance(init, str) and init == "same"
        values = self.value() if same else initializer(init, self.shape, self.dtype)
        return Parameter(values, self.name, self.requires_grad)

    def copy(self) -> "Parameter":
        """`clone`, with these values."""
        return self.clone()

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if scope.recording or Tensor in types or not _holds_a_torch_tensor((args, kwargs)):
            return super().__torch_function__(func, types, args, kwargs)
        # Torch code is using a cell's weights on its own tensors, and expects their gradients.
        with recording(None):
            args, kwargs = unwrap_all((args, kwargs or {}))
        return func(*args, **kwargs)

    def __setitem__(self, index: Any, value: Any) -> None:
        changed = self.value()
        changed[index] = value
        self.set_data(changed)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), vars(self)

    def __repr__(self) -> str:
        return (
            f"Parameter(name={self.name}, shape={self.shape}, dtype={self.dtype}, "
            f"requires_grad={self.requires_grad})"
        )

    __str__ = __repr__


class ParameterTuple(tuple[Parameter, ...]):
    """A tuple of parameters, which a cell registers when it is assigned as an attribute."""

    def __new__(cls, iterable: Iterable[Parameter]) -> Self:
        parameters = tuple(iterable)
        for index, parameter in enumerate(parameters):
            checks.instance("ParameterTuple", f"iterable[{index}]", parameter, Parameter)
        return super().__new__(cls, parameters)

    def clone(self, prefix: str, init: Any = "same") -> "ParameterTuple":
        """Clone each parameter, under the name `<prefix>.<name>`."""
        if not checks.instance("ParameterTuple.clone", "prefix", prefix, str).strip():
            raise ValueError(checks.complaint("ParameterTuple.clone", "prefix", "a name", prefix))
        clones = ParameterTuple(parameter.clone(init) for parameter in self)
        for clone, original in zip(clones, self, strict=True):
            naming.give(clone, naming.names_of(original).after(f"{prefix}."))
        return clones


def write_behind(displaced: Displaced) -> None:
    """Carry out the assignments of a recorded pass on the tensors that they displaced."""
    while displaced:
        parameter, (original, *_) = displaced.popitem()
        latest = parameter._leaf
        parameter._table[parameter._key] = original
        parameter.set_data(latest)


def _holds_a_torch_tensor(nest: Any) -> bool:
    leaves = pytree.tree_leaves(nest, is_leaf=lambda leaf: isinstance(leaf, Tensor))
    return any(isinstance(leaf, torch.Tensor) for leaf in leaves)


def _is_differentiable(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()
