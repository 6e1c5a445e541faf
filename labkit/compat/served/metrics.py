"""The metrics, which MindSpore 2 has moved from `nn` to `train`."""

from labkit import nn

__all__ = [name for name in nn.__all__ if "metric" in getattr(nn, name).__module__]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(name)
    return getattr(nn, name)
