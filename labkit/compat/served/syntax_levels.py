"""The values of `jit_syntax_level`, which says how much Python MindSpore's compiler accepts."""

__all__ = ["COMPATIBLE", "LAX", "STRICT"]

STRICT, COMPATIBLE, LAX = range(3)
