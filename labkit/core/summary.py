"""A table of a network's layers."""

import contextlib
import dataclasses
import functools
import html
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from labkit.core.cell import Cell
from labkit.core.modes import modes_kept
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor
from labkit.runtime.torch_internals import pytree

_HEADINGS = ("Layer", "Type", "Output shape", "Parameters")


@dataclasses.dataclass(frozen=True)
class Row:
    """One call of one layer. A layer's parameters are counted at its first call."""

    layer: str
    type: str
    output_shapes: tuple[tuple[int, ...], ...]
    parameters: int


@dataclasses.dataclass(frozen=True, repr=False)
class Summary:
    """Layers in the order in which they ran. It displays as a table; `rows` holds the data."""

    rows: tuple[Row, ...]
    parameters: int
    trainable: int

    def __repr__(self) -> str:
        table = [_HEADINGS, *self._texts()]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join([*map(str.ljust, row[:-1], widths), row[-1].rjust(widths[-1])])
            for row in table
        ]
        rule = "-" * len(lines[0])
        return "\n".join([lines[0], rule, *lines[1:], rule, self._totals()])

    def _repr_html_(self) -> str:
        body = "".join(_html_row("td", texts) for texts in self._texts())
        return (
            f"<table><thead>{_html_row('th', _HEADINGS)}</thead><tbody>{body}</tbody>"
            f'<tfoot><tr><th colspan="4" style="text-align:right">{self._totals()}</th></tr>'
            "</tfoot></table>"
        )

    def _texts(self) -> list[tuple[str, str, str, str]]:
        return [
            (
                row.layer,
                row.type,
                ", ".join(map(str, row.output_shapes)) or "not called",
                f"{row.parameters:,}",
            )
            for row in self.rows
        ]

    def _totals(self) -> str:
        return f"{self.parameters:,} parameters, {self.trainable:,} trainable"


def summarise(network: Cell, inputs: Sequence[Any]) -> Summary:
    """Run a network with training off, and leave it as it was."""
    if not inputs:
        raise TypeError("summary needs a sample batch, as in net.summary(x).")
    rows: list[Row] = []
    counted: set[int] = set()

    def add_row(path: str, cell: Cell, module: Any, args: Any, output: Any) -> None:
        shapes = [tuple(t.shape) for t in pytree.tree_leaves(output) if hasattr(t, "shape")]
        new = [p for p in cell.get_parameters(expand=False) if id(p._leaf) not in counted]
        counted.update(id(parameter._leaf) for parameter in new)
        if shapes or new:
            kind = type(cell._module_that_runs).__name__
            rows.append(Row(path or "(network)", kind, tuple(shapes), _count(new)))

    cells = list(network.cells_and_names())
    listed = [(path, cell) for path, cell in cells if cell._params or not cell._cells]
    with contextlib.ExitStack() as restore:
        restore.enter_context(modes_kept(network))
        network.set_train(False)
        for path, cell in listed:
            hook = functools.partial(add_row, path, cell)
            restore.enter_context(cell._module_that_runs.register_forward_hook(hook))
        network(*map(_as_input, inputs))
    for path, cell in listed:  # Layers that hold parameters but never ran.
        add_row(path, cell, None, None, None)
    return Summary(
        tuple(rows), _count(network.get_parameters()), _count(Cell.trainable_params(network))
    )


def _as_input(value: Any) -> Any:
    return Tensor(value) if isinstance(value, np.ndarray | torch.Tensor) else value


def _count(parameters: Iterable[Parameter]) -> int:
    return sum(parameter.size for parameter in parameters)


def _html_row(tag: str, texts: Sequence[str]) -> str:
    # MathJax would typeset a name between dollar signs.
    cells = (
        f'<{tag} class="tex2jax_ignore mathjax_ignore" style="text-align:{side}">'
        f"{html.escape(text)}</{tag}>"
        for text, side in zip(texts, ("left", "left", "left", "right"), strict=True)
    )
    return f"<tr>{''.join(cells)}</tr>"
