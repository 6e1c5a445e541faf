"""The training step."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from labkit.core.bridge import as_cell
from labkit.core.cell import Cell
from labkit.core.gradients import Gradients, record_pass, zeros_for_none
from labkit.core.parameter import ParameterTuple
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, to_torch
from labkit.kernels.tracing import tensors_in
from labkit.ops.composite import HyperMap
from labkit.ops.gradients import GradOperation
from labkit.optim.torch_adapter import as_updater
from labkit.optim.updater import loss_scale_of
from labkit.runs.history import loss_in, loss_terms_in
from labkit.runtime import checks, parallel
from labkit.runtime.allocator import retain_freed_memory
from labkit.runtime.pitfalls import refuse
from labkit.runtime.settings import is_served
from labkit.train.data.features import call_network
from labkit.train.data.feeds import rows_in
from labkit.train.step.accumulation import (
    BatchGroup,
    Scale,
    Weighing,
    add_to_sums,
    clear_sums,
    take_sums,
)
from labkit.train.step.levels import Level, applied
from labkit.train.step.loss_cells import as_given
from labkit.train.step.reductions import Reduction, Reductions

if TYPE_CHECKING:
    from labkit.train.distributed.reducer import Sharing

# The output, the gradients, and what a mean loss was divided by if it is to be joined with others.
Outcome = tuple[Any, Gradients, Reduction | None]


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
        self._check_loss_scale()
        if parallel.is_shared(owner):
            from labkit.train.distributed.reducer import Sharing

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

    @property
    def _inner_network(self) -> Cell:
        return self.network

    def _accumulate(self, inputs: Sequence[Any], weighing: Weighing | None = None) -> Any:
        """Add a batch's gradients to those of the next update, and return its loss."""
        weights, scale = self.optimizer.parameters, self._scale()
        loss, gradients, reduction = self._backward(inputs, scale)
        if not self._has_sums:
            clear_sums(weights)  # A torch optimizer leaves its last gradients there.
            self._has_sums = True
        rows = rows_in(inputs)
        kept, share = (1.0, 1.0) if weighing is None else weighing.add(loss, reduction, rows)
        add_to_sums(weights, gradients, share / scale, kept)
        return loss

    def _scale(self) -> Scale:
        return self.sens

    def _loss_and_gradients(self, inputs: tuple[Any, ...], sens: Scale) -> tuple[Any, Gradients]:
        sharing = self._sharing
        if sharing is not None and self.grad_reducer is sharing.reducer and not scope.is_rehearsal:
            return sharing.loss_and_gradients(inputs, sens)
        loss, gradients, _ = self._of_own_rows(inputs, sens)
        if self.grad_reducer is not _unreduced:
            gradients = [to_torch(each) for each in self.grad_reducer(self._filled(gradients))]
        return loss, gradients

    def _of_own_rows(self, inputs: tuple[Any, ...], sens: Scale) -> Outcome:
        if self._has_sums or (inputs and type(inputs[0]) is BatchGroup):
            return self._with_sums(inputs, sens)
        return self._backward(inputs, sens)

    def _with_sums(self, inputs: tuple[Any, ...], sens: Scale) -> Outcome:
        weighing = Weighing()
        if not (inputs and type(group := inputs[0]) is BatchGroup):
            loss = self._accumulate(inputs)
        else:
            try:
                for batch in group.batches:
                    self._accumulate(batch, weighing)
            finally:  # Half a group must not reach a later update.
                self._has_sums = False
            loss = weighing.joined()
        self._has_sums = False
        return loss, take_sums(self.optimizer.parameters, sens), weighing.reduction()

    def _backward(self, inputs: Sequence[Any], sens: Scale) -> Outcome:
        replayed = None if scope.replay is None else scope.replay(self, inputs, sens)
        outcome: Outcome = replayed or self._passes(inputs, sens)
        if not self._has_stepped:
            self._check_that_it_trains(self.optimizer.parameters, outcome[1])
            self._has_stepped = True
        return outcome

    def _passes(self, inputs: Sequence[Any], sens: Scale) -> Outcome:
        is_joined = self.accumulate_grad_batches > 1 or self._sharing is not None
        seen = Reductions(self.network, rows_in(inputs)) if is_joined else None
        with applied(self._level), contextlib.nullcontext() if seen is None else seen.watching():
            forward = record_pass(self._run_network, tuple(inputs), {}, track_inputs=False)
        output, reduction = forward.detached_output(), None
        if not (isinstance(forward.output, Tensor) or is_served()):
            with torch.enable_grad():
                forward.output = _loss_alone(forward.output)
        if seen is not None and self._weighs_batches and not self._is_summed(output):
            reduction = seen.of(to_torch(loss_in(forward.output)))
        gradients = forward.gradients((), self.optimizer.parameters, sens)
        return output, gradients, None if reduction and reduction.is_sum else reduction

    def _run_network(self, *inputs: Any) -> Any:
        network = self.network
        return network(*inputs) if network._only_passes_inputs_on else call_network(network, inputs)

    def _is_summed(self, output: Any) -> bool:
        """Tell whether the gradient grows with the rows: of a sum, or of a loss for each row."""
        loss_fn = as_given(vars(self.network).get("_loss_fn"))
        if (reduction := getattr(loss_fn, "reduction", None)) is not None:
            return reduction in ("sum", "none")
        return isinstance(loss := loss_in(output), Tensor) and loss.size > 1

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
        held = {id(weight._leaf) for weight in weights}
        left_out = [w.name for w in Cell.trainable_params(self.network) if id(w._leaf) not in held]
        if strangers and left_out:
            refuse(
                f"The optimizer holds {checks.describe(strangers)}, which the network no longer "
                f"has, and lacks {checks.describe(left_out)}, which would never train. After "
                "replacing a layer, build the optimizer and the Model again. If those are not "
                "meant to train, freeze them."
            )

    def _check_loss_scale(self) -> None:
        """An optimizer divides by its `loss_scale`, so the step must leave just that much in."""
        divisor = loss_scale_of(self.optimizer)
        if (
            divisor != 1
            and not self._is_hand_written
            and not math.isclose(divisor, self.sens, rel_tol=1e-6)
        ):
            refuse(
                f"The optimizer divides gradients by its loss_scale of {divisor:g}, but the step "
                f"multiplies them by {self.sens:g}. Leave 'loss_scale' out. Or give the step "
                f"sens={divisor:g}, or the Model a FixedLossScaleManager({divisor:g}, False)."
            )


