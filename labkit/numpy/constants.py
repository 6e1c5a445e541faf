"""Constants and element types. The default int and float have 32 bits."""

import functools
import math
from typing import Any

import torch

from labkit.core.tensor import Tensor
from labkit.numpy.arguments import as_array, read_type
from labkit.runtime import dtypes

pi, e, inf, nan = math.pi, math.e, math.inf, math.nan
newaxis = None

bool_ = dtypes.bool_
int8, int16, int32, int64 = dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64
uint8, uint16, uint32, uint64 = dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64
float16, float32, float64 = dtypes.float16, dtypes.float32, dtypes.float64
int_, uint, float_ = int32, uint32, float32


def result_type(*arrays_and_dtypes: Any) -> dtypes.DType:
    """Return the type that tensors, numbers and types have in common."""
    types = [
        as_array(each).dtype
        if isinstance(each, Tensor | int | float | list | tuple)
        else read_type("result_type", "arrays_and_dtypes", each)
        for each in arrays_and_dtypes
    ]
    return dtypes.as_dtype(functools.reduce(torch.promote_types, types))


def promote_types(type1: Any, type2: Any) -> dtypes.DType:
    """Return the type that two have in common. Any int beside float16 gives float16."""
    return result_type(type1, type2)
