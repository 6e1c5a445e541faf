"""What the loop does so that all ranks stop, steer and save as one."""

import math

import torch

from labkit.core import replicas
from labkit.core.modes import running_statistics
from labkit.kernels import collectives
from labkit.runtime import barrier
from labkit.runtime.devices import placed
from labkit.runtime.job import job
from labkit.runtime.pitfalls import refuse
from labkit.runtime.settings import compute_device
from labkit.train.callbacks.base import Callback, RunContext
from labkit.train.checkpoints.checkpointer import OWN_STATE
from labkit.train.context import TrainContext
from labkit.train.distributed import checkpoints
from labkit.train.distributed.reducer import ReduceAmongRanks
from labkit.train.step.train_step import StepResult


class OneProcess:
    """What the loop asks of the ranks, where there are no others."""

    def __init__(self, context: TrainContext) -> None:
        self._context = context

    def is_stopping(self) -> bool:
        return self._context.get_stop_requested()

    def scale_rate(self, multiplier: float) -> None:
        self._context.step.scale_rate(multiplier)

    def joined(self, result: StepResult) -> StepResult:
        return result

    def after_last_step(self) -> None:
        """Of an epoch, and before its validation."""


class Ranks(OneProcess, Callback):
    """It is also the last callback, to wait for the ranks that are saving, and to answer them."""

    def __init__(self, context: TrainContext) -> None:
        super().__init__(context)
        step, params = context.step, context.original_args()
        reduce = vars(step.cell).get("_reduce")
        self._reduce = reduce if isinstance(reduce, ReduceAmongRanks) else None
        self._wanted_multiplier = math.nan  # Until all ranks have heard of it.
        self._was_interrupted_elsewhere = False
        self._weights = [each for one in step.optimizers for each in one.parameters]
        if self._reduce is not None:
            self._reduce.start()
        else:
            replicas.start_alike(step.cell.get_parameters(), self._weights)
        self._have_been_alike = replicas.are_alike("starting a run", self._weights)
        checkpoints.share_out(params)
        params.list_callback.append(self)

    def is_stopping(self) -> bool:
        """All ranks get the same answer."""
        context = self._context
        wishes = super().is_stopping(), context.writer.is_interrupted, self._wanted_multiplier
        stops, interrupts, multipliers = zip(*barrier.meet("between steps", *wishes), strict=True)
        if any(stops):
            context.request_stop()
        self._was_interrupted_elsewhere = any(interrupts)
        if wanted := [each for each in multipliers if not math.isnan(each)]:
            super().scale_rate(wanted[0])
            self._wanted_multiplier = math.nan
        return any(stops)

    def scale_rate(self, multiplier: float) -> None:
        self._wanted_multiplier = multiplier

    def joined(self, result: StepResult) -> StepResult:
        """Callbacks that act on the loss must see the same one on all ranks."""
        if self._reduce is None or not self._reduce.has_joined_loss:
            own = placed(result.loss, compute_device(), torch.float32)
            barrier.meet("ending a step")
            result = result._replace(loss=collectives.sums([own], job.world)[0] / job.size)
        self._context.original_args()._joined_loss = result.loss
        return result

    def after_last_step(self) -> None:
        """Each rank's BatchNorm has seen other rows. Rank 0's statistics are the saved ones."""
        are_alike = replicas.are_alike("ending an epoch", self._weights)
        if statistics := running_statistics(self._context.step.cell):
            replicas.take_from_first_rank(statistics)
        if self._have_been_alike and not are_alike:
            refuse(
                "The ranks' weights have drifted apart. A step of your own must pass its gradients "
                "through a DistributedGradReducer, and a callback that changes the weights or the "
                "rate must do so on all ranks."
            )
        self._have_been_alike = are_alike

    def __enter__(self) -> "Ranks":
        barrier.services[OWN_STATE] = lambda _: self._context.checkpointer.own_state()
        return self

    def __exit__(self, *exception: object) -> None:
        del barrier.services[OWN_STATE]

    def _before_stopping(self, run_context: RunContext) -> None:
        barrier.meet("stopping")

    def _before_ending(self, run_context: RunContext) -> None:
        barrier.meet("ending a run")

    def on_train_end(self, run_context: RunContext) -> None:
        checkpoints.tell_of_latest_files(run_context.original_args())
        if self._was_interrupted_elsewhere and not self._context.writer.is_interrupted:
            raise KeyboardInterrupt
