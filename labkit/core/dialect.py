"""The hook for what only MindSpore's programs need. `compat` fills it while it serves."""

from typing import Any


class Dialect:
    """Plain Python, which excuses nothing."""

    def adapt(self, cell_type: type) -> None:
        """Called as each cell is made."""

    def as_int(self, value: Any) -> Any:
        """Return an int for a value that may stand for one, or else the value."""
        return value

    def casts_none(self) -> bool:
        """Tell whether a cast of None gives None."""
        return False

    def empty_concat(self) -> Any:
        """Return what joining no tensors gives, or None if that is an error."""
        return None

    def sunk(self, step: Any) -> Any:
        """Return what callbacks get as `train_network` while the data is sunk."""
        return step

    def method(self, name: str) -> Any:
        """Return MindSpore's form of a method that cells have from torch, or None."""
        return None


current = Dialect()
