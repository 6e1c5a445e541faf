"""A run that all ranks take together: they stop, steer and save as one."""

import math
from typing import Any

import torch

from labkit.core import replicas
from labkit.core.modes import running_statistics
from labkit.kernels import collectives
from labkit.runs.history import loss_of
from labkit.runtime import meetings
from labkit.runtime.job import job
from labkit.runtime.pitfalls import refuse
from labkit.runtime.settings import compute_device
from labkit.train.callbacks.base import Callback, RunContext
from labkit.train.checkpoints.saved_run import OWN_STATE, own_state
from labkit.train.distributed import checkpoints
from labkit.train.run import TrainingRun


class SharedRun(TrainingRun):
    is_shared = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        params = self.original_args()
        self._step = params.train_network
        self._sharing = getattr(self._step, "_sharing", None)
        self._wanted_multiplier = math.nan  # Until all ranks have heard of it.
        self._is_open = self._was_interrupted_elsewhere = False
        self._weights = [each for one in self.optimizers for each in one.parameters]
        if self._sharing is not None:
            self._sharing.start()
        else:
            replicas.start_alike(self._step.get_parameters(), self._weights)
        self._have_been_alike = replicas.are_alike("starting a run", self._weights)
        checkpoints.share_out(params)
        params.list_callback.append(_Attendant(self))

    def is_stopping(self) -> bool:
        wishes = self.get_stop_requested(), self.is_interrupted, self._wanted_multiplier
        stops, interrupts, multipliers = zip(*meetings.meet("between steps", *wishes), strict=True)
        if any(stops):
            self.request_stop()
        self._was_interrupted_elsewhere = any(interrupts)
        if wanted := [each for each in multipliers if not math.isnan(each)]:
            super().set_multiplier(wanted[0])
            self._wanted_multiplier = math.nan
        return any(stops)

    def set_multiplier(self, multiplier: float) -> None:
        if self._is_open:
            self._wanted_multiplier = multiplier
        else:
            super().set_multiplier(multiplier)

    def record_step(self, epoch: int, outputs: Any, rate: Any = None) -> None:
        """Callbacks that act on the loss must see the same one on all ranks."""
        if self._sharing is None or not self._sharing.has_joined_loss:
            own = torch.as_tensor(loss_of(outputs), dtype=torch.float32, device=compute_device())
            meetings.meet("ending a step")
            outputs = collectives.sums([own], job.world)[0] / job.size
        super().record_step(epoch, outputs, rate)
        self.original_args()._joined_loss = self.latest_loss

    def after_last_step(self) -> None:
        """Each rank's BatchNorm has seen other rows. Rank 0's statistics are the saved ones."""
        are_alike = replicas.are_alike("ending an epoch", self._weights)
        if statistics := running_statistics(self._step):
            replicas.take_from_first_rank(statistics)
        if self._have_been_alike and not are_alike:
            refuse(
                "The ranks' weights have drifted apart. A step of your own must pass its gradients "
                "through a DistributedGradReducer, and a callback that changes the weights or the "
                "rate must do so on all ranks."
            )
        self._have_been_alike = are_alike


class _Attendant(Callback):
    """The last callback. It waits for the ranks that are saving, and answers their questions."""

    def __init__(self, run: SharedRun) -> None:
        self._run = run

    def __enter__(self) -> "_Attendant":
        self._run._is_open = True
        meetings.services[OWN_STATE] = lambda _: own_state(self._run)
        return self

    def __exit__(self, *exception: object) -> None:
        self._run._is_open = False
        del meetings.services[OWN_STATE]

    def _before_stopping(self, run_context: RunContext) -> None:
        meetings.meet("stopping")

    def _before_ending(self, run_context: RunContext) -> None:
        meetings.meet("ending a run")

    def on_train_end(self, run_context: RunContext) -> None:
        run = self._run
        checkpoints.tell_of_latest_files(run.original_args())
        if run._was_interrupted_elsewhere and not run.is_interrupted:
            raise KeyboardInterrupt
