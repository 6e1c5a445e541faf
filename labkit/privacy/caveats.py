"""Reasons to distrust an audit that can still be carried out."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import stats

from labkit.privacy.references.table import References
from labkit.runtime.dtypes import Array

_BY_CHANCE = 0.001
_NOTABLE_SHIFT = 0.05  # The share of rows that would have to change class.
_NOTABLE_ACCURACY_GAP = 0.05


def about_class_mix(labels: Array, is_member: Array) -> Iterator[str]:
    classes, numbers = np.unique(labels, return_inverse=True)
    counts = np.stack(
        [np.bincount(numbers[which], minlength=len(classes)) for which in (is_member, ~is_member)]
    )
    shares = counts / counts.sum(axis=1, keepdims=True)
    gaps = np.abs(shares[0] - shares[1])
    if gaps.sum() / 2 > _NOTABLE_SHIFT and stats.chi2_contingency(counts).pvalue < _BY_CHANCE:
        worst = gaps.argmax()
        yield (
            f"The two sets differ in class mix: class {classes[worst]} is {shares[0, worst]:.0%} "
            f"of the members, and {shares[1, worst]:.0%} of the non-members. An attack can exploit "
            "that without any leak. Draw both sets from the same data."
        )


def about_copies(rows: int, distinct: int) -> Iterator[str]:
    if rows - distinct > _NOTABLE_SHIFT * rows:
        yield (
            f"{rows - distinct:,} of the {rows:,} rows are copies of others in their set. Copies "
            "get one score, and count once in the figures."
        )


def about_references(references: References, is_correct: Array, is_member: Array) -> Iterator[str]:
    """References that behave unlike the target make a weak attack."""
    for rows, of_target, of_references in (
        ("new rows", ~is_member, ~references.trained_on),
        ("their training rows", is_member, references.trained_on),
    ):
        target, theirs = is_correct[of_target].mean(), references.is_correct[of_references].mean()
        mean = (target + theirs) / 2
        noise = math.sqrt(mean * (1 - mean) / of_target.sum())
        if abs(target - theirs) > max(_NOTABLE_ACCURACY_GAP, 3 * noise):
            yield (
                f"The references are much {'less' if theirs < target else 'more'} accurate than "
                f"the target on {rows}: {theirs:.1%} against {target:.1%}. The audit then "
                "understates the risk. Train them as the target was trained, and pass all of its "
                "training rows as members."
            )
            return
