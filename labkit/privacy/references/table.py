"""The scores of reference models, and the file that keeps them."""

import dataclasses
import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from labkit.formats.atomic import replacing
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

FORMAT = 2
_KIND = "labkit reference scores"
_ARRAYS = {
    "digests": "<u8",
    "log_odds": "<f4",
    "averaged": "<f4",
    "is_correct": "?",
    "trained_on": "?",
}
_SIGNS_OF_DAMAGE = (
    *(zipfile.BadZipFile, EOFError, OSError, RuntimeError),  # All from zipfile.
    *(KeyError, TypeError, ValueError, MemoryError),
)


@dataclasses.dataclass(frozen=True, eq=False)
class References:
    """What models that trained on random halves of the rows say about each row.

    Take them from a report's `references`, or from `load`, and pass them to another `audit` of the
    same rows. Those may come in another order, and be divided otherwise into the two sets.

    Attributes:
        digests: 64 bits for each row, by which it is known again.
        log_odds: Of the label, as an array of (references, rows). A regression has its errors here.
        averaged: The same, averaged over each reference's last epochs where those were seen.
        is_correct: Whether the reference predicts the row's label, in the same shape.
        trained_on: Whether it trained on the row. References 0 and 1 trained on complementary
            halves, as did 2 and 3, and so on.
        planned: How many were asked for. `len` tells how many are finished.
        recipe: How they were trained, as far as that is known.
        task: What they predict, as `audit` names it.
    """

    digests: Array
    log_odds: Array
    averaged: Array
    is_correct: Array
    trained_on: Array
    planned: int
    recipe: dict[str, Any]
    task: str

    def __len__(self) -> int:
        return len(self.log_odds)

    def __repr__(self) -> str:
        return f"References({len(self)} of {self.planned}, on {len(self.digests):,} rows)"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an `.npz` file, atomically. It holds no inputs, only a digest of each row."""
        header = {"kind": _KIND, "format": FORMAT, "planned": self.planned, "recipe": self.recipe}
        header["task"] = self.task
        # In the order of their digests, so that the file does not show which are the members.
        ordered = self._of_rows(np.argsort(self.digests, kind="stable"))
        arrays = {name: getattr(ordered, name).astype(dtype) for name, dtype in _ARRAYS.items()}
        with replacing(checks.path("References.save", "path", path)) as file:
            np.savez(file, header=np.array(json.dumps(header)), **arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "References":
        """Read a file that `save`, or an audit's `save_to`, wrote."""
        file = checks.path("References.load", "path", path)
        header, arrays = _read(file)
        if header["format"] > FORMAT:
            raise ValueError(
                f"{file} is in format {header['format']}, but this labkit reads up to {FORMAT}. "
                "Upgrade labkit."
            )
        return cls(
            **arrays, planned=header["planned"], recipe=header["recipe"], task=header["task"]
        )

    @classmethod
    def _none_yet(cls, digests: Array, planned: int, task: str) -> "References":
        tables = {name: np.empty((0, len(digests)), dtype) for name, dtype in _ARRAYS.items()}
        return cls(**tables | {"digests": digests}, planned=planned, recipe={}, task=task)

    def _with(self, **rows: Array) -> "References":
        tables: dict[str, Any] = {
            name: np.vstack([getattr(self, name), row], dtype=_ARRAYS[name])
            for name, row in rows.items()
        }
        return dataclasses.replace(self, **tables)

    def _first(self, count: int) -> "References":
        tables = {name: getattr(self, name)[:count] for name in _ARRAYS if name != "digests"}
        return dataclasses.replace(self, **tables)

    def _in_order_of(self, digests: Array, origin: str) -> "References":
        mine, theirs = np.argsort(self.digests, kind="stable"), np.argsort(digests, kind="stable")
        if not np.array_equal(self.digests[mine], digests[theirs]):
            raise ValueError(
                f"audit: the references in {origin} are for other rows. They cover "
                f"{len(mine):,} rows, and {np.isin(digests, self.digests).sum():,} of these "
                f"{len(theirs):,} are among them. Inputs, transforms and labels must be the same."
            )
        return self._of_rows(mine[np.argsort(theirs)])

    def _of_rows(self, positions: Array) -> "References":
        return dataclasses.replace(
            self, **{name: getattr(self, name)[..., positions] for name in _ARRAYS}
        )


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header = json.loads(_array(archive, "header").item())
                if header["kind"] != _KIND:
                    raise ValueError("it is of another kind")
                if header["format"] > FORMAT:
                    return header, {}
                stored = {name: name for name in _ARRAYS}
                if header["format"] == 1:
                    header["task"], stored["averaged"] = "classes", "log_odds"
                arrays = {name: _array(archive, member) for name, member in stored.items()}
            _check(header, arrays)
        except _SIGNS_OF_DAMAGE as error:
            raise ValueError(f"{path} is damaged, or holds no reference scores: {error}") from error
    return header, arrays


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    """Read a member to its end, so that its checksum is compared."""
    member = archive.getinfo(f"{name}.npy")
    if member.compress_type != zipfile.ZIP_STORED:  # A small file could then fill the memory.
        raise ValueError("it is compressed")
    return np.load(io.BytesIO(archive.read(member)), allow_pickle=False)


def _check(header: dict[str, Any], arrays: dict[str, Array]) -> None:
    digests, *tables = arrays.values()
    trained_on = arrays["trained_on"]
    if not (
        all(arrays[name].dtype == dtype for name, dtype in _ARRAYS.items())
        and digests.ndim == 1
        and all(table.shape == (len(trained_on), len(digests)) for table in tables)
        and all(np.isfinite(table).all() for table in tables)
        and isinstance(header["task"], str)
        and (trained_on[:-1:2] != trained_on[1::2]).all()
        and isinstance(header["recipe"], dict)
        and checks.is_int(header["planned"])
    ):
        raise ValueError("its parts do not fit together")
