"""Constants of `mindspore.numpy` that NumPy itself has dropped."""

import math

__all__ = ["NINF", "PINF"]

NINF, PINF = -math.inf, math.inf
