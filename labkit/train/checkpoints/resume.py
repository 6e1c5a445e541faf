"""`resume=`: turning a new run into the one that a folder holds."""

from pathlib import Path
from typing import Any

from labkit.runtime import checks, meetings
from labkit.runtime.job import job
from labkit.train.checkpoints import folders
from labkit.train.checkpoints.saved_run import SavedRun, check_states
from labkit.train.checkpoints.settings import may_be_saved, note_end, note_schedulers, traits_of
from labkit.train.run import TrainingRun


def as_folder(resume: Any) -> Path | None:
    if resume is None:
        return None
    folder = checks.path("Model", "resume", resume).resolve()
    if folder.is_file():
        raise ValueError(checks.complaint("Model", "resume", "a folder, not a file", str(resume)))
    return folder


def begin(run: TrainingRun, folder: Path | None, epochs: range) -> SavedRun | None:
    """Note how a run is set up, and with a folder make it the run that is saved there, if any."""
    note_schedulers(run)
    run.as_set = run.course.note(run.hyperparameters, len(run.log))
    run.traits = traits_of(run) if may_be_saved(run) else {}
    run.course.settings = run.course.settings or run.settings()
    saved = None if folder is None else _resume_in(folder, run, epochs)
    if saved is None:
        run.log.settings = run.settings()
    run.log.latest_run, run.course.is_on_disk = run.stamp.run, folder is not None
    return saved


def end(run: TrainingRun) -> None:
    run.course.steps_undone = run.steps_undone
    note_end(run)


def _resume_in(folder: Path, run: TrainingRun, epochs: range) -> SavedRun | None:
    """Load the newest sound checkpoint into the run, and return it; or None if there is none."""
    check_states(run)
    if run.is_shared:  # The others may not see the folder.
        saved = meetings.from_first("resuming", None if job.rank else _newest_in(folder))
    else:
        saved = _newest_in(folders.own_within(folder))
    if saved is None:
        return None
    if saved.position.epoch >= epochs.stop:
        raise ValueError(
            f"resume: {saved.path} is from epoch {saved.position.epoch}, past the "
            f"{epochs.stop - 1} that were asked for. Ask for more, or resume in another folder."
        )
    if saved.position.epoch + 1 < epochs.start:
        raise ValueError(
            f"resume: {saved.path} is from epoch {saved.position.epoch}, but 'initial_epoch' "
            f"counts {epochs.start - 1} as done. Leave that out: the checkpoint knows its epoch."
        )
    saved.begin(
        run, is_finished=saved.position.is_epoch_over and saved.position.epoch == epochs[-1]
    )
    return saved


def _newest_in(folder: Path) -> SavedRun | None:
    folders.prepare(folder)
    folders.remove_leftovers(folder)
    return folders.newest_run(folder)
