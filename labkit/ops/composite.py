"""What hand-written steps are assembled from: maps over tuples, and `jit`."""

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from labkit.core.parameter import Parameter
from labkit.core.scope import forget_passes, scope
from labkit.core.sparse import COOTensor, RowTensor
from labkit.core.tensor import Tensor
from labkit.ops.autodiff.overflow import _note_dependence
from labkit.ops.primitive import Primitive
from labkit.runtime import checks

T = TypeVar("T")

_TYPES: dict[str, Any] = {
    "Tensor": Tensor,
    "RowTensor": RowTensor,
    "COOTensor": COOTensor,
    "SparseTensor": COOTensor,
    "Number": numbers.Number,
    "Int": numbers.Integral,
    "Float": float,
    "Bool": bool,
    "String": str,
    "Tuple": tuple,
    "List": list,
    "Dictionary": dict,
    "None": type(None),
    "Function": Callable,
    "Slice": slice,
    "Ellipsis": type(...),
    # No value has one of these types here, but programs register bodies for them.
    **dict.fromkeys(("CSRTensor", "MapTensor"), ()),
}


class MultitypeFuncGraph:
    """A function with a body for each combination of argument types. The first that fits runs.

    With `read_value`, a Parameter is passed as a plain Tensor.

    >>> double = MultitypeFuncGraph("double")
    >>> @double.register("Tensor")
    ... def _(x):
    ...     return x * 2
    >>> [each.item() for each in HyperMap()(double, (Tensor(1), Tensor(2)))]
    [2, 4]
    """

    def __init__(self, name: str, read_value: bool = False) -> None:
        self.name = checks.instance("MultitypeFuncGraph", "name", name, str)
        self.read_value = checks.boolean("MultitypeFuncGraph", "read_value", read_value)
        self._bodies: list[tuple[tuple[str, ...], Callable[..., Any]]] = []

    def register(self, *type_names: str) -> Callable[[Callable[..., T]], Callable[..., T]]:
        """Decorate the body for arguments of these types, such as "Tensor" or "Number"."""
        for name in type_names:
            checks.one_of(self.name, "type_names", name, _TYPES)

        def add(body: Callable[..., T]) -> Callable[..., T]:
            self._bodies.append((type_names, body))
            return body

        return add

    def __call__(self, *args: Any) -> Any:
        if self.read_value:
            args = tuple(arg.value() if isinstance(arg, Parameter) else arg for arg in args)
        for names, body in self._bodies:
            if _fits(args, names):
                return body(*args)
        for names, body in self._bodies:  # An optimizer's floats are tensors in MindSpore 2.
            widened = [
                Tensor(arg) if name == "Tensor" and isinstance(arg, float) else arg
                for name, arg in zip(names, args, strict=False)
            ]
            if len(self._bodies) > 1 and _fits(widened, names) and len(names) == len(args):
                return body(*widened)
        if len(self._bodies) == 1 and len(self._bodies[0][0]) == len(args):
            return self._bodies[0][1](*args)  # MindSpore does not check the types of a lone body.
        raise ValueError(
            f"{self.name}: no body takes {tuple(type(arg).__name__ for arg in args)}. "
            f"Those registered take {[names for names, _ in self._bodies]}."
        )


def _fits(args: Sequence[Any], names: tuple[str, ...]) -> bool:
    return len(names) == len(args) and all(map(isinstance, args, map(_TYPES.__getitem__, names)))


class Map:
    """Apply a function to the items of equally long sequences, and return a tuple.

    The function is given here, or as the first argument of each call. `reverse` makes the calls
    from the last item to the first.
    """

    def __init__(self, ops: Callable[..., Any] | None = None, reverse: bool = False) -> None:
        owner = type(self).__name__
        self.ops = None if ops is None else checks.function(owner, "ops", ops)
        self.reverse = checks.boolean(owner, "reverse", reverse)

    def __call__(self, *args: Any) -> Any:
        function, *sequences = args if self.ops is None else (self.ops, *args)
        return self._over(checks.function(type(self).__name__, "func", function), sequences)

    def _over(self, function: Callable[..., Any], sequences: list[Any]) -> Any:
        lengths = [len(each) if isinstance(each, tuple | list) else None for each in sequences]
        if None in lengths or len(set(lengths)) != 1:
            got = ", ".join("no sequence" if n is None else f"{n} item(s)" for n in lengths)
            raise ValueError(f"{type(self).__name__} needs sequences of one length, but got {got}.")
        step = -1 if self.reverse else 1
        rows = list(zip(*sequences, strict=True))[::step]
        return tuple(self._at(function, list(row)) for row in rows)[::step]

    def _at(self, function: Callable[..., Any], items: list[Any]) -> Any:
        return function(*items)


class HyperMap(Map):
    """`Map` that goes down into nested sequences."""

    def _over(self, function: Callable[..., Any], sequences: list[Any]) -> Any:
        if sequences and not isinstance(sequences[0], tuple | list):
            return function(*sequences)
        return super()._over(function, sequences)

    def _at(self, function: Callable[..., Any], items: list[Any]) -> Any:
        return self._over(function, items)


def depend(value: T, expr: Any) -> T:
    """Return `value`. It orders operations in a graph; here they run in the order written."""
    _note_dependence(value, expr)
    return value


class Depend(Primitive):
    """The class of `depend`."""

    def __init__(self) -> None:
        super().__init__("Depend")

    __call__ = staticmethod(depend)


def partial(func: Callable[..., T], /, *args: Any, **kwargs: Any) -> Callable[..., T]:
    """Return a function with its first arguments, and some keywords, filled in."""
    return functools.partial(func, *args, **kwargs)


class Partial(Primitive):
    """The class of `partial`."""

    def __init__(self) -> None:
        super().__init__("Partial")

    __call__ = staticmethod(partial)  # type: ignore[assignment]


def add_flags(fn: Callable[..., Any] | None = None, **flags: Any) -> Any:
    """Decorate a function with flags for MindSpore's compiler, such as `has_effect`."""
    if flags.get("fp16") or flags.get("fp32") or flags.get("bf16"):
        raise NotImplementedError("add_flags cannot set a function's type. Use Cell.to_float.")
    return add_flags if fn is None else fn


# Each steers MindSpore's compiler or its cache, and cannot change a result.
_COMPILER_OPTIONS = (
    "backend",
    "capture_mode",
    "compile_once",
    "dynamic",
    "fullgraph",
    "hash_args",
    "input_signature",
    "jit_config",
    "jit_level",
    "mode",
)


def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Run a function as graph mode would: eagerly, reusing a forward pass for its gradient.

    Use it as `@jit` or `@jit()`. MindSpore's compiler options are accepted, and have no effect.
    """
    for name in options.keys() - set(_COMPILER_OPTIONS):
        raise TypeError(f"jit has no option {name!r}.{checks.suggestion(name, _COMPILER_OPTIONS)}")
    if fn is None:
        return jit
    if isinstance(fn, type):  # As with `jit_class`, there is nothing to compile.
        return fn
    checks.function("jit", "fn", fn)

    @functools.wraps(fn, updated=())
    def in_graph_mode(*args: Any, **kwargs: Any) -> Any:
        before = scope.inside_cell, scope.in_jit
        scope.inside_cell = scope.in_jit = True
        try:
            return fn(*args, **kwargs)
        finally:
            scope.inside_cell, scope.in_jit = before
            if not scope.inside_cell:
                forget_passes()

    return in_graph_mode
