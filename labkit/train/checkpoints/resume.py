"""`resume=`: turning a new run into the one that a folder holds."""

import time
from pathlib import Path
from typing import Any

from labkit.runtime import barrier, checks
from labkit.runtime.job import job
from labkit.train.checkpoints import folders
from labkit.train.checkpoints.digests import digest_of_labels
from labkit.train.checkpoints.saved_run import AFRESH, SavedRun
from labkit.train.checkpoints.settings import SavedSettings
from labkit.train.context import TrainContext
from labkit.train.settings.hyperparameters import is_rate
from labkit.train.state import check_names

# What `begin` callbacks may change again. The generators come last of all.
_LATE_PARTS = ("requires_grad", "holders")


def as_folder(resume: Any) -> Path | None:
    if resume is None:
        return None
    folder = checks.path("Model", "resume", resume).resolve()
    if folder.is_file():
        raise ValueError(checks.complaint("Model", "resume", "a folder, not a file", str(resume)))
    return folder


def resume_in(folder: Path, context: TrainContext, epochs: range) -> "Resumption | None":
    """Load the newest sound checkpoint into the run; or return None if there is none."""
    context.checkpointer.check_can_be_saved()
    if context.checkpointer.is_shared:  # The others may not see the folder.
        saved = barrier.from_first("resuming", None if job.rank else _newest_in(folder))
    else:
        saved = _newest_in(folders.own_within(folder))
    return None if saved is None else Resumption(saved, context, epochs)


class Resumption:
    """Makes a run the saved one in two stages, or raises and changes nothing."""

    def __init__(self, saved: SavedRun, context: TrainContext, epochs: range) -> None:
        self._saved, self._context, state = saved, context, saved.state
        saved.take_own_state(job.rank, job.size if context.checkpointer.is_shared else 1)
        is_live = context.course.saved_as == saved.stamp.run
        self._settings = SavedSettings(state, context.settings, is_live, saved.has_the_same_ranks)
        self._check_epochs(epochs)
        self._check_is_the_same_experiment(is_live)
        early = [name for name in context.state.names if name not in (*_LATE_PARTS, "generators")]
        # The data's last batch can be compared only later, and may then be refused.
        self._before = context.state.capture(*early)
        try:
            check_names(context.step.cell, state["requires_grad"].keys())
            self._check_has_something_to_train(epochs)
            context.state.restore(state, *early)
        except RuntimeError as error:
            error.add_note(f"The checkpoint is {saved.path}. {AFRESH}")
            raise
        context.checkpointer.stamp = saved.stamp
        context.checkpointer.latest_resumable = state["step"], time.monotonic()

    def finish(self, last_batch: list[Any] | None) -> None:
        """Call this once callbacks have begun, and the place in the data has been found."""
        saved, context = self._saved, self._context
        is_comparable = (
            last_batch is not None
            and not context.epochs.feed.is_secret
            and saved.has_the_same_ranks
            and context.original_args().batch_num == saved.state["steps_per_epoch"]
        )
        # This tells for rows that users' code makes, whose content has no digest.
        if is_comparable and digest_of_labels(last_batch) != saved.state["labels_digest"]:
            context.state.restore(self._before)
            context.course.saved_as = ""
            raise self._other_data()
        context.state.restore(saved.state, "parameters", *_LATE_PARTS)
        if changed := self._settings.apply():
            context.writer.write(changed)
        if not (changed and any(is_rate(each["setting"]) for each in changed.changes)):
            # A rate that the user has set since is meant as it stands.
            context.writer.controls.multiplier = saved.state.get("multiplier", 1.0)
            context.step.scale_rate(context.writer.controls.multiplier)
        context.course.latest = context.settings.parts.read()
        context.state.restore(saved.state, "generators")
        saved.state, self._before = {}, {}

    def _check_epochs(self, epochs: range) -> None:
        path, epoch = self._saved.path, self._saved.state["position"]["epoch"]
        if epoch >= epochs.stop:
            raise ValueError(
                f"resume: {path} is from epoch {epoch}, past the {epochs.stop - 1} that were asked "
                "for. Ask for more, or resume in another folder."
            )
        if epoch + 1 < epochs.start:
            raise ValueError(
                f"resume: {path} is from epoch {epoch}, but 'initial_epoch' counts "
                f"{epochs.start - 1} as done. Leave that out: the checkpoint knows its epoch."
            )

    def _check_is_the_same_experiment(self, is_live: bool) -> None:
        saved, context, state = self._saved, self._context, self._saved.state
        if ("privacy" in state) != (context.step.private is not None):
            then, now = ("with", "without") if "privacy" in state else ("without", "with")
            raise ValueError(
                f"resume: {saved.path} was trained {then} 'privacy', and this Model is {now}, so "
                f"no ε would hold for the whole run. {AFRESH}"
            )
        digest, steps = state.get("data_digest"), context.original_args().batch_num
        if saved.has_the_same_ranks and digest not in (None, context.checkpointer.data_digest):
            raise self._other_data()
        if not state["position"]["is_epoch_over"] and steps != state["steps_per_epoch"]:
            raise ValueError(
                f"resume: {saved.path} stops within an epoch of {state['steps_per_epoch']} steps, "
                f"but an epoch now has {steps}. {AFRESH}"
            )
        # A notebook that is run again from the top repeats the training that came before this run.
        steps_before = len(state["log"]["columns"]["epoch"]) - state["step"]
        trained = context.writer.steps
        if trained not in (0, steps_before) and not (is_live or context.course.is_on_disk):
            raise ValueError(
                f"resume: this model has trained for {trained:,} steps in another run, "
                f"which {saved.path} would replace. To resume that file, build the model again. "
                f"{AFRESH}"
            )

    def _check_has_something_to_train(self, epochs: range) -> None:
        position = self._saved.state["position"]
        is_finished = position["is_epoch_over"] and position["epoch"] == epochs[-1]
        if is_finished and (changes := self._settings.account()):
            raise ValueError(
                f"resume: the run in {self._saved.path.parent} has finished its {epochs[-1]} "
                f"epochs with other settings ({changes}), so the new ones would train nothing. Ask "
                f"for more epochs to go on with them. {AFRESH} To take only the weights, use "
                "load_checkpoint."
            )

    def _other_data(self) -> ValueError:
        return ValueError(
            f"resume: the data is not that of {self._saved.path}, so two experiments would be "
            f"mixed. If it is split or shuffled at random, call set_seed before that. {AFRESH} To "
            "go on from these weights there, load them with load_checkpoint first."
        )


def _newest_in(folder: Path) -> SavedRun | None:
    folders.prepare(folder)
    folders.remove_leftovers(folder)
    return folders.newest_run(folder)
