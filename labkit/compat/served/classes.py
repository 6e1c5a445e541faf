"""Names that are classes in `ops.operations`, and functions in `ops`."""

from labkit.ops.array import properties
from labkit.ops.primitive import Primitive


class identity(Primitive):
    """The class of `ops.identity`, which returns its argument."""

    def __init__(self) -> None:
        super().__init__("identity")

    __call__ = staticmethod(properties.identity)
