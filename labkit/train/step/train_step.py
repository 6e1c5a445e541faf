"""The training step: gradients, a chain of transforms, the update, and its result."""

import contextlib
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import torch

from labkit.core.bridge import as_cell
from labkit.core.cell import Cell
from labkit.core.gradients import Gradients, record_pass
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, to_torch
from labkit.ops.autodiff.gradients import GradOperation
from labkit.ops.composite import HyperMap
from labkit.optim.optimizer import Optimizer
from labkit.optim.torch_adapter import as_updater
from labkit.optim.updater import Updater, loss_scale_of, outermost
from labkit.runs.history import COLUMNS, further_rates
from labkit.runtime import checks, parallel
from labkit.runtime.allocator import retain_freed_memory
from labkit.runtime.settings import is_served
from labkit.train.data.batch import Batch, rows_in
from labkit.train.data.features import call_network
from labkit.train.step import mismatches
from labkit.train.step.accumulation import Accumulate
from labkit.train.step.levels import Level, applied
from labkit.train.step.loss_cells import as_given
from labkit.train.step.outputs import loss_alone, loss_in, loss_of, named_numbers
from labkit.train.step.privacy import PrivateTraining
from labkit.train.step.reductions import Reduction, Reductions
from labkit.train.step.transforms import (
    GradientTransform,
    Multiply,
    Reduce,
    Scale,
    StepGradients,
    unreduced,
)

T = TypeVar("T")


class StepResult(NamedTuple):
    """What a step did. The figures stay on their device."""

    output: Any
    loss: torch.Tensor | float
    rate: torch.Tensor | float
    loss_scale: torch.Tensor | float = math.nan
    overflow: torch.Tensor | bool = False


