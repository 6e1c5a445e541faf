"""Replaying a step's kernels without its Python, when that can change nothing."""
