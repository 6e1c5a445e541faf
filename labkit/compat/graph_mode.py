"""What MindSpore's compiler lets pass in graph mode, and its programs rely on."""

from typing import Any

import torch

from labkit.compat import state_dicts
from labkit.compat.sinking import SunkStep
from labkit.compat.unpacking import allow_spare_results
from labkit.core.dialect import Dialect
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, wrap
from labkit.runtime.settings import GRAPH_MODE, settings


class GraphDialect(Dialect):
    """It holds in both profiles, since an old program may show no sign of its age."""

    def adapt(self, cell_type: type) -> None:
        if settings.mode == GRAPH_MODE:
            allow_spare_results(cell_type)

    def as_int(self, value: Any) -> Any:
        """Return 4.0 as 4, because `/` on ints gave an int up to MindSpore 1.x."""
        is_whole = type(value) is float and value.is_integer()
        return int(value) if is_whole and _is_in_a_graph() else value

    def casts_none(self) -> bool:
        """Such as labels that inference never uses."""
        return _is_in_a_graph()

    def empty_concat(self) -> Tensor | None:
        """The compiler dropped unused results unchecked. Any use of this one fails."""
        return wrap(torch.empty(1, device="meta")) if _is_in_a_graph() else None

    def sunk(self, step: Any) -> Any:
        return SunkStep(step)

    def method(self, name: str) -> Any:
        return state_dicts.METHODS[name]


def _is_in_a_graph() -> bool:
    """Tell whether MindSpore would have compiled the code that is running."""
    return (scope.inside_cell or scope.recording) and settings.mode == GRAPH_MODE
