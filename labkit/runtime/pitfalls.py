"""Slips that MindSpore lets pass, though they give a wrong result."""

import warnings

from labkit.runtime.settings import is_served


def refuse(message: str, error: type[Exception] = ValueError) -> None:
    """Raise the error. A served program, which runs on MindSpore, is only warned and goes on."""
    if not is_served():
        raise error(message)
    warnings.warn(message, stacklevel=3)
