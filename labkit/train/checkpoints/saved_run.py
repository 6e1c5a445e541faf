"""A run as a checkpoint holds it, beside the weights that anyone can load."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from labkit.formats.checkpoints.contents import (
    Contents,
    DamagedCheckpointError,
    NewerFormatError,
    Value,
)
from labkit.train.checkpoints import trees

STAMP = "stamp"
RANKS_FORMAT = 1  # Of the entry that only the checkpoints of several ranks have.
AFRESH = "To start afresh, resume in another folder."


class Stamp(NamedTuple):
    """Tells checkpoints apart."""

    saved_at: int
    run: str  # Kept when the run is resumed.
    is_automatic: bool = False  # Saved by `resume=` itself, which may remove it again.


def stamp_of(path: Path, text: Value) -> Stamp:
    try:
        saved_at, run, is_automatic = json.loads(str(text))
        return Stamp(int(saved_at), str(run), bool(is_automatic))
    except (ValueError, TypeError):
        raise DamagedCheckpointError(path, "its stamp cannot be read") from None


class SavedRun:
    """`state` is a snapshot of a run's `TrainState`, with what tells whether it fits another."""

    def __init__(self, path: Path, contents: Contents) -> None:
        self.path, self.stamp = path, stamp_of(path, contents.private[STAMP])
        self.state: dict[str, Any] = trees.unflattened(contents.private)
        self.state["parameters"] = contents.values | self.state["parameters"]
        self.has_the_same_ranks = True

    def take_own_state(self, rank: int, size: int) -> None:
        """With another number of ranks, all go on from the state of the one that saved."""
        ranks = self.state.get("ranks", {"format": RANKS_FORMAT, "states": []})
        if ranks["format"] > RANKS_FORMAT:
            raise NewerFormatError(f"{self.path} was written by a newer labkit. Upgrade labkit.")
        self.has_the_same_ranks = max(len(ranks["states"]), 1) == size
        if len(states := ranks["states"]) == size:
            own = states[rank]
            self.state |= own | {n: self.state[n] | own[n] for n in ("parameters", "position")}
        elif any(each["parameters"] for each in states):
            raise ValueError(
                f"resume: {self.path} holds weights of their own for {len(states)} ranks, but "
                f"there are {size} now. {AFRESH}"
            )
