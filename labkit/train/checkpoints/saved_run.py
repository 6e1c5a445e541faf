"""All that a run needs to go on exactly, beyond its parameters."""

import dataclasses
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.formats.checkpoints.contents import (
    Contents,
    DamagedCheckpointError,
    NewerFormatError,
    Value,
)
from labkit.optim.optimizer import Optimizer
from labkit.optim.rates import RateTable
from labkit.optim.torch_adapter import TorchUpdater
from labkit.runtime import checks, meetings
from labkit.runtime.job import job
from labkit.train.checkpoints import trees
from labkit.train.checkpoints.digests import digest_of_data
from labkit.train.checkpoints.parameters import assign, named_parameters
from labkit.train.checkpoints.settings import SavedSettings, summary_of, to_save
from labkit.train.data.position import (
    Position,
    Stamp,
    generator_states,
    labels_digest,
    set_generator_states,
)
from labkit.train.run import TrainingRun, parts_of

STAMP = "stamp"
OWN_STATE = "own state"  # What a rank that saves asks the others for.
_RANKS_FORMAT = 1  # Of the entry that only the checkpoints of several ranks have.
_OWNER = "resume"
_AFRESH = "To start afresh, resume in another folder."


def captured(run: TrainingRun, saved: dict[str, Value], is_automatic: bool) -> dict[str, Value]:
    """Return the private values of a checkpoint whose public ones are `saved`."""
    params, feed = run.original_args(), run.feed
    assert feed is not None
    log, generators = run.before_validation or (run.log, generator_states(feed.generators))
    # Later than the checkpoint that it goes on from, even on a machine with a slow clock.
    run.stamp = Stamp(max(time.time_ns(), run.stamp.saved_at + 1), run.stamp.run, is_automatic)
    parameters = _changing_parameters(params.train_network)
    saves_the_step = parameters.keys() <= saved.keys()
    state = {
        "position": dataclasses.asdict(run.position),
        "step": params.cur_step_num,
        "steps_per_epoch": params.batch_num,
        "history_offset": run.history_offset,
        "passes_before": run.passes_before,
        "steps_undone": run.steps_undone,
        "batch_size": run.batch_size,
        "settings": summary_of(run),
        "hyperparameters": to_save(run),
        "data_digest": _data_digest(run),
        "requires_grad": {name: each.requires_grad for name, each in parameters.items()},
        "data_seed": feed.seed,
        "labels_digest": labels_digest(params.train_dataset_element),
        "generators": generators,
        "log": log.state_dict(),
        "parameters": {
            name: parameter._stored
            for name, parameter in parameters.items()
            if not (
                isinstance(held := saved.get(name), torch.Tensor)
                and held.is_set_to(parameter._leaf)
            )
            and not (parameter.sliced and name in saved and saves_the_step)
        },
        "holders": {name: holder.state_dict() for name, holder in _holders(run)},
    }
    if run.is_shared:
        state["ranks"] = {"format": _RANKS_FORMAT, "states": meetings.ask(OWN_STATE)}
    return trees.flattened(state) | {STAMP: json.dumps(run.stamp)}


def own_state(run: TrainingRun) -> dict[str, Any]:
    """Return what differs between the ranks of a run."""
    params, feed, position = run.original_args(), run.feed, run.position
    assert feed is not None
    parameters = _changing_parameters(params.train_network)
    own = [f".{name}" for name, each in parameters.items() if each.layerwise_parallel]
    return {
        "data_seed": feed.seed,
        "data_digest": _data_digest(run),
        "labels_digest": labels_digest(params.train_dataset_element),
        "generators": (run.before_validation or (None, generator_states(feed.generators)))[1],
        "position": {
            "generators_at_pass_start": position.generators_at_pass_start,
            "had_workers_at_pass_start": position.had_workers_at_pass_start,
        },
        # An optimizer's state is named after its weight.
        "parameters": {
            name: each._stored.cpu()
            for name, each in parameters.items()
            if f".{name}".endswith(tuple(own))
        },
    }


