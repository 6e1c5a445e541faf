"""What every operator has, and the base classes of those that users write."""

import dataclasses
import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any, Self

from labkit.core.scope import scope
from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.ops.distributed import sharding
from labkit.runtime import checks
from labkit.runtime.dtypes import as_dtype


class Primitive:
    """An operator. One of your own defines `__call__`, or has the name of one of labkit's.

    >>> from labkit import Tensor
    >>> class Scale(Primitive):
    ...     @prim_attr_register
    ...     def __init__(self, factor):
    ...         pass
    ...     def __call__(self, x):
    ...         return x * self.factor
    >>> print(Scale(2)(Tensor([1, 2])))
    [2 4]
    """

    _has_strategy = False

    def __init__(self, name: str) -> None:
        self._name = checks.instance("Primitive", "name", name, str)

    @property
    def name(self) -> str:
        """The name that it was given, or else its class's."""
        return vars(self).get("_name", type(self).__name__)

    @name.setter
    def name(self, name: str) -> None:
        self._name = name

    @property
    def attrs(self) -> dict[str, Any]:
        """The operator's settings."""
        return {key: value for key, value in vars(self).items() if not key.startswith("_")}

    def add_prim_attr(self, name: str, value: Any) -> Self:
        """Store a setting. Those that only MindSpore's compiler reads have no effect."""
        setattr(self, checks.instance(self.name, "name", name, str), value)
        return self

    def del_prim_attr(self, name: str) -> Self:
        """Remove a setting, if there is one of this name."""
        vars(self).pop(name, None)
        return self

    def init_prim_io_names(self, inputs: list[str], outputs: list[str]) -> None:
        """Store `input_names` and `output_names`. They only label the operator."""
        self.input_names, self.output_names = inputs, outputs

    def set_prim_instance_name(self, instance_name: str) -> Self:
        """Store `instance_name`. It only labels the operator."""
        return self.add_prim_attr("instance_name", instance_name)

    def shard(self, in_strategy: Any = None, out_strategy: Any = None) -> Self:
        """Say into how many parts each axis of each input is cut. No result depends on it.

        In the automatic parallel modes each call checks it. Under `semi_auto_parallel`, matrix
        products and lookups are computed so; each rank then gets the output for its own rows.
        """
        in_strategy = sharding.checked_strategy(self.name, "in_strategy", in_strategy)
        self.out_strategy = sharding.checked_strategy(self.name, "out_strategy", out_strategy)
        self.in_strategy = in_strategy
        if in_strategy is not None and not self._has_strategy:
            self.__class__ = sharding.with_strategy(type(self))  # type: ignore[arg-type]
        return self

    set_strategy = shard

    def _split(self, *inputs: Any) -> Any:
        """Return the result, computed as the strategy says; or None to compute it as usual."""
        if self.name != "OneHot":  # Its strategy is for its output.
            sharding.check_fit(self.name, self.in_strategy, inputs)
        sharding.note(self.name, self.in_strategy, {})
        return None

    def set_stage(self, stage: int) -> Self:
        """Note a stage of a pipeline. The operator runs where it is called."""
        return self.add_prim_attr("stage", checks.integer(self.name, "stage", stage, 0))

    def set_device(self, device_target: str) -> Self:
        """Note a wish for a device. The operator runs where its inputs are."""
        target = checks.one_of(self.name, "device_target", device_target, ("CPU", "GPU", "Ascend"))
        return self.add_prim_attr("primitive_target", target)

    def recompute(self, mode: bool = True) -> Self:
        """Note a wish to save memory by running twice. The output is kept all the same."""
        return self.add_prim_attr("recomputed", checks.boolean(self.name, "mode", mode))

    def __call__(self, *inputs: Any) -> Any:
        """Run the built-in operator of this name, as MindSpore finds a kernel by it."""
        kind = getattr(importlib.import_module("labkit.ops"), self.name, None)
        if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
            raise NotImplementedError(
                f"labkit cannot run the compiled kernel '{self.name}'. Give "
                f"{type(self).__name__} a __call__ that computes with other operators."
            )
        fields = {field.name for field in dataclasses.fields(kind)}
        if strange := set(getattr(self, "_arguments", ())) - fields:
            raise NotImplementedError(f"labkit's {self.name} has no setting {sorted(strange)}.")
        built_in: Any = kind(
            **{name: value for name, value in self.attrs.items() if name in fields}
        )
        return built_in(*inputs)


class PrimitiveWithInfer(Primitive):
    """A `Primitive` with `infer_shape` and `infer_dtype`, which describe its output.

    While a cell is compiled, it gives zeros of that shape and type, and needs no kernel.
    """

    def __init_subclass__(cls) -> None:
        run = cls.__call__

        @functools.wraps(run)
        def call(self: Any, *inputs: Any, **named: Any) -> Any:
            if scope.is_rehearsal and hasattr(self, "infer_shape") and hasattr(self, "infer_dtype"):
                return _inferred(self, inputs)
            return run(self, *inputs, **named)

        cls.__call__ = call  # type: ignore[method-assign]


def _inferred(primitive: Any, inputs: tuple[Any, ...]) -> Any:
    shapes = primitive.infer_shape(*(list(getattr(each, "shape", ())) for each in inputs))
    types = primitive.infer_dtype(*(getattr(each, "dtype", type(each)) for each in inputs))
    tensors = [each._data for each in inputs if isinstance(each, Tensor)]
    # A sum of no elements, so that a backward pass still reaches what came before.
    zero = sum((each.reshape(-1)[:0].sum() for each in tensors), to_torch(0.0))

    def zeros(shape: Any, dtype: Any) -> Tensor:
        return wrap(zero.to(as_dtype(dtype, primitive.name).torch).expand(tuple(shape)))

    return tuple(map(zeros, shapes, types)) if isinstance(types, tuple) else zeros(shapes, types)


class PrimitiveWithCheck(Primitive):
    """A `Primitive` that checks its inputs for MindSpore's compiler."""


def prim_attr_register(fn: Callable[..., None]) -> Callable[..., None]:
    """Decorate a primitive's `__init__`, so that each argument is stored as a setting."""
    signature = inspect.signature(fn)

    @functools.wraps(fn)
    def initialise(self: Primitive, *args: Any, **kwargs: Any) -> None:
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        for name, value in list(bound.arguments.items())[1:]:
            setattr(self, name, value)
        vars(self)["_arguments"] = set(list(bound.arguments)[1:])
        fn(self, *args, **kwargs)

    return initialise


def constexpr(
    fn: Callable[..., Any] | None = None,
    get_instance: bool = True,
    name: str | None = None,
    reuse_result: bool = True,
    check: bool = True,
) -> Any:
    """Mark a function for MindSpore's compiler to fold. Here it runs at each call.

    Without `get_instance` the result is a class, whose instances call the function.
    """
    if fn is None:
        return functools.partial(constexpr, get_instance=get_instance, name=name)
    checks.function("constexpr", "fn", fn)
    if get_instance:
        return fn
    members = {"__init__": lambda self: None, "__call__": staticmethod(fn)}
    return type(name or fn.__name__, (Primitive,), members)
