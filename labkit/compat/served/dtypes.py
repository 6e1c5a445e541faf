"""Other spellings of the element types, and questions about types."""

import builtins
from typing import Any

from labkit.core.tensor import Tensor
from labkit.quant import observer
from labkit.runtime import dtypes
from labkit.runtime.dtypes import DType as Type

QuantDtype = observer.QuantDtype
byte, short, intc, intp = dtypes.int_type
ubyte, ushort, uintc, uintp = dtypes.uint_type
half, single, double = dtypes.float16, dtypes.float32, dtypes.float64
bool, int, long, float = dtypes.bool_, dtypes.int32, dtypes.int64, dtypes.float32
cfloat, cdouble = dtypes.complex64, dtypes.complex128
# Families, for `issubclass_` and `in`.
int_, uint, float_, number = (
    dtypes.int_type,
    dtypes.uint_type,
    dtypes.float_type,
    dtypes.number_type,
)
tensor_type = TensorType = Tensor
string, list_, tuple_, type_none = str, list, tuple, type(None)

__all__ = [
    "TensorType",
    "Type",
    "bool",
    "byte",
    "cdouble",
    "cfloat",
    "double",
    "float",
    "float_",
    "get_py_obj_dtype",
    "half",
    "int",
    "int_",
    "intc",
    "intp",
    "issubclass_",
    "list_",
    "long",
    "number",
    "short",
    "single",
    "string",
    "tensor_type",
    "tuple_",
    "type_none",
    "ubyte",
    "uint",
    "uintc",
    "uintp",
    "ushort",
]


def get_py_obj_dtype(obj: Any) -> Any:
    """Return the dtype of a number or of a type, and the class of anything else."""
    if isinstance(obj, builtins.int | builtins.float | complex | type | Type):
        return dtypes.pytype_to_dtype(obj if isinstance(obj, type | Type) else type(obj))
    return Tensor if isinstance(obj, Tensor) else type(obj)


def issubclass_(type_: Any, dtype: Any) -> Any:
    """Tell whether a type is another, or one of a family such as `float_`."""
    return type_ in dtype if isinstance(dtype, tuple) else type_ is dtype
