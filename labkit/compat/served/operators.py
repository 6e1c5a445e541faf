"""What MindSpore's graph language had in place of plain Python, and its obsolete operators."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from labkit.compat.served.dtypes import get_py_obj_dtype as typeof
from labkit.compat.served.dtypes import issubclass_
from labkit.core.tensor import Tensor
from labkit.ops.composite import HyperMap, add_flags, depend
from labkit.ops.forms import also_spelled
from labkit.ops.nn import pooling
from labkit.ops.nn.attention import multi_head_attention_forward
from labkit.ops.primitive import Primitive
from labkit.runtime import checks

make_range, make_slice, tuple_len, list_len = range, slice, len, len
tuple_getitem = list_getitem = dict_getitem = operator.getitem
scalar_add, scalar_sub, scalar_mul = operator.add, operator.sub, operator.mul
scalar_div, scalar_floordiv, scalar_mod = operator.truediv, operator.floordiv, operator.mod
scalar_pow, scalar_usub, scalar_uadd, scalar_log = (
    operator.pow,
    operator.neg,
    operator.pos,
    math.log,
)
scalar_eq, scalar_ne, scalar_lt = operator.eq, operator.ne, operator.lt
scalar_le, scalar_gt, scalar_ge = operator.le, operator.gt, operator.ge
bool_not, bool_and, bool_or, bool_eq = operator.not_, operator.and_, operator.or_, operator.eq
is_, is_not, shape_mul = operator.is_, operator.is_not, math.prod
core = add_flags

# fmt: off
__all__ = [
    "AvgPool", "ControlDepend", "MaxPool", "MaxPoolWithArgmax", "Tensor", "_VirtualDataset",
    "bool_and", "bool_eq", "bool_not", "bool_or",
    "control_depend", "core", "dict_getitem", "hyper_add", "is_", "is_not", "isconstant",
    "issubclass_", "list_getitem", "list_len", "make_list", "make_range", "make_slice",
    "make_tuple", "multi_head_attention_forward",
    "scalar_add", "scalar_div", "scalar_eq", "scalar_floordiv", "scalar_ge",
    "scalar_gt", "scalar_le", "scalar_log", "scalar_lt", "scalar_mod", "scalar_mul", "scalar_ne",
    "scalar_pow", "scalar_sub", "scalar_uadd", "scalar_usub", "shape_mul", "switch", "tail",
    "tuple_getitem", "tuple_len", "tuple_reversed", "typeof", "zip_operation",
]
# fmt: on

hyper_add = HyperMap(operator.add)


def _with_first_keywords(kind: Any) -> type:
    """Up to MindSpore 1.0, a pooling operator took `ksize` and `padding`."""
    initialise = also_spelled(ksize="kernel_size", padding="pad_mode")(kind.__init__)
    members = {"__init__": initialise, "__doc__": kind.__doc__, "__module__": __name__}
    return type(kind.__name__, (kind,), members)


AvgPool, MaxPool, MaxPoolWithArgmax = map(
    _with_first_keywords, (pooling.AvgPool, pooling.MaxPool, pooling.MaxPoolWithArgmax)
)


def make_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def make_list(*items: Any) -> list[Any]:
    return list(items)


def tuple_reversed(items: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(reversed(items))


def tail(items: Sequence[Any]) -> Sequence[Any]:
    return items[1:]


def zip_operation(*sequences: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(zip(*sequences, strict=False))


def switch(condition: Any, if_true: Any, if_false: Any) -> Any:
    return if_true if condition else if_false


def isconstant(value: Any) -> bool:
    """Tell whether a compiler would know the value: that of anything but a tensor."""
    return not isinstance(value, Tensor)


def control_depend(src: Any, dst: Any) -> bool:
    """Order two operations in a graph. Here they have run in the order written."""
    depend(dst, src)
    return True


class ControlDepend(Primitive):
    """The class of `control_depend`."""

    def __init__(self, depend_mode: int = 0) -> None:
        self.depend_mode = checks.integer("ControlDepend", "depend_mode", depend_mode, 0, 1)

    __call__: Callable[..., bool] = staticmethod(control_depend)


class _VirtualDataset(Primitive):
    """Marks where MindSpore's planner cuts the batch. It returns its inputs."""

    def __init__(self) -> None:
        super().__init__("_VirtualDataset")

    def __call__(self, *inputs: Any) -> Any:
        return inputs
