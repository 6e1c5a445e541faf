"""Keeping a sweep's workers busy until its trials have ended, or the user stops it."""

import contextlib
import dataclasses
import warnings
from concurrent import futures
from typing import Any

from labkit.sweeps.display import Display
from labkit.sweeps.result import Sweep
from labkit.sweeps.trial import Outcome
from labkit.workers.pool import Pool, SetUpError

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 2.0  # For the trials to close their runs, when all are to stop.


def drive(result: Sweep, workers: int | None, executor: Any, progress: bool) -> None:
    search, stop_all = result._search, result._job.journal.request_to_stop()
    running: dict[futures.Future[Any], int] = {}
    with contextlib.ExitStack() as stack:
        display = Display(result, progress)
        job = dataclasses.replace(result._job, on_update=display.update if workers == 0 else None)
        pool = Pool("sweep", job, workers, executor, search.left)
        stack.enter_context(display)
        stack.callback(search.running.clear)
        stack.enter_context(pool)
        try:
            while not stop_all.exists():
                if len(running) < pool.size and (trial := search.next_trial()):
                    running[pool.submit(*trial)] = trial[0]
                    continue
                if not running:
                    break
                done, _ = futures.wait(running, _POLL_SECONDS, futures.FIRST_COMPLETED)
                for future in done:
                    _end(result, running.pop(future), _outcome_of(pool, future))
                display.update()
        finally:
            if running:
                stop_all.touch()
                for future in futures.wait(running, _GRACE_SECONDS).done:
                    if not future.cancelled() and future.exception() is None:
                        _end(result, running[future], pool.result_of(future))
    if (rows := search.rows()) and all(row.status == "failed" for row in rows):
        warnings.warn(
            f"Every trial of the sweep failed. {rows[0].traceback or rows[0].error}", stacklevel=3
        )


def _outcome_of(pool: Pool, future: "futures.Future[Any]") -> Outcome:
    try:
        return pool.result_of(future)
    except (SetUpError, futures.CancelledError):
        raise
    except Exception as error:  # A trial reports its own errors, so this is its process's end.
        cause = "It may have crashed, or run out of memory."
        return Outcome("failed", f"The worker died ({type(error).__name__}). {cause}", str(error))


def _end(result: Sweep, number: int, outcome: Outcome) -> None:
    result._search.end(number, outcome)
    if outcome.returned is not None and result._search.rows()[0].number == number:
        result._returned = number, outcome.returned
