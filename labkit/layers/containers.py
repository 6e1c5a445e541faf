"""Cells that hold other cells, in a sequence or by name."""

from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

import torch

from labkit.core import dialect, naming
from labkit.core.cell import Cell, join_path
from labkit.runtime import checks, strictness


class _Container(Cell):
    def __len__(self) -> int:
        return len(self._cells)

    def _put(self, name: str, cell: Any, prefix: str | None = None) -> None:
        self._check_member(cell)
        if prefix is None:
            has_weights = next(torch.nn.Module.parameters(cell), None) is not None
            prefix = self._mindspores_prefix() if has_weights else ""
        self.insert_child_to_cell(name, cell)
        if self.auto_prefix:
            # With this container's own path, so that a late member's names cannot collide.
            self._cells[name]._rename(join_path(self._path, name), prefix + name)

    def _mindspores_prefix(self) -> str:
        """MindSpore guesses a container's path from where its keys stand in its weights' names.

        So an empty container has no path. If the first member's key occurs twice in a name, the
        second member decides, and without one the later place counts.
        """
        firsts = ((key, next(cell.get_parameters(), None)) for key, cell in self._cells.items())
        weighted = (
            (key, naming.names_of(weight).mindspore.split("."))
            for key, weight in firsts
            if weight is not None
        )
        (key, parts), (next_key, next_parts) = (next(weighted, ("", [])) for _ in range(2))
        places = [at for at, part in enumerate(parts) if part == key]
        agreed = [at for at in places if next_parts[at : at + 1] == [next_key]]
        place = agreed[0] if agreed else max(places, default=0)
        return "".join(f"{part}." for part in parts[:place])

    def _check_member(self, cell: Any) -> None:
        checks.instance(self._label, "cell", cell, torch.nn.Module, "a Cell or a torch module")