def _loss_alone(output: Any) -> Any:
    """Differentiating the logits that come beside a loss would minimise them too."""
    if type(output) in (tuple, list) and output and isinstance(output[0], Mapping):
        return _loss_alone(output[0])
    loss, others = loss_in(output), tensors_in(output)
    is_marked = "loss" in output if isinstance(output, Mapping) else hasattr(output, "loss")
    if isinstance(loss, Tensor) and (is_marked or loss.size == 1 == len(others)):
        return loss
    if not isinstance(loss, Tensor):
        is_clear = False
    elif isinstance(output, Mapping):
        terms = list(map(to_torch, loss_terms_in(output)))
        is_clear = bool(terms) and not any(_is_made_of(term, terms) for term in terms)
    else:  # A smaller tensor further on, that has a gradient, is more likely the loss.
        rivals = (each for each in others[1:] if each.requires_grad and each.numel() <= loss.size)
        is_clear = loss.size == 1 or not list(rivals)
    if others and not is_clear:
        raise ValueError(
            "The network returns several outputs, and it is not clear which is the loss. Return "
            "it first, or in a dict under the key 'loss'; or give the Model a 'loss_fn'."
        )
    return loss


def _is_made_of(term: torch.Tensor, terms: list[torch.Tensor]) -> bool:
    """Tell a total that is returned beside its parts, which would then count twice."""
    parts, nodes = {each.grad_fn for each in terms if each is not term}, {term.grad_fn}
    for _ in range(len(terms) + 2):  # Deep enough for a weighted sum.
        nodes = {below for node in nodes if node for below, _ in node.next_functions if below}
        if nodes & parts:
            return True
    return False


def _unreduced(gradients: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return gradients
