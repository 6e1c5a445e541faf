"""Transforms that hold others, and decide which of them a row goes through."""

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.draws import branch, integers, uniform
from labkit.dataset.steps import Steps, call_in_turn
from labkit.dataset.transform import Columns, Operation, Operator, gathered, name_of, runs_user_code
from labkit.runtime import checks
from labkit.runtime.dtypes import Array


class Compose:
    """Apply transforms or functions one after another."""

    _unpacks_one_value = True

    def __init__(self, transforms: Sequence[Operation]) -> None:
        self.transforms = list(flatten_operations("Compose", "transforms", transforms))

    def __call__(self, *data: Any) -> Any:
        results = call_in_turn(self.transforms, data)
        return results[0] if len(results) == 1 and self._unpacks_one_value else results

    def __repr__(self) -> str:
        return f"Compose({listed(self.transforms)})"


class Branching(Operator):
    """Send each row along one of several paths. The rows of a path go through it together."""

    _is_random = True

    def __init__(self, paths: Sequence[Sequence[Operation]]) -> None:
        self._paths = [Steps(path) for path in paths]
        held = [step for path in self._paths for step in path.built_ins]
        self._holds_user_code = any(runs_user_code(step) for path in paths for step in path)
        self._is_costly = any(step._is_costly for step in held)
        self._decodes = any(step._decodes for step in held)
        self._needs_channels_last = any(
            step._needs_channels_last for path in self._paths for step in path.built_ins[:1]
        )

    @abc.abstractmethod
    def _choose(self, chance: Array) -> Array:
        """Return the number of each row's path."""

    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        return self._along(self._choose(chance), columns, chance)

    def _along(self, choices: Array, columns: Columns, chance: Array) -> Columns:
        results: list[list[Any]] = []
        for number in np.unique(choices).tolist():
            members = np.flatnonzero(choices == number)
            chosen = blocks.select(columns, members)
            outputs = self._paths[number].run(chosen, branch(chance[members], number))
            results = results or [[None] * len(chance) for _ in outputs]
            if len(outputs) != len(results):
                raise ValueError(
                    f"{type(self).__name__}: some rows gave {len(results)} value(s), and others "
                    f"{len(outputs)}. Every choice must give the same columns."
                )
            for result, output in zip(results, outputs, strict=True):
                for member, row in zip(members.tolist(), blocks.rows_of(output), strict=True):
                    result[member] = row
        return tuple(map(gathered, results))


class RandomApply(Branching):
    """With probability `prob`, apply all the transforms or functions in order; else none."""

    def __init__(self, transforms: Sequence[Operation], prob: float = 0.5) -> None:
        self.transforms = flatten_operations("RandomApply", "transforms", transforms)
        self.prob = checks.number("RandomApply", "prob", prob, minimum=0, maximum=1)
        super().__init__([(), self.transforms])

    def _choose(self, chance: Array) -> Array:
        return (uniform(chance) < self.prob).astype(np.int64)

    def _shown_settings(self) -> list[str]:
        return [listed(self.transforms), f"{self.prob:g}"]


class RandomChoice(Branching):
    """Apply one of the transforms or functions, each as likely as the others."""

    def __init__(self, transforms: Sequence[Operation]) -> None:
        self.transforms = as_choices("RandomChoice", transforms)
        super().__init__([Compose([each]).transforms for each in self.transforms])

    def _choose(self, chance: Array) -> Array:
        return integers(chance, 0, len(self.transforms) - 1)

    def _shown_settings(self) -> list[str]:
        return [listed(self.transforms)]


class InTurns(Branching):
    """Send each row along several paths, one after another."""

    @abc.abstractmethod
    def _turns(self, ranking: Array) -> Array:
        """Return each turn's path for each row, given all paths in an order drawn for the row."""

    def _choose(self, chance: Array) -> Array:
        count = len(self._paths)
        keys = [branch(chance, count + number) for number in range(count)]
        return self._turns(np.argsort(keys, axis=0))

    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        for choices in self._choose(chance):
            columns = self._along(choices, columns, chance)
        return columns


class RandomOrder(InTurns):
    """Apply all the transforms or functions, in an order drawn for each row."""

    def __init__(self, transforms: Sequence[Operation]) -> None:
        self.transforms = as_choices("RandomOrder", transforms)
        super().__init__([Compose([each]).transforms for each in self.transforms])

    def _turns(self, ranking: Array) -> Array:
        return ranking

    def _shown_settings(self) -> list[str]:
        return [listed(self.transforms)]


def as_choices(owner: str, transforms: Any) -> tuple[Operation, ...]:
    """Check operations, and keep each `Compose` whole."""
    flatten_operations(owner, "transforms", transforms)
    return tuple(transforms if isinstance(transforms, list | tuple) else [transforms])


def listed(operations: Sequence[Operation]) -> str:
    names = (repr(each) if type(each) is Compose else name_of(each) for each in operations)
    return f"[{', '.join(names)}]"


def flatten_operations(owner: str, name: str, operations: Any) -> tuple[Operation, ...]:
    """Check one operation or a list of them, and open up each `Compose` for the planner."""
    given = operations if isinstance(operations, list | tuple) else [operations]
    if not given:
        raise ValueError(f"{owner}: '{name}' is empty.")
    flat: list[Operation] = []
    for operation in given:
        if not callable(operation) or (
            isinstance(operation, type) and issubclass(operation, Operator)
        ):
            raise TypeError(checks.complaint(owner, name, "transforms or functions", operation))
        is_plain = type(operation).__call__ is Compose.__call__
        flat += operation.transforms if is_plain else [operation]
    return tuple(flat)
