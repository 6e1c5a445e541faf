"""Elementwise arithmetic."""

import torch

from labkit.ops.elementwise import Binary, Unary
from labkit.ops.inputs import NUMBERS


class Add(Binary, kernel=torch.add, symbol="+"):
    """x + y."""


class Mul(Binary, kernel=torch.mul, symbol="*"):
    """x · y."""


class Neg(Unary, kernel=torch.neg, takes=NUMBERS):
    """−x."""


add = Add.as_function("add")
mul = Mul.as_function("mul")
neg = Neg.as_function("neg")
