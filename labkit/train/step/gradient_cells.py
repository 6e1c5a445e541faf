"""Cells that give a network's gradients, or set a parameter, without an optimizer."""

from collections.abc import Callable, Sequence
from typing import Any

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter, ParameterTuple
from labkit.core.tensor import Tensor
from labkit.ops import assign
from labkit.ops.autodiff.gradients import GradOperation
from labkit.runtime import checks
from labkit.train.step.loss_cells import WithLossCell


class WithGradCell(Cell):
    """Return the gradients of a network's trainable parameters. It turns training mode on.

    Args:
        loss_fn: Leave it out if the network returns its loss.
        sens: The gradient of the output; by default ones.
    """

    def __init__(self, network: Cell, loss_fn: Any = None, sens: Any = None) -> None:
        super().__init__(auto_prefix=False)
        self.network = checks.instance("WithGradCell", "network", network, Cell)
        self.loss_fn, self.sens = loss_fn, sens
        vars(self)["weights"] = ParameterTuple(network.trainable_params())
        self.grad = GradOperation(get_by_list=True, sens_param=sens is not None)
        self.network_with_loss = network if loss_fn is None else WithLossCell(network, loss_fn)
        self.network_with_loss.set_train()

    def construct(self, *inputs: Any) -> Any:
        sens = () if self.sens is None else (self.sens,)
        return self.grad(self.network_with_loss, self.weights)(*inputs, *sens)


class ForwardValueAndGrad(Cell):
    """Return (output, gradients). The flags are those of `ops.GradOperation`."""

    def __init__(
        self,
        network: Callable[..., Any],
        weights: Sequence[Parameter] | None = None,
        get_all: bool = False,
        get_by_list: bool = False,
        sens_param: bool = False,
    ) -> None:
        super().__init__(auto_prefix=False)
        owner = "ForwardValueAndGrad"
        self.network = checks.function(owner, "network", network, "a Cell or a function")
        self.get_all = checks.boolean(owner, "get_all", get_all)
        self.get_by_list = checks.boolean(owner, "get_by_list", get_by_list)
        self.sens_param = checks.boolean(owner, "sens_param", sens_param)
        if get_by_list and not isinstance(weights, tuple | list):
            raise TypeError(checks.complaint(owner, "weights", "a ParameterTuple", weights))
        vars(self)["weights"] = weights
        self.grad = GradOperation(get_all, get_by_list, sens_param)
        if isinstance(network, Cell):
            network.set_grad()

    def construct(self, *inputs: Any) -> tuple[Any, Any]:
        output = self.network(*(inputs[:-1] if self.sens_param else inputs))
        return output, self.grad(self.network, self.weights if self.get_by_list else None)(*inputs)


class ParameterUpdate(Cell):
    """Write the input into `param`, such as an optimizer's rate, and return the input."""

    def __init__(self, param: Parameter) -> None:
        super().__init__(auto_prefix=False)
        self._param = checks.instance("ParameterUpdate", "param", param, Parameter)

    def construct(self, x: Tensor) -> Tensor:
        assign(self._param, x)
        return x
