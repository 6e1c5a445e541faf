"""Augmentation policies, as AutoAugment finds them."""

from collections.abc import Sequence

import numpy as np

from labkit.dataset.draws import integers
from labkit.dataset.transform import Operation
from labkit.dataset.transforms import RandomChoice
from labkit.dataset.transforms.containers import (
    Branching,
    InTurns,
    RandomApply,
    as_choices,
    flatten_operations,
    listed,
)
from labkit.dataset.vision import arguments
from labkit.dataset.vision.resize import Inter, Resize
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_OWNER = "RandomSelectSubpolicy"
_EXPECTED = "a list of lists of (transform, probability), none of them empty"


class RandomSelectSubpolicy(Branching):
    """Choose one list of (transform, probability), and apply each with its probability."""

    def __init__(self, policy: Sequence[Sequence[tuple[Operation, float]]]) -> None:
        self.policy = [list(map(_as_step, _filled(each))) for each in _filled(policy)]
        super().__init__(self.policy)

    def _choose(self, chance: Array) -> Array:
        return integers(chance, 0, len(self.policy) - 1)

    def _shown_settings(self) -> list[str]:
        return [f"[{', '.join(map(listed, self.policy))}]"]


def _filled(items: object) -> list[object]:
    if not isinstance(items, list | tuple):
        raise TypeError(checks.complaint(_OWNER, "policy", _EXPECTED, items))
    if not items:
        raise ValueError(checks.complaint(_OWNER, "policy", _EXPECTED, items))
    return list(items)


def _as_step(pair: object) -> RandomApply:
    transform, prob = arguments.sequence(_OWNER, "policy", pair, [2], _EXPECTED)
    steps = flatten_operations(_OWNER, "policy", [transform])
    return RandomApply(steps, arguments.probability(_OWNER, prob))


class RandomResize(RandomChoice):
    """`Resize`, by a method drawn for each image: linear, nearest, cubic or area."""

    def __init__(self, size: int | tuple[int, int]) -> None:
        methods = Inter.LINEAR, Inter.NEAREST, Inter.CUBIC, Inter.AREA
        super().__init__([Resize(size, method) for method in methods])


class UniformAugment(InTurns):
    """Choose `num_ops` different transforms, and apply each with probability ½, in their order."""

    def __init__(self, transforms: Sequence[Operation], num_ops: int = 2) -> None:
        self.transforms = as_choices("UniformAugment", transforms)
        self.num_ops = checks.integer("UniformAugment", "num_ops", num_ops, 1, len(self.transforms))
        super().__init__([[RandomApply([each])] for each in self.transforms])

    def _turns(self, ranking: Array) -> Array:
        return np.sort(ranking[: self.num_ops], axis=0)

    def _shown_settings(self) -> list[str]:
        return [listed(self.transforms), str(self.num_ops)]
