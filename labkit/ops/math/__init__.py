"""Arithmetic, linear algebra, reductions and statistics."""
