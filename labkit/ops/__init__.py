"""Operators."""

from labkit.ops.gradients import GradOperation, stop_gradient

__all__ = ["GradOperation", "stop_gradient"]
