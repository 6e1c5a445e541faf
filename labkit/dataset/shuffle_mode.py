"""The ways in which a source made of files can be shuffled."""

import enum

from labkit.runtime import checks


class Shuffle(enum.StrEnum):
    """What a source made of files shuffles on each pass. True is `GLOBAL`, and False is `FALSE`.

    `GLOBAL` mixes all rows, `FILES` only the order of the files, and `INFILE` only the rows within
    each file. `ADAPTIVE` and `PARTIAL`, which trade mixing for memory in MindSpore, mix all rows.
    """

    FALSE = "false"
    ADAPTIVE = "adaptive"
    GLOBAL = "global"
    PARTIAL = "partial"
    FILES = "files"
    INFILE = "infile"


def as_shuffle(owner: str, value: object) -> Shuffle:
    """Return `FALSE`, `GLOBAL`, `FILES` or `INFILE`."""
    if isinstance(value, Shuffle):
        return Shuffle.GLOBAL if value in (Shuffle.ADAPTIVE, Shuffle.PARTIAL) else value
    return Shuffle.GLOBAL if checks.boolean(owner, "shuffle", value) else Shuffle.FALSE
