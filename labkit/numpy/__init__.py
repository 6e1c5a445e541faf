"""NumPy's functions on labkit tensors, with gradients."""

# Packed, since a line for each name would fill dozens of screens.
# ruff: noqa: I001, RUF022
# fmt: off


__all__ = [

]