class _Sequence(_Container):
    """List behaviour. Members are named by position, unless a dict gave them names."""

    def __iter__(self) -> Iterator[Cell]:
        return iter(self._cells.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._view(dict(list(self._cells.items())[index]))
        return self._cells[self._name_at(index)]

    def __setitem__(self, index: int, cell: torch.nn.Module) -> None:
        self._put(self._name_at(index), cell)

    def __delitem__(self, index: int | slice) -> None:
        names = list(self._cells)[index] if isinstance(index, slice) else [self._name_at(index)]
        by_position = all(map(str.isdigit, self._cells))
        for name in names:
            delattr(self, name)
        if by_position:
            self._replace_all(list(self))

    def append(self, cell: torch.nn.Module) -> None:
        """Add a cell at the end."""
        position = len(self)
        while str(position) in self._cells:
            position += 1
        self._put(str(position), cell)

    def _replace_all(self, cells: Iterable[torch.nn.Module]) -> None:
        prefix = self._mindspores_prefix()
        for name in list(self._cells):
            delattr(self, name)
        for position, cell in enumerate(cells):
            self._put(str(position), cell, prefix)

    def _view(self, members: Mapping[str, Cell]) -> "_Sequence":
        """Return a container of some members, which keep their parameters' names."""
        view = SequentialCell() if isinstance(self, SequentialCell) else CellList()
        for name, cell in members.items():
            view.insert_child_to_cell(name, cell)
        view.training = self.training
        return view

    def _name_at(self, index: int) -> str:
        position = checks.integer(self._label, "index", dialect.current.as_int(index))
        if not -len(self) <= position < len(self):
            raise IndexError(f"{self._label} holds {len(self)} cells, but got the index {index}.")
        return list(self._cells)[position]


class SequentialCell(_Sequence):
    """Run cells one after another. Give them as arguments, as a list, or as a dict by name.

    >>> from labkit import nn
    >>> net = SequentialCell(nn.Dense(4, 8), nn.ReLU(), nn.Dense(8, 2))
    >>> [parameter.name for parameter in net.trainable_params()]
    ['0.weight', '0.bias', '2.weight', '2.bias']
    """

    def __init__(self, *args: Any) -> None:
        super().__init__()
        members = args[0] if len(args) == 1 and isinstance(args[0], list | tuple | dict) else args
        is_fit = members is args or isinstance(members, list | OrderedDict)
        strictness.insist(
            is_fit, self._label, "args", "a list or an OrderedDict", members, TypeError
        )
        if isinstance(members, dict):
            for name, cell in members.items():
                self._put(name, cell)
        else:
            self._replace_all(members)

    @property
    def cell_list(self) -> list[Cell]:
        return list(self)

    def construct(self, input_data: Any) -> Any:
        for cell in self._cells.values():
            input_data = cell(input_data)
        return input_data


class CellList(_Sequence):
    """A list whose cells are registered as parts of their owner. A plain list's are not."""

    def __init__(self, cells: Iterable[torch.nn.Module] = (), *, auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.extend(cells)

    def extend(self, cells: Iterable[torch.nn.Module]) -> Self:
        """Add cells at the end."""
        if not isinstance(cells, Iterable):
            raise TypeError(checks.complaint(self._label, "cells", "a list of cells", cells))
        for cell in list(cells):
            self.append(cell)
        return self

    def insert(self, index: int, cell: torch.nn.Module) -> None:
        """Add a cell before a position. Later cells, and their parameters, are renumbered."""
        self._check_member(cell)
        members: list[torch.nn.Module] = list(self)
        is_inside = abs(checks.integer(self._label, "index", index)) <= len(self)
        strictness.insist(is_inside, self._label, "index", "within the list", index, IndexError)
        members.insert(index, cell)
        self._replace_all(members)

    def __iadd__(self, cells: Iterable[torch.nn.Module]) -> Self:
        return self.extend(cells)


class CellDict(_Container):
    """A dict whose cells are registered as parts of their owner, under their keys.

    >>> from labkit import nn
    >>> heads = CellDict({"colour": nn.Dense(4, 3, has_bias=False)})
    >>> list(heads), [parameter.name for parameter in heads.trainable_params()]
    (['colour'], ['colour.weight'])
    """

    def __init__(self, cells: Any = (), *, auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.update(cells)

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def __contains__(self, key: object) -> bool:
        return key in self._cells

    def __getitem__(self, key: str) -> Cell:
        if key not in self._cells:
            raise KeyError(f"{self._label} has no cell {key!r}.{checks.suggestion(key, self)}")
        return self._cells[key]

    def __setitem__(self, key: str, cell: torch.nn.Module) -> None:
        self.update([(key, cell)])

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def keys(self) -> KeysView[str]:
        """Return the names, in the order of adding."""
        return self._cells.keys()

    def values(self) -> ValuesView[Cell]:
        """Return the cells."""
        return self._cells.values()

    def items(self) -> ItemsView[str, Cell]:
        """Return (name, cell) pairs."""
        return self._cells.items()

    def pop(self, key: str) -> Cell:
        """Remove a cell, and return it."""
        cell = self[key]
        delattr(self, key)
        return cell

    def clear(self) -> None:
        """Remove all cells."""
        for key in list(self):
            delattr(self, key)

    def update(self, cells: Any) -> None:
        """Add or replace cells, from a dict or (key, cell) pairs. A bad one stops them all."""
        expected = "a dict of cells, or (key, cell) pairs"
        if not isinstance(cells, Iterable):
            raise TypeError(checks.complaint(self._label, "cells", expected, cells))
        pairs = list(cells.items() if isinstance(cells, Mapping | CellDict) else cells)
        for pair in pairs:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                error = ValueError if isinstance(pair, tuple | list) else TypeError
                raise error(checks.complaint(self._label, "cells", expected, pair))
            self._check_key(pair[0])
            self._check_member(pair[1])
        for key, cell in pairs:
            self._put(key, cell)

    def _check_key(self, key: str) -> None:
        self._check_member_name("key", checks.instance(self._label, "key", key, str))
        if key not in self._cells and hasattr(self, key):
            raise KeyError(checks.complaint(self._label, "key", "no attribute's name", key))
