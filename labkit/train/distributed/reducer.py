"""The part of a training step that the ranks take together."""

from typing import TYPE_CHECKING, Any

import torch
from torch.utils import _pytree as pytree

from labkit.core import replicas
from labkit.core.gradients import Gradients
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, wrap
from labkit.optim.torch_adapter import TorchUpdater
from labkit.runtime import meetings, parallel
from labkit.runtime.job import job
from labkit.runtime.settings import compute_device, is_served
from labkit.train.data.feeds import rows_in
from labkit.train.distributed import shards
from labkit.train.distributed.cells import DistributedGradReducer
from labkit.train.step.accumulation import BatchGroup, Scale, scaled

if TYPE_CHECKING:
    from labkit.train.step.train_step import TrainOneStepCell


class _StepsReducer(DistributedGradReducer):
    _starts_alike = False


class Sharing:
    """Makes a step's gradients, and its loss, those of all the ranks' rows."""

    def __init__(self, step: "TrainOneStepCell") -> None:
        self._step = step
        self._is_automatic, self._is_full_batch = parallel.is_automatic(), parallel.is_full_batch()
        self._is_summed: bool | None = None  # As the latest loss was.
        self._description = ""
        self.has_joined_loss = False
        step.is_distributed = True
        if not self._is_automatic:  # There `grad` itself averages, as MindSpore's compiler does.
            step.reducer_flag, step.degree = True, job.size
            vars(step)["grad_reducer"] = _StepsReducer(step.weights, step.mean)
        self.reducer = step.grad_reducer  # A user may put another in its place.
        self._first_call: Any = step.register_forward_pre_hook(self.start)
        if parallel.mode() == parallel.ParallelMode.SEMI_AUTO_PARALLEL:
            step.register_forward_hook(self._cut_weights)
        shards.follow_cut_weights(step)

    def loss_and_gradients(self, inputs: tuple[Any, ...], sens: Scale) -> tuple[Any, Gradients]:
        step, is_repeated = self._step, self._is_full_batch
        if is_repeated and (own := _own_rows(inputs)) is not None:
            inputs, is_repeated = own, False
        self._description = self._description or replicas.described(
            [weight for weight in step.optimizer.parameters if not weight.layerwise_parallel]
        )
        rows = [n for (n,) in meetings.meet(f"training {self._description}", _rows_of(inputs))]
        share = rows[job.rank] * job.size / sum(rows) if sum(rows) else 1.0
        if self._is_summed is None:
            self._is_summed = step._is_summed(None)
        # Before the backward pass, in which SyncBatchNorm mixes the ranks' gradients.
        weight = self._weight(share)
        loss, gradients, how = step._of_own_rows(inputs, sens if weight == 1 else sens * weight)
        self._is_summed = step._is_summed(loss) or (how is None and step._weighs_batches)
        is_total = self._is_summed and not is_repeated
        is_divided = not is_total if self._is_automatic else step.mean
        # Class weights and ignored labels make a rank's rows count for more or less.
        worth = torch.ones((), device=compute_device())
        is_weighed = how is not None and not is_served()
        if how is not None and is_weighed:
            worth = worth * how.denominator / max(rows[job.rank], 1)
        correction: Scale = self._weight(share) / (weight or 1)
        if is_weighed and is_divided:
            gradients = [
                None if each is None else scaled(each, correction * worth) for each in gradients
            ]
        elif correction != 1:
            gradients = [None if each is None else each * correction for each in gradients]
        self.has_joined_loss = isinstance(loss, Tensor) and loss.size == 1
        worth = worth * (share / job.size)
        parts = [worth]
        if self.has_joined_loss:
            parts.append(loss._data.float() if is_total else scaled(loss._data.float(), worth))
        gradients, (whole, *losses) = self._reduced(gradients, job.size if is_divided else 1, parts)
        if is_weighed:
            losses = [each / whole for each in losses]
        if is_weighed and is_divided:
            gradients = [
                None if each is None else each / (whole + (whole == 0)) for each in gradients
            ]
        return wrap(losses[0].to(loss._data.dtype, copy=True)) if losses else loss, gradients

    def _weight(self, share: float) -> float:
        """A mean over the ranks counts each by its rows."""
        return share if (self._is_automatic or self._step.mean) and not self._is_summed else 1.0

    def _reduced(
        self, gradients: Gradients, divisor: int, figures: list[torch.Tensor]
    ) -> tuple[Gradients, list[torch.Tensor]]:
        """A weight that this rank's rows did not reach may have been reached by another's."""
        parameters = self._step.optimizer.parameters
        trained = [at for at, weight in enumerate(parameters) if weight._leaf.requires_grad]
        weights, own = [parameters[at] for at in trained], [gradients[at] for at in trained]
        dense = [
            torch.zeros_like(weight._leaf) if each is None else each.to_dense()
            for weight, each in zip(weights, own, strict=True)
        ]
        # Only torch's optimizers tell None from zeros, and sparse gradients from dense ones.
        is_torchs = isinstance(self._step.optimizer, TorchUpdater)
        if is_torchs:
            kinds = [(each is not None, each is not None and each.is_sparse) for each in own]
            figures = [*figures, torch.tensor(kinds, dtype=torch.float32, device=dense[0].device)]
        sums, totals = replicas.reduced(dense, weights, job.world, divisor, figures)
        counts = totals.pop().tolist() if is_torchs else [(True, False)] * len(sums)
        results = list(gradients)
        for at, total, (is_reached, is_sparse) in zip(trained, sums, counts, strict=True):
            results[at] = total.to_sparse(1) if is_sparse else total if is_reached else None
        return results, totals

    def start(self, *hook_arguments: Any) -> None:
        """Not when the step is built: weights may be loaded after that."""
        if self._first_call is not None and not scope.is_rehearsal:
            replicas.start_alike(self._step.get_parameters(), self._step.optimizer.parameters)
            self._first_call.remove()
            self._first_call = None

    def _cut_weights(self, step: "TrainOneStepCell", inputs: Any, output: Any) -> None:
        if not scope.is_rehearsal and shards.cut_what_operators_want(step):
            self._description = ""


def _rows_of(inputs: tuple[Any, ...]) -> int:
    is_group = inputs and type(inputs[0]) is BatchGroup
    return sum(map(rows_in, inputs[0].batches)) if is_group else rows_in(inputs)


def _own_rows(inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """Return this rank's part of a batch that all have, or None if it cannot be divided."""
    if inputs and type(group := inputs[0]) is BatchGroup:
        parts = [list(_own_rows(tuple(batch)) or ()) for batch in group.batches]
        return (BatchGroup(parts),) if all(parts) else None
    leaves, layout = pytree.tree_flatten(inputs, lambda each: isinstance(each, Tensor))
    lengths = {len(each) for each in leaves if getattr(each, "ndim", 0)}
    if len(lengths) != 1 or (count := lengths.pop()) < job.size:
        return None
    own = slice(job.rank * count // job.size, (job.rank + 1) * count // job.size)
    return pytree.tree_unflatten([e[own] if getattr(e, "ndim", 0) else e for e in leaves], layout)
