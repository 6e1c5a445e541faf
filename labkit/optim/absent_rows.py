"""Leaving alone the rows of a sparse table that a step did not look up."""

from collections.abc import Sequence

import torch

from labkit.core.parameter import Parameter, ParameterTuple
from labkit.core.tensor import Tensor
from labkit.optim.gradients import is_sparse
from labkit.optim.optimizer import Optimizer
from labkit.optim.rules import Tensors, Update


class SparingAbsentRows(Optimizer):
    """In a sparse gradient, or that of a sparse `EmbeddingLookup`, a row of zeros is absent."""

    _is_lazy = True

    def _states(self) -> Sequence[ParameterTuple]:
        raise NotImplementedError

    def _checked(self, gradients: Sequence[Tensor]) -> Tensors:
        dense = super()._checked(gradients)
        if not self._is_lazy:
            return dense
        vars(self)["_absent"] = {
            position: ~rows.any(tuple(range(1, rows.dim())), keepdim=True)
            for position, rows in enumerate(dense)
            if _lists_rows(gradients[position], self.parameters[position])
        }
        return dense

    def _update_precisely(self, update: Update) -> None:
        if not self._is_lazy:
            super()._update_precisely(update)
            return
        kept = [
            (self._absent[position], tensor, tensor.clone())
            for tensors in (update.weights, *map(update.state, self._states()))
            for position, tensor in zip(update.positions, tensors, strict=True)
            if position in self._absent
        ]
        super()._update_precisely(update)
        for is_absent, tensor, before in kept:
            tensor.copy_(torch.where(is_absent, before, tensor))


def _lists_rows(gradient: Tensor, parameter: Parameter) -> bool:
    return is_sparse(gradient) or bool(vars(parameter).get("_is_sparse"))
