"""`Batch`: the rows of one step."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from labkit.core.calls import Keywords, first_tensor
from labkit.runtime.dtypes import Array


@dataclasses.dataclass(slots=True, eq=False)
class Batch:
    """Some rows, column by column. For a step that accumulates, it is the first of its `parts`."""

    columns: list[Any]  # As the network with its loss takes them, and as callbacks see them.
    has_label: bool = False
    find_ids: Callable[[], Array | None] | None = None
    parts: Sequence["Batch"] = ()
    weight: float = 1.0  # What its loss counts for, as when ranks have unequal numbers of rows.
    updates: bool = True  # Otherwise its gradients wait for those of a later batch.
    is_secret: bool = False  # No finding may name its rows.

    @classmethod
    def of(cls, inputs: Sequence[Any]) -> "Batch":
        """Undo `inputs`."""
        return inputs[0] if inputs and type(inputs[0]) is Batch else cls(list(inputs))

    @property
    def inputs(self) -> Sequence[Any]:
        """What to call a step with. One of the user's own, and a replay, take plain columns."""
        return (self,) if self.parts or not self.updates else self.columns

    @property
    def args(self) -> list[Any]:
        given = self.columns[:-1] if self.has_label else self.columns
        return [each for each in given if type(each) is not Keywords]

    @property
    def kwargs(self) -> dict[str, Any]:
        return next((dict(each) for each in self.columns if type(each) is Keywords), {})

    @property
    def label(self) -> Any:
        return self.columns[-1] if self.has_label else None

    @property
    def ids(self) -> Array | None:
        """The rows' places in their source, where that can tell."""
        found = None if self.find_ids is None else self.find_ids()
        return found if found is not None and len(found) == rows_in(self.columns) else None

    @property
    def rows(self) -> int:
        return sum(rows_in(each.columns) for each in self.parts or [self])


def rows_in(columns: Sequence[Any]) -> int:
    found = (each if hasattr(each, "ndim") else first_tensor([each]) for each in columns)
    return next((each.shape[0] for each in found if each is not None and each.ndim), 1)
