"""The part of a training step that the ranks take together."""

import dataclasses
from typing import Any

import torch

from labkit.core import replicas
from labkit.core.gradients import Gradients
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, wrap
from labkit.optim.torch_adapter import TorchUpdater
from labkit.runtime import barrier, parallel
from labkit.runtime.devices import placed
from labkit.runtime.job import job
from labkit.runtime.settings import compute_device, is_served
from labkit.runtime.torch_internals import pytree
from labkit.train.data.batch import Batch
from labkit.train.distributed import shards
from labkit.train.distributed.cells import DistributedGradReducer
from labkit.train.step.accumulation import scaled
from labkit.train.step.train_step import TrainOneStepCell
from labkit.train.step.transforms import Reduce, StepGradients


class _StepsReducer(DistributedGradReducer):
    _starts_alike = False


class ReduceAmongRanks(Reduce):
    """Makes a step's gradients, and its loss, those of all the ranks' rows."""

    is_shared = True
    _step: TrainOneStepCell

    def __init__(self, step: TrainOneStepCell) -> None:
        super().__init__()
        vars(self)["_step"] = step  # Its owner, not a part.
        self._is_automatic, self._is_full_batch = parallel.is_automatic(), parallel.is_full_batch()
        self._is_summed: bool | None = None  # As the latest loss was.
        self._description = ""
        self.has_joined_loss = False
        step.is_distributed = True
        if not self._is_automatic:  # There `grad` itself averages, as MindSpore's compiler does.
            step.reducer_flag, step.degree = True, job.size
            vars(step)["grad_reducer"] = _StepsReducer(step.weights, step.mean)
        vars(self)["_reducer"] = step.grad_reducer
        self._first_call: Any = step.register_forward_pre_hook(self.start)
        if parallel.mode() == parallel.ParallelMode.SEMI_AUTO_PARALLEL:
            step.register_forward_hook(self._cut_weights)
        shards.follow_cut_weights(step)

    @property
    def is_in_charge(self) -> bool:
        """A program may put a reducer of its own in the step."""
        return self._step.grad_reducer is self._reducer

    def _prepare(self, step: TrainOneStepCell, batch: Batch) -> Batch:
        if scope.is_rehearsal or not (self.is_in_charge and batch.updates):
            return batch
        self._is_repeated = self._is_full_batch
        if self._is_repeated and (own := _own_rows(batch)) is not None:
            batch, self._is_repeated = own, False
        self._description = self._description or replicas.described(
            [weight for weight in step.optimizer.parameters if not weight.layerwise_parallel]
        )
        rows = [n for (n,) in barrier.meet(f"training {self._description}", batch.rows)]
        self._rows = rows[job.rank]
        self._share = self._rows * job.size / sum(rows) if sum(rows) else 1.0
        if self._is_summed is None:
            self._is_summed = step._is_summed(None)
        # Before the backward pass, in which SyncBatchNorm mixes the ranks' gradients.
        self._weighed_by = self._weight(self._share)
        return dataclasses.replace(batch, weight=self._weighed_by)

    def _transform(self, step: TrainOneStepCell, gradients: StepGradients) -> None:
        if scope.is_rehearsal or not self.is_in_charge:
            super()._transform(step, gradients)
            return
        loss, how = gradients.output, gradients.reduction
        self._is_summed = step._is_summed(loss) or (how is None and step._weighs_batches)
        is_total = self._is_summed and not self._is_repeated
        is_divided = not is_total if self._is_automatic else step.mean
        # Class weights and ignored labels make a rank's rows count for more or less.
        worth = torch.ones((), device=compute_device())
        is_weighed = how is not None and not is_served()
        if how is not None and is_weighed:
            worth = worth * how.denominator / max(self._rows, 1)
        correction = self._weight(self._share) / (self._weighed_by or 1)
        if is_weighed and is_divided:
            factor = correction * worth
            gradients.values = [None if e is None else scaled(e, factor) for e in gradients.values]
        elif correction != 1:
            gradients.multiply(correction)
        self.has_joined_loss = isinstance(loss, Tensor) and loss.size == 1
        worth = worth * (self._share / job.size)
        parts = [worth]
        if self.has_joined_loss:
            parts.append(loss._data.float() if is_total else scaled(loss._data.float(), worth))
        divisor = job.size if is_divided else 1
        values, (whole, *losses) = self._reduced(gradients.values, divisor, parts)
        if is_weighed and is_divided:
            values = [None if each is None else each / (whole + (whole == 0)) for each in values]
        gradients.values = values
        if losses:
            joined = losses[0] / whole if is_weighed else losses[0]
            gradients.output = wrap(joined.to(loss._data.dtype, copy=True))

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
            figures = [*figures, placed(kinds, dense[0].device, torch.float32)]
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

    def _cut_weights(self, step: TrainOneStepCell, inputs: Any, output: Any) -> None:
        if not scope.is_rehearsal and shards.cut_what_operators_want(step):
            self._description = ""


def _own_rows(batch: Batch) -> Batch | None:
    """Return this rank's part of a batch that all have, or None if it cannot be divided."""
    if batch.parts:
        parts = list(filter(None, map(_own_rows, batch.parts)))
        return Batch(parts[0].columns, parts=parts) if len(parts) == len(batch.parts) else None
    leaves, layout = pytree.tree_flatten(batch.columns, lambda each: isinstance(each, Tensor))
    lengths = {len(each) for each in leaves if getattr(each, "ndim", 0)}
    if len(lengths) != 1 or (count := lengths.pop()) < job.size:
        return None
    own = slice(job.rank * count // job.size, (job.rank + 1) * count // job.size)
    cut = [each[own] if getattr(each, "ndim", 0) else each for each in leaves]
    return Batch(pytree.tree_unflatten(cut, layout))


# A function, so that it becomes a method.
TrainOneStepCell._reduce_among_ranks = lambda step: ReduceAmongRanks(step)
