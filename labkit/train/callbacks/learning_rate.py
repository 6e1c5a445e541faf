"""Setting the learning rate from a callback."""

from collections.abc import Callable

from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor
from labkit.optim.rates import as_written
from labkit.runtime import checks
from labkit.train.callbacks.base import Callback, RunContext
from labkit.train.run import TrainingRun


class LearningRateScheduler(Callback):
    """After each step, set the rate to `learning_rate_function(rate, cur_step_num)`.

    The optimizer must have one constant rate. This reads the rate back from the device on each
    step, which a schedule given to the optimizer does not.
    """

    def __init__(self, learning_rate_function: Callable[[float, int], float | Tensor]) -> None:
        self.learning_rate_function = checks.function(
            "LearningRateScheduler", "learning_rate_function", learning_rate_function
        )

    def on_train_begin(self, run_context: RunContext) -> None:
        assert isinstance(run_context, TrainingRun)
        rate = getattr(next(iter(run_context.optimizers), None), "learning_rate", None)
        if not isinstance(rate, Parameter):
            raise ValueError(
                "LearningRateScheduler needs a labkit optimizer with one constant learning rate, "
                "not a schedule or a rate for each group."
            )
        self._rate = rate

    def on_train_step_end(self, run_context: RunContext) -> None:
        rate = as_written(self._rate)
        new = self.learning_rate_function(rate, run_context.original_args().cur_step_num)
        if isinstance(new, Tensor):
            new = new.item()
        self._rate.set_data(checks.number("LearningRateScheduler", "the new rate", new, minimum=0))
