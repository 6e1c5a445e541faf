"""The training step."""

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from labkit.core.bridge import as_cell
from labkit.core.cell import Cell
from labkit.core.gradients import Gradients, record_pass, zeros_for_none
from labkit.core.parameter import ParameterTuple
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, to_torch
from labkit.ops.composite import HyperMap
from labkit.ops.gradients import GradOperation
from labkit.optim.torch_adapter import as_updater
from labkit.runtime import checks, parallel
from labkit.runtime.allocator import retain_freed_memory
from labkit.train.accumulation import BatchGroup, Scale, add_to_sums, clear_sums, take_sums
from labkit.train.levels import Level, applied
from labkit.train.loss_cells import as_given

if TYPE_CHECKING:
    from labkit.train.together.stepping import Sharing


class TrainOneStepCell(Cell):
    """Run a network that returns its loss, take the gradients and update the weights.

    It returns the loss from before the update, and does not call `set_train`. The backward pass
    starts from `sens` for each element of the loss, so an unreduced loss trains on its sum.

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

    _only_passes_inputs_on = True
    _level: Level | None = None  # The mixed precision that `amp` has built this step with.
    accumulate_grad_batches = 1  # How many batches `Model` gives it at once.
    _weighs_batches = True  # By their rows, if the loss is a mean. Paddle sums them regardless.
    _has_sums = False  # Whether accumulated gradients wait for the next update.
    _sharing: "Sharing | None" = None  # With other ranks.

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
        self.grad = GradOperation(get_by_list=True, sens_param=True)
        self.grad_reducer: Callable[[tuple[Tensor, ...]], Sequence[Tensor]] = _unreduced
        # What a subclass that shares its gradients among devices reads.
        self.reducer_flag = self.is_distributed = False
        self.parallel_mode = parallel.declared.get("parallel_mode")
        self.mean, self.degree = parallel.declared.get("gradients_mean"), 1
        self.hyper_map = HyperMap()
        if self._is_hand_written:
            self.network.set_grad()
        self._has_stepped = False
        if parallel.is_shared(owner):
            from labkit.train.together.stepping import Sharing

            self._sharing = Sharing(self)
        retain_freed_memory()

    def construct(self, *inputs: Any) -> Any:
        loss, gradients = self._loss_and_gradients(inputs, self.sens)
        self.optimizer._step(gradients)
        if not self.return_grad:
            return loss
        names = (weight.name for weight in self.optimizer.parameters)
        return loss, dict(zip(names, self._filled(gradients), strict=True))

    @property
    def _is_hand_written(self) -> bool:
        return not type(self).construct.__module__.startswith("labkit.")

    def _accumulate(self, inputs: Sequence[Any], share: float = 1.0) -> Any:
        """Add a batch's gradients to those of the next update, and return its loss."""
        weights, scale = self.optimizer.parameters, self._scale()
        loss, gradients = self._backward(inputs, scale)
        if not self._has_sums:
            clear_sums(weights)  # A torch optimizer leaves its last gradients there.
            self._has_sums = True
        is_weighed = self._weighs_batches and not self._is_summed(loss)
        add_to_sums(weights, gradients, (share if is_weighed else 1.0) / scale)
        return loss

    def _scale(self) -> Scale:
        return self.sens

    def _loss_and_gradients(self, inputs: tuple[Any, ...], sens: Scale) -> tuple[Any, Gradients]:
        sharing = self._sharing
        if sharing is not None and self.grad_reducer is sharing.reducer and not scope.is_rehearsal:
            return sharing.loss_and_gradients(inputs, sens)
        loss, gradients = self._of_own_rows(inputs, sens)
        if self.grad_reducer is not _unreduced:
            gradients = [to_torch(each) for each in self.grad_reducer(self._filled(gradients))]
        return loss, gradients

    def _of_own_rows(self, inputs: tuple[Any, ...], sens: Scale) -> tuple[Any, Gradients]:
        if self._has_sums or (inputs and type(inputs[0]) is BatchGroup):
            return self._with_sums(inputs, sens)
        return self._backward(inputs, sens)

    def _with_sums(self, inputs: tuple[Any, ...], sens: Scale) -> tuple[Any, Gradients]:
        if not (inputs and type(group := inputs[0]) is BatchGroup):
            loss = self._accumulate(inputs)
        else:
            try:
                losses = list(map(self._accumulate, group.batches, group.shares))
            finally:  # Half a group must not reach a later update.
                self._has_sums = False
            loss = group.joined(losses, self._is_summed(losses[0]))
        self._has_sums = False
        return loss, take_sums(self.optimizer.parameters, sens)

    def _backward(self, inputs: Sequence[Any], sens: Scale) -> tuple[Any, Gradients]:
        weights = self.optimizer.parameters
        replayed = None if scope.replay is None else scope.replay(self, inputs, sens)
        loss, gradients = replayed or self._passes(inputs, sens)
        if not self._has_stepped:
            self._check_that_it_trains(weights, gradients)
            self._has_stepped = True
        return loss, gradients

    def _passes(self, inputs: Sequence[Any], sens: Scale) -> tuple[Any, Gradients]:
        with applied(self._level):
            forward = record_pass(self.network, tuple(inputs), {}, track_inputs=False)
        gradients = forward.gradients((), self.optimizer.parameters, sens)
        return forward.detached_output(), gradients

    def _is_summed(self, loss: Any) -> bool:
        """Tell whether the gradient grows with the rows: of a sum, or of a loss for each row."""
        loss_fn = as_given(vars(self.network).get("_loss_fn"))
        if (reduction := getattr(loss_fn, "reduction", None)) is not None:
            return reduction in ("sum", "none")
        return isinstance(loss, Tensor) and loss.size > 1

    def _filled(self, gradients: Gradients) -> tuple[Tensor, ...]:
        return zeros_for_none(gradients, (weight._leaf for weight in self.optimizer.parameters))

    def _check_that_it_trains(self, weights: ParameterTuple, gradients: Gradients) -> None:
        own = {id(parameter._leaf) for parameter in self.network.get_parameters()}
        idle = [w for w, gradient in zip(weights, gradients, strict=True) if gradient is None]
        strangers = [weight.name for weight in idle if id(weight._leaf) not in own]
        if len(strangers) == len(weights):
            raise ValueError(
                "The optimizer holds none of this network's parameters. If you built the network "
                "again, as by running its cell again, build the optimizer again too."
            )
        if len(idle) == len(weights):
            raise ValueError(
                "The loss depends on none of the optimizer's parameters, so nothing would train. "
                "They may all be frozen, or the path be cut by asnumpy(), argmax or stop_gradient."
            )
        if strangers:
            warnings.warn(
                f"The optimizer holds parameters that are not in the network: "
                f"{checks.describe(strangers)}. If you replaced a layer, build the optimizer "
                "again, or the new layer will not train.",
                stacklevel=2,
            )


def _unreduced(gradients: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return gradients