class Step:
    """A cell that trains, as a loop sees it: a `TrainOneStepCell`, or any of a program's own."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self.call: Callable[..., Any] = cell  # A replay may stand in for it.
        self.optimizers = parts_of(cell, Updater)
        self._further = outermost(self.optimizers)[1:]
        self.scaled = [each for each in parts_of(cell, TrainOneStepCell) if each._is_scaled]
        self.batches = cell.accumulate_grad_batches if isinstance(cell, TrainOneStepCell) else 1
        self.private: PrivateTraining | None = vars(cell).get("_private")

    def take(self, batch: Batch) -> StepResult:
        output = self.call(*batch.inputs)
        rate = self.optimizers[0]._last_rate if self.optimizers else math.nan
        scaling = self.scaled[0]._latest if self.scaled else ()
        return StepResult(output, loss_of(output), rate, *scaling)

    def figures_beside(self, output: Any, taken: Collection[str]) -> dict[str, Any]:
        """Return the rates of further optimizers, and the numbers that came with the loss."""
        if type(output) is Tensor and not self._further:
            return {}
        named = named_numbers(output[0] if vars(self.cell).get("return_grad") else output)
        clashing = {"step", *COLUMNS, *taken}
        figures = {f"train_{name}" if name in clashing else name: named[name] for name in named}
        return further_rates([each._last_rate for each in self._further]) | figures

    def scale_rate(self, multiplier: float) -> None:
        for optimizer in self.optimizers:
            optimizer._set_multiplier(multiplier)

    def rates_left(self, at_least: float = math.inf) -> float:
        """Return for how many more steps the lists of rates last, if that is under `at_least`."""
        own = (each for each in self.optimizers if isinstance(each, Optimizer))
        return min((each._rates_left(at_least) for each in own), default=math.inf)


class TrainOneStepCell(Cell):
    """Run a network that returns its loss, take the gradients and update the weights.

    It returns the loss from before the update, and does not call `set_train`. The backward pass
    starts from `sens` for each element of the loss, so an unreduced loss trains on its sum. Of
    several outputs only the loss is differentiated: the first, or the one that is named `loss`.

    In a parallel mode the gradients, and a loss that is one number, are those of all ranks' rows.

    A subclass may write its own `construct` from `network`, `weights`, `sens`, `grad`,
    `grad_reducer` and `optimizer`; its network then runs once for the loss and the gradients.

    Args:
        optimizer: One of labkit's, or one from `torch.optim`.
        return_grad: Return (loss, gradients by parameter name).

    >>> from labkit import nn
    >>> net = nn.Dense(1, 1, weight_init="zeros", has_bias=False)
    >>> optimizer = nn.SGD(net.trainable_params(), 0.25)
    >>> step = TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer)
    >>> [float(step(Tensor([[1.0]]), Tensor([[2.0]]))) for _ in range(3)]
    [4.0, 1.0, 0.25]
    """

    _only_passes_inputs_on, _takes_the_label = True, False
    _level: Level | None = None  # The mixed precision that `amp` has built this step with.
    accumulate_grad_batches = 1  # How many batches `Model` gives it at once.
    _weighs_batches = True  # If the loss is a mean. Paddle sums them regardless.
    _is_scaled = False
    _private: PrivateTraining | None = None
    _latest: list[Any]  # If so, the scale that the latest step used, and whether it overflowed.
    # `train/distributed` supplies it.
    _reduce_among_ranks: ClassVar[Callable[["TrainOneStepCell"], Reduce]]

    def __init__(
        self,
        network: torch.nn.Module,
        optimizer: Any,
        sens: float | None = None,
        return_grad: bool = False,
    ) -> None:
        super().__init__(auto_prefix=False)
        owner = "TrainOneStepCell"
        self.network = as_cell(network, owner, "network")
        self.optimizer = as_updater(optimizer, owner)
        self.sens = 1.0 if sens is None else checks.number(owner, "sens", sens)
        if not self.sens:
            raise ValueError(checks.complaint(owner, "sens", "other than 0", sens))
        self.return_grad = checks.boolean(owner, "return_grad", return_grad)
        vars(self)["weights"] = self.optimizer.parameters
        self._list(self.weights)
        self.grad = GradOperation(get_by_list=True, sens_param=True)
        self.grad_reducer: Callable[[tuple[Tensor, ...]], Sequence[Tensor]] = unreduced
        # What a subclass that shares its gradients among devices reads.
        self.reducer_flag = self.is_distributed = False
        self.parallel_mode = parallel.declared.get("parallel_mode")
        self.mean, self.degree = parallel.declared.get("gradients_mean"), 1
        self.hyper_map = HyperMap()
        self._has_stepped = False
        if self._is_hand_written:
            self.network.set_grad()
        if self._is_scaled:
            mismatches.check_is_unscaled(self.optimizer)
        elif not self._is_hand_written:
            mismatches.check_loss_scale(self.optimizer, self.sens)
        self._added: tuple[GradientTransform, ...] = ()
        reduce = self._reduce_among_ranks() if parallel.is_shared(owner) else Reduce()
        vars(self).update(_accumulate=Accumulate(), _reduce=reduce)  # Programs list a step's cells.
        self._chain: list[GradientTransform] = [self._accumulate, reduce]
        retain_freed_memory()

    def construct(self, *inputs: Any) -> Any:
        batch, chain = Batch.of(inputs), (*self._chain, *self._added)
        for transform in chain:
            batch = transform._prepare(self, batch)
        scale = self._scale() if batch.weight == 1 else self._scale() * batch.weight
        parts = batch.parts or [batch]
        for part in parts:
            gradients = self._differentiate(part.columns, scale)
            gradients.is_partial = part is not parts[-1] or not batch.updates
            for transform in chain:
                if not gradients.is_held:
                    transform._transform(self, gradients)
        if not gradients.is_held:
            self.optimizer._step(gradients.values, gradients.skip)
        return self._returned(gradients)

    def _differentiate(self, columns: Sequence[Any], scale: Scale) -> StepGradients:
        if self._private is not None and not scope.is_rehearsal:
            output, values = self._private.gradients(columns)
            return StepGradients(self.optimizer.parameters, values, output, columns)
        replayed = None if scope.replay is None else scope.replay(self, columns, scale)
        output, values, reduction = replayed or self._passes(columns, scale)
        weights = self.optimizer.parameters
        if not self._has_stepped:
            mismatches.check_that_it_trains(self.network, weights, values)
            self._has_stepped = True
        return StepGradients(weights, values, output, columns, reduction)

    def _passes(
        self, columns: Sequence[Any], scale: Scale
    ) -> tuple[Any, Gradients, Reduction | None]:
        """Run forward and backward. Also tell what a mean loss was divided by, if that matters."""
        is_joined = self.accumulate_grad_batches > 1 or self._reduce.is_shared
        seen = Reductions(self.network, rows_in(columns)) if is_joined else None
        with applied(self._level), contextlib.nullcontext() if seen is None else seen.watching():
            forward = record_pass(self._run_network, tuple(columns), {}, track_inputs=False)
        output, reduction = forward.detached_output(), None
        if not (isinstance(forward.output, Tensor) or is_served()):
            with torch.enable_grad():
                forward.output = loss_alone(forward.output)
        if seen is not None and self._weighs_batches and not self._is_summed(output):
            reduction = seen.of(to_torch(loss_in(forward.output)))
        gradients = forward.gradients((), self.optimizer.parameters, scale)
        return output, gradients, None if reduction and reduction.is_sum else reduction

    def _run_network(self, *inputs: Any) -> Any:
        network = self.network
        return network(*inputs) if network._only_passes_inputs_on else call_network(network, inputs)

    def _returned(self, gradients: StepGradients) -> Any:
        if not self.return_grad:
            return gradients.output
        names = (weight.name for weight in gradients.weights)
        return gradients.output, dict(zip(names, gradients._filled(), strict=True))

    def _scale(self) -> Scale:
        return self.sens

    def _set_transforms(self, named: dict[str, GradientTransform]) -> None:
        """Put these last in the chain. They see gradients as the optimizer will use them."""
        for name in [name for name, each in self._cells.items() if each in self._added]:
            delattr(self, name)
        for name, transform in named.items():
            setattr(self, name, transform)
            transform.update_parameters_name(f"{name}.")
        self._added = transforms = tuple(named.values())
        if transforms and (divisor := loss_scale_of(self.optimizer)) != 1:
            self._added = Multiply(1 / divisor), *transforms, Multiply(divisor)

    def _is_summed(self, output: Any) -> bool:
        """Tell whether the gradient grows with the rows: of a sum, or of a loss for each row."""
        loss_fn = as_given(vars(self.network).get("_loss_fn"))
        if (reduction := getattr(loss_fn, "reduction", None)) is not None:
            return reduction in ("sum", "none")
        return isinstance(loss := loss_in(output), Tensor) and loss.size > 1

    @property
    def _is_hand_written(self) -> bool:
        return type(self).construct is not TrainOneStepCell.construct

    @property
    def _inner_network(self) -> Cell:
        return self.network


def parts_of(step: Cell, kind: type[T]) -> list[T]:
    return [cell for _, cell in step.cells_and_names() if isinstance(cell, kind)]
