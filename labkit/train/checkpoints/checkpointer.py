"""Turning a run's state into the private part of a checkpoint."""

import functools
import json
import time
import weakref
from typing import TYPE_CHECKING, Any

import torch

from labkit.core.state import Snapshot, uncopied
from labkit.formats.checkpoints.contents import Value
from labkit.runtime import barrier, parallel
from labkit.train.checkpoints import trees
from labkit.train.checkpoints.digests import digest_of_data, digest_of_labels
from labkit.train.checkpoints.saved_run import RANKS_FORMAT, STAMP, Stamp
from labkit.train.state import changing_parameters

if TYPE_CHECKING:
    from labkit.train.context import TrainContext

OWN_STATE = "own state"  # What a rank that saves asks the others for.
_OWN_POSITION = ("generators_at_pass_start", "had_workers_at_pass_start")


class Checkpointer:
    def __init__(self, context: "TrainContext") -> None:
        self._context: TrainContext = weakref.proxy(context)  # A cycle would keep the data alive.
        self.is_shared = parallel.is_shared("Model")  # Among ranks.
        self.stamp = Stamp(0, context.writer.run.id)  # Of the latest checkpoint.
        self.latest_resumable = 0, time.monotonic()  # The step and the time of that save.
        # A run that stops early is saved as it was before the epoch's validation.
        self.before_validation: Snapshot = {}

    @functools.cached_property
    def data_digest(self) -> int | None:
        return digest_of_data(self._context.epochs.feed.data)

    def private_values(self, public: dict[str, Value], is_automatic: bool) -> dict[str, Value]:
        """Return what a checkpoint needs beside its `public` values."""
        context, params = self._context, self._context.original_args()
        # Later than the checkpoint that it goes on from, even on a machine with a slow clock.
        saved_at = max(time.time_ns(), self.stamp.saved_at + 1)
        self.stamp = Stamp(saved_at, self.stamp.run, is_automatic)
        state = context.state.capture(copier=uncopied) | self.before_validation
        state |= self._digests() | context.settings.to_save()
        state["steps_per_epoch"] = params.batch_num
        state["multiplier"] = context.writer.controls.multiplier
        parameters = changing_parameters(params.train_network)
        saves_the_step = parameters.keys() <= public.keys()
        for name, parameter in parameters.items():
            held = public.get(name)
            is_the_same = isinstance(held, torch.Tensor) and held.is_set_to(parameter._leaf)
            if is_the_same or (parameter.sliced and name in public and saves_the_step):
                del state["parameters"][name]
        if self.is_shared:
            state["ranks"] = {"format": RANKS_FORMAT, "states": barrier.ask(OWN_STATE)}
        return trees.flattened(state) | {STAMP: json.dumps(self.stamp)}

    def own_state(self) -> dict[str, Any]:
        """Return what differs between the ranks of a run."""
        state = self._context.state.capture("data_seed", "generators", "position")
        state["generators"] = self.before_validation.get("generators", state["generators"])
        state["position"] = {name: state["position"][name] for name in _OWN_POSITION}
        parameters = changing_parameters(self._context.step.cell)
        own = tuple(f".{name}" for name, each in parameters.items() if each.layerwise_parallel)
        state["parameters"] = {  # An optimizer's state is named after its weight.
            name: each._stored.cpu()
            for name, each in parameters.items()
            if f".{name}".endswith(own)
        }
        return state | self._digests()

    def check_can_be_saved(self) -> None:
        """Fail now, and not at the first save."""
        for name, state in self._context.state.capture("holders", copier=uncopied)[
            "holders"
        ].items():
            try:
                trees.flattened(state)
            except TypeError as error:
                error.add_note(f"Raised for the state_dict() of {name.split()[0]}.")
                raise

    def _digests(self) -> dict[str, int | None]:
        batch = self._context.original_args().train_dataset_element
        if self._context.epochs.feed.is_secret:  # A digest would confirm a guess at the rows.
            return {"data_digest": None, "labels_digest": None}
        return {"data_digest": self.data_digest, "labels_digest": digest_of_labels(batch)}
