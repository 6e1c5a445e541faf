"""A sweep's folder: Optuna's journal of the trials, the best weights, and requests to stop."""

import contextlib
import dataclasses
import functools
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

FORMAT = 1  # Of the folder, and of the trials' `user_attrs`.
_STUDY = "labkit"


@dataclasses.dataclass(frozen=True)
class Journal:
    """It can be sent to a worker, which opens the same study."""

    folder: Path
    mode: str  # "min" or "max".
    pruner: Any = dataclasses.field(compare=False)
    # It tells this call from earlier ones, whose file may have been removed since.
    call: str = dataclasses.field(default_factory=secrets.token_hex)

    @property
    def file(self) -> Path:
        return self.folder / "journal.log"

    def open(self) -> tuple[optuna.Study, JournalStorage]:
        # Unlike Optuna's own lock, the system frees this one when its holder is killed.
        lock: Any = _Lock(self.folder / "journal.lock")
        storage = JournalStorage(JournalFileBackend(str(self.file), lock))
        options = {"study_name": _STUDY, "storage": storage, "pruner": self.pruner}
        if storage.get_all_studies():
            return optuna.load_study(**options), storage
        with quietly():
            direction: Any = "minimize" if self.mode == "min" else "maximize"
            return optuna.create_study(direction=direction, **options), storage

    def trial(self, number: int) -> optuna.Trial:
        study, storage = _opened(self)
        study_id = storage.get_study_id_from_name(_STUDY)
        return optuna.Trial(
            study, storage.get_trial_id_from_study_id_trial_number(study_id, number)
        )

    def weights_of(self, number: int) -> Path:
        return self.folder / f"trial-{number}.ckpt"

    def request_to_stop(self, number: int | None = None) -> Path:
        """While this file exists, the trial is to stop; without a number, all are."""
        return self.folder / f"stop-{'all' if number is None else number}"


@functools.lru_cache(maxsize=1)
def _opened(journal: Journal) -> tuple[optuna.Study, JournalStorage]:
    """Opening reads the whole file, so a process does that once, and not for each trial."""
    return journal.open()


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Optuna announces each new study."""
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)


class _Lock:
    def __init__(self, path: Path) -> None:
        self._lock = filelock.FileLock(path)

    def acquire(self) -> None:
        self._lock.acquire(poll_interval=0.002)

    def release(self) -> None:
        self._lock.release()