def stamp_of(path: Path, text: Value) -> Stamp:
    try:
        saved_at, run, is_automatic = json.loads(str(text))
        return Stamp(int(saved_at), str(run), bool(is_automatic))
    except (ValueError, TypeError):
        raise DamagedCheckpointError(path, "its stamp cannot be read") from None


def check_states(run: TrainingRun) -> None:
    """Fail now, and not at the first save."""
    for name, holder in _holders(run):
        try:
            trees.flattened(holder.state_dict())
        except TypeError as error:
            error.add_note(f"Raised for the state_dict() of {name.split()[0]}.")
            raise


class SavedRun:
    """A checkpoint that `captured` went into."""

    def __init__(self, path: Path, contents: Contents) -> None:
        self.path = path
        self._state = state = trees.unflattened(contents.private)
        self._values = contents.values | state["parameters"]
        self._stamp = stamp_of(path, contents.private[STAMP])
        self.position = Position(**state["position"])
        self.step: int = state["step"]

    def begin(self, run: TrainingRun, is_finished: bool) -> None:
        """Make the run this one, or raise and change nothing."""
        self._take_own_state(job.size if run.is_shared else 1)
        state, params = self._state, run.original_args()
        assert run.feed is not None
        self._check_is_the_same_experiment(run)
        is_live = run.log.latest_run == self._stamp.run
        self._settings = SavedSettings(state, run, is_live, self._has_the_same_ranks)
        if is_finished and (changes := self._settings.account(run)):
            self._parameters_in(params.train_network)  # Another network is the better message.
            raise ValueError(
                f"{_OWNER}: the run in {self.path.parent} has finished its {self.position.epoch} "
                f"epochs with other settings ({changes}), so the new ones would train nothing. Ask "
                f"for more epochs to go on with them. {_AFRESH} To take only the weights, use "
                "load_checkpoint."
            )
        # The data's last batch can be compared only later, and may then be refused.
        weights = _changing_parameters(params.train_network).values()
        self._before = [(each, each._stored.to("cpu", copy=True)) for each in weights]
        self._log_before = run.log.snapshot().state_dict()
        self._set_parameters(params.train_network)
        run.go_on_from(state["log"], self.step)
        run.position, run.stamp = dataclasses.replace(self.position), self._stamp
        run.steps_undone = state["steps_undone"]
        run.passes_before, run.batch_size = state["passes_before"], state["batch_size"]
        run.feed.seed, run.history_offset = state["data_seed"], state["history_offset"]
        params.cur_epoch_num = self.position.epoch

    def finish(self, run: TrainingRun, last_batch: list[Any] | None) -> None:
        """Undo what the `begin` callbacks and finding the place in the data have changed."""
        assert run.feed is not None
        self._check_last_batch(run, last_batch)
        step = run.original_args().train_network
        self._set_parameters(step)
        for name, parameter in _changing_parameters(step).items():
            parameter.requires_grad = self._state["requires_grad"][name]
        for optimizer in parts_of(step, Optimizer):
            optimizer._steps_counted = int(optimizer.global_step)
        for name, holder in _holders(run):
            if name in self._state["holders"]:
                try:
                    holder.load_state_dict(self._state["holders"][name])
                except ValueError as error:
                    error.add_note(
                        f"Raised for the {name.split()[0]} in {self.path}. If the run had added "
                        "parameter groups to an optimizer, add them before resuming."
                    )
                    raise
        self._settings.apply(run)
        set_generator_states(self._state["generators"], run.feed.generators)
        self._values, self._state, self._before = {}, {}, []

    def _check_is_the_same_experiment(self, run: TrainingRun) -> None:
        state, steps = self._state, run.original_args().batch_num
        if self._has_the_same_ranks and state.get("data_digest") not in (None, _data_digest(run)):
            raise self._other_data()
        if not self.position.is_epoch_over and steps != state["steps_per_epoch"]:
            raise ValueError(
                f"{_OWNER}: {self.path} stops within an epoch of {state['steps_per_epoch']} steps, "
                f"but an epoch now has {steps}. {_AFRESH}"
            )
        # A notebook that is run again from the top repeats the training that came before this run.
        steps_before = len(state["log"]["columns"]["epoch"]) - self.step
        is_kept = run.log.latest_run == self._stamp.run or run.course.is_on_disk
        if len(run.log) not in (0, steps_before) and not is_kept:
            raise ValueError(
                f"{_OWNER}: this model has trained for {len(run.log):,} steps in another run, "
                f"which {self.path} would replace. To resume that file, build the model again. "
                f"{_AFRESH}"
            )

    def _check_last_batch(self, run: TrainingRun, batch: list[Any] | None) -> None:
        """This tells for rows that users' code makes, whose content has no digest."""
        is_comparable = (
            batch is not None
            and self._has_the_same_ranks
            and run.original_args().batch_num == self._state["steps_per_epoch"]
        )
        if is_comparable and labels_digest(batch) != self._state["labels_digest"]:
            for parameter, values in self._before:
                parameter.set_data(values)
            run.go_on_from(self._log_before, 0)
            run.passes_before, run.log.latest_run = 0.0, ""
            raise self._other_data()

    def _other_data(self) -> ValueError:
        return ValueError(
            f"{_OWNER}: the data is not that of {self.path}, so two experiments would be mixed. If "
            f"it is split or shuffled at random, call set_seed before that. {_AFRESH} To go on "
            "from these weights there, load them with load_checkpoint first."
        )

    def _take_own_state(self, size: int) -> None:
        """With another number of ranks, all go on from the state of the one that saved."""
        ranks = self._state.get("ranks", {"format": _RANKS_FORMAT, "states": []})
        if ranks["format"] > _RANKS_FORMAT:
            raise NewerFormatError(f"{self.path} was written by a newer labkit. Upgrade labkit.")
        self._has_the_same_ranks = max(len(ranks["states"]), 1) == size
        if len(states := ranks["states"]) == size:
            own = states[job.rank]
            self._values |= own.pop("parameters")
            self.position = dataclasses.replace(self.position, **own.pop("position"))
            self._state |= own
        elif any(each["parameters"] for each in states):
            raise ValueError(
                f"{_OWNER}: {self.path} holds weights of their own for {len(states)} ranks, but "
                f"there are {size} now. {_AFRESH}"
            )

    def _parameters_in(self, step: Cell) -> dict[str, Parameter]:
        own = _changing_parameters(step)
        if strange := sorted(own.keys() ^ self._state["requires_grad"].keys()):
            raise RuntimeError(
                f"{_OWNER}: {self.path} is from another network or optimizer: only one of the two "
                f"has {checks.describe(strange)}. {_AFRESH}"
            )
        return own

    def _set_parameters(self, step: Cell) -> None:
        own = self._parameters_in(step)
        try:
            assign(_OWNER, [(each, self._values[name], name) for name, each in own.items()], True)
        except RuntimeError as error:
            error.add_note(f"The checkpoint is {self.path}. {_AFRESH}")
            raise


def _data_digest(run: TrainingRun) -> int | None:
    assert run.feed is not None
    if run.data_digest is None:
        run.data_digest = digest_of_data(run.feed.data)
    return run.data_digest


def _changing_parameters(step: Cell) -> dict[str, Parameter]:
    """Leave out lists of rates: they are settings, and a longer run needs a longer one."""
    tables = {id(table.learning_rate) for table in parts_of(step, RateTable)}
    named = named_parameters(_OWNER, "network", step)
    return {name: each for name, each in named.items() if id(each) not in tables}


def _holders(run: TrainingRun) -> Iterator[tuple[str, Any]]:
    """Yield what has a `state_dict`, under a name that holds when other callbacks come or go."""
    params = run.original_args()
    optimizers = [each.optimizer for each in parts_of(params.train_network, TorchUpdater)]
    seen: list[str] = []
    for holder in (*optimizers, run.manager, *params.list_callback):
        if hasattr(holder, "state_dict") and hasattr(holder, "load_state_dict"):
            seen.append(kind := type(holder).__name__)
            yield f"{kind} {seen.count(kind)}", holder
