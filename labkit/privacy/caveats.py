"""Reasons to distrust an audit that can still be carried out."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import stats

from labkit.privacy.data.groups import Groups
from labkit.privacy.data.roster import Roster
from labkit.privacy.references.table import References
from labkit.privacy.scoring.tasks import Task
from labkit.runtime.dtypes import Array

_BY_CHANCE = 0.001
_NOTABLE_SHIFT = 0.05  # The share of rows that would have to change class.
_NOTABLE_ACCURACY_GAP = 0.05
_NOTABLE_ERROR_GAP = 0.25  # As a share of the target's error on new rows.


def about_the_mix(groups: Groups, is_member: Array) -> Iterator[str]:
    present, numbers = np.unique(groups.numbers, return_inverse=True)
    counts = np.stack(
        [np.bincount(numbers[which], minlength=len(present)) for which in (is_member, ~is_member)]
    )
    shares = counts / counts.sum(axis=1, keepdims=True)
    gaps = np.abs(shares[0] - shares[1])
    if gaps.sum() / 2 > _NOTABLE_SHIFT and stats.chi2_contingency(counts).pvalue < _BY_CHANCE:
        worst, noun = gaps.argmax(), groups.noun
        yield (
            f"The two sets differ in {'class mix' if noun == 'class' else noun}: {noun} "
            f"{groups.names[present[worst]]} is {shares[0, worst]:.0%} of the members, and "
            f"{shares[1, worst]:.0%} of the non-members. An attack can exploit that without any "
            "leak. Draw both sets from the same data."
        )


def about_overlap(roster: Roster, is_allowed: bool) -> Iterator[str]:
    if not (shared := roster.in_both_sets()).size:
        return
    fact = f"Some rows are in both sets: {roster.describe(shared)}."
    if not is_allowed:
        raise ValueError(
            f"{roster.owner}: {fact} No attack can tell those apart, so the risk would come out "
            "too low. Remove them from 'non_members'; or if rows repeat by nature, pass "
            "allow_overlap=True."
        )
    yield f"{fact} No attack can tell those apart."


def about_copies(rows: int, distinct: int) -> Iterator[str]:
    if rows - distinct > _NOTABLE_SHIFT * rows:
        yield (
            f"{rows - distinct:,} of the {rows:,} rows are copies of others in their set. Copies "
            "get one score, and count once in the figures."
        )


def about_references(
    references: References, task: Task, quality: Array, is_member: Array
) -> Iterator[str]:
    """References that behave unlike the target make a weak attack."""
    of_all = task.quality(references.log_odds, references.is_correct)
    is_accuracy = task.measure == "accuracy"
    for rows, of_target, of_references in (
        ("new rows", ~is_member, ~references.trained_on),
        ("their training rows", is_member, references.trained_on),
    ):
        own, others = quality[of_target], of_all[of_references]
        noise = math.sqrt((own.var() + others.var()) / 2 / len(own))
        target, theirs = task.overall(own.mean()), task.overall(others.mean())
        usual = task.overall(quality[~is_member].mean())
        notable = _NOTABLE_ACCURACY_GAP if is_accuracy else _NOTABLE_ERROR_GAP * usual
        if abs(target - theirs) > notable and abs(own.mean() - others.mean()) > 3 * noise:
            yield (
                f"The references are much {'less' if (theirs < target) == is_accuracy else 'more'} "
                f"accurate than the target on {rows}: "
                + ("" if is_accuracy else f"their {task.measure} is ")
                + f"{task.written(theirs)} against {task.written(target)}. The audit then "
                "understates the risk. Train them as the target was trained, and pass all of its "
                "training rows as members."
            )
            return
