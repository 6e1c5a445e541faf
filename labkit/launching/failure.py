"""What a rank reports when it fails."""

import dataclasses
import pickle
import signal
import traceback

import cloudpickle

_INNER_MODULES = ("labkit.launching.rank", "labkit.workers.task", "labkit.cli.run", "runpy")


@dataclasses.dataclass(frozen=True)
class Failure:
    rank: int
    status: int  # As a shell gives it.
    account: str  # A traceback, or a sentence.
    error: bytes | None = None
    is_consequence: bool = False  # Of another rank's end.

    @classmethod
    def of_exit(cls, rank: int, code: int) -> "Failure":
        if code > 0:
            return cls(rank, code, f"Rank {rank} exited with status {code}.")
        hint = " The machine may have run out of memory." if code == -signal.SIGKILL else ""
        name = signal.strsignal(-code)
        return cls(rank, 128 - code, f"Rank {rank} died of signal {-code} ({name}).{hint}")

    @classmethod
    def of_error(cls, rank: int, error: BaseException, is_consequence: bool) -> "Failure":
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in _INNER_MODULES:
            frames = frames.tb_next
        text = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
        try:
            pickled = cloudpickle.dumps(error)
        except Exception:
            pickled = None
        status = 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
        return cls(rank, status, f"Rank {rank} failed:\n{text}", pickled, is_consequence)

    def as_error(self) -> BaseException:
        """Return the rank's own exception if it can be made again here."""
        try:
            error = pickle.loads(self.error or b"")
        except Exception:
            return RuntimeError(self.account)
        error.add_note(self.account)
        return error
