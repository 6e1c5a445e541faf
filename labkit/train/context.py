"""What the callbacks of a training run are given."""

from labkit.core.state import TrainState
from labkit.runs.run import Run
from labkit.runs.writer import RunWriter
from labkit.train.callbacks.base import CallbackParams, RunContext
from labkit.train.checkpoints.checkpointer import Checkpointer
from labkit.train.checkpoints.settings import RunSettings
from labkit.train.course import Course
from labkit.train.data.batch import Batch
from labkit.train.data.epochs import Epochs
from labkit.train.guard import Guard
from labkit.train.state import state_of_a_run
from labkit.train.step.scale_managers import LossScaleManager
from labkit.train.step.train_step import Step


class TrainContext(RunContext):
    """MindSpore's view of a run. Beside that, labkit's own callbacks find the loop's parts here."""

    batch: Batch  # Of the step in hand.

    def __init__(
        self,
        params: CallbackParams,
        writer: RunWriter,
        step: Step,
        epochs: Epochs,
        guard: Guard,
        course: Course,
        settings: RunSettings,
        manager: LossScaleManager | None,
    ) -> None:
        super().__init__(params)
        self.writer, self.step, self.epochs, self.guard = writer, step, epochs, guard
        self.course, self.settings = course, settings
        self.state: TrainState = state_of_a_run(params, writer, step, epochs, course, manager)
        self.checkpointer = Checkpointer(self)

    @property
    def run(self) -> Run:
        """The run in hand, whose `log` takes figures of a callback's own."""
        return self.writer._run  # Not `writer.run`, which would wait for the device.

    def request_stop(self) -> None:
        self.writer.controls.stop = True

    def get_stop_requested(self) -> bool:
        return self.writer.controls.stop
