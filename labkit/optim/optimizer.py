"""Everything around an update rule: unscaling, decay, groups, the rate and the step count."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

import torch

from labkit.core import naming
from labkit.core.cell import Cell
from labkit.core.parameter import Parameter, ParameterTuple
from labkit.core.scope import forget_passes
from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.kernels.bounds import is_free_to_read
from labkit.layers.containers import CellList
from labkit.optim.gradients import as_torch, laid_out_like
from labkit.optim.groups import Grouping, read_groups
from labkit.optim.plan import Bucket, UpdatePlan
from labkit.optim.rates import ConstantRate, Rate, RateTable, ScaledDecay, as_decay, as_rate
from labkit.optim.rules import Tensors, Update
from labkit.optim.subclass_api import SubclassSupport
from labkit.optim.updater import Updater
from labkit.runtime import checks, dtypes, strictness
from labkit.runtime.pitfalls import refuse
from labkit.runtime.settings import is_served
from labkit.runtime.torch_internals import (
    foreach_add,
    foreach_copy_,
    foreach_div,
    foreach_mul,
    version_of,
)


class Optimizer(Updater, SubclassSupport):
    """Base class of optimizers. Calling one with a tuple of gradients updates `parameters`.

    Args:
        learning_rate: A number; a list, generator or 1-D tensor with a rate for each step; or a
            cell that is called with the step, counted from 0.
        parameters: Parameters, or dicts that group them: `params` with any of `lr`,
            `weight_decay` and `grad_centralization`, and optionally one `{"order_params": ...}`.
        weight_decay: λ in `g ← g + λw`, or a cell that gives it for each step. In a flat list,
            names with "gamma" or "beta" are exempt.
        loss_scale: What gradients are divided by.

    A subclass defines `construct(self, gradients)`, and may use `decay_weight`,
    `gradients_centralization`, `scale_grad` and `get_lr`, in that order. Its steps are counted
    for it, unless it moves `global_step` itself. A subclass of a built-in optimizer may instead
    override any of those four.

    >>> class SignDescent(Optimizer):
    ...     def construct(self, gradients):
    ...         for weight, gradient in zip(self.parameters, self.decay_weight(gradients)):
    ...             weight.set_data(weight - self.get_lr() * torch.sign(gradient))
    >>> w = Parameter([1.0], "w")
    >>> optimizer = SignDescent([0.5, 0.25], [w])
    >>> for _ in range(2):
    ...     optimizer((Tensor([3.0]),))
    >>> w.item()
    0.25
    """

    _decays_by_itself = False  # Otherwise the rule finds λw added to its gradients.

    def __init__(
        self,
        learning_rate: Any,
        parameters: Any,
        weight_decay: float | Cell = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        owner = type(self).__name__
        grouping = read_groups(owner, parameters)
        super().__init__([member.parameter for member in grouping.members])
        self.loss_scale = checks.number(owner, "loss_scale", loss_scale, above=0)
        self.is_group = grouping.members[0].group is not None
        self.is_group_lr = bool(grouping.rates)
        self.is_group_params_ordered = grouping.is_ordered
        self.global_step = Parameter(Tensor([0], dtypes.int32), "global_step", requires_grad=False)
        self._set_rates(learning_rate, grouping)
        self._set_decay(as_decay(owner, weight_decay), grouping)
        self._groups = [member.group or 0 for member in grouping.members]
        self._steps_counted = 0
        self._latest_plan: UpdatePlan | None = None
        self._of_torch = [i for i, member in enumerate(grouping.members) if member.is_torchs]
        self._to_centralize = [i for i, member in enumerate(grouping.members) if member.centralize]
        one = torch.ones((), device=self.global_step._leaf.device)
        self.register_buffer("_device_multiplier", one, persistent=False)

    def construct(self, gradients: Sequence[Tensor], skip: Tensor | None = None) -> Any:
        """Apply one update, unless `skip`, a one-element tensor, is true."""
        plan = self._plan()
        if plan.tables:
            self._check_rate_lists()
        with torch.no_grad():
            weights = [parameter._leaf for parameter in self.parameters]
            prepared = self._prepared(gradients)
            skipped = None if skip is None else to_torch(skip).reshape(()).bool().float()
            factor = self._begin_update(skipped)
            frozen = self._frozen()
            for number, (bucket, rate) in enumerate(self._buckets_with_rates(plan)):
                if not number:
                    vars(self)["_last_rate"] = rate  # Quicker than a cell's own assignment.
                at = [i for i in bucket.positions if i not in frozen]
                rate = rate if factor is None else rate * factor
                update = Update(
                    [weights[i] for i in at], [prepared[i] for i in at], at, rate, skipped
                )
                if self._decays_by_itself:
                    update.weight_decay = self._decay_now(bucket.weight_decay)
                    update.is_decayed = bucket.is_decayed
                if at:
                    self._update_precisely(update)
            self.global_step._leaf.add_(1 if skipped is None else (1 - skipped).int())
        vars(self)["_steps_counted"] = self._steps_counted + 1
        forget_passes()
        return (True,) * len(weights)

    def _prepared(self, gradients: Sequence[Tensor]) -> Tensors:
        if not self._overrides("decay_weight", "gradients_centralization", "scale_grad"):
            prepared = self._unscaled(self._checked(gradients))
            return self._centralized(
                prepared if self._decays_by_itself else self._decayed(prepared)
            )
        gradients = tuple(map(wrap, self._checked(gradients)))
        decayed = gradients if self._decays_by_itself else self.decay_weight(gradients)
        return self._checked(self.scale_grad(self.gradients_centralization(decayed)))

    def _buckets_with_rates(self, plan: UpdatePlan) -> list[tuple[Bucket, torch.Tensor]]:
        if not self._overrides("get_lr"):
            return [(bucket, self._rate_now(bucket.rate)) for bucket in plan.buckets]
        given = self.get_lr()
        each = given if isinstance(given, tuple | list) else [given]
        rates = [to_torch(rate).reshape(()).float() for rate in each]
        if len(rates) == 1:
            return [(bucket, rates[0]) for bucket in plan.buckets]
        alone = [replace(b, positions=[at]) for b in plan.buckets for at in b.positions]
        return [(bucket, rates[bucket.positions[0]]) for bucket in alone]

    @property
    def dynamic_lr(self) -> bool:
        """Whether a rate changes with the step."""
        return any(isinstance(rate, Cell) for rate in self._plan().rates)

    def _is_dynamic_lr_or_weight_decay(self) -> bool:
        return self.dynamic_lr or self.dynamic_weight_decay

    def get_lr(self) -> Tensor | tuple[Tensor, ...]:
        """Return the rate of the next update; with group rates, one for each parameter."""
        if self.is_group_lr:
            return tuple(wrap(self._rate_now(rate)) for rate in self._plan().rates)
        return wrap(self._rate_now(self._plan().rates[0]))

    def get_lr_parameter(self, param: Parameter | list[Parameter]) -> Any:
        """Return the Parameter or schedule that holds a weight's rate; for a list, a list."""
        if isinstance(param, list):
            return [self.get_lr_parameter(each) for each in param]
        checks.instance("get_lr_parameter", "param", param, Parameter, "a Parameter or a list")
        for index, weight in enumerate(self.parameters):
            if weight is param:
                rate = self.learning_rate[index] if self.is_group_lr else self.learning_rate
                return rate.learning_rate if isinstance(rate, ConstantRate | RateTable) else rate
        raise ValueError(f"get_lr_parameter: the optimizer does not hold '{param.name}'.")

    def decay_weight(self, gradients: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Add λw to gradients that are still multiplied by the loss scale."""
        return tuple(map(wrap, self._decayed(self._checked(gradients), self.loss_scale)))

    def gradients_centralization(self, gradients: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Subtract each output unit's mean, in the groups that ask for it."""
        return tuple(map(wrap, self._centralized(self._checked(gradients))))

    def scale_grad(self, gradients: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Divide gradients by the loss scale."""
        return tuple(map(wrap, self._unscaled(self._checked(gradients))))

    @property
    def _takes_skip(self) -> bool:
        return type(self).construct is Optimizer.construct

    @property
    def _run(self) -> Callable[..., Any]:
        is_built_in = type(self).construct is Optimizer.construct
        return super()._run if is_built_in else self._run_subclass

    def _run_subclass(self, *args: Any, **kwargs: Any) -> Any:
        version, counted = version_of(self.global_step._leaf), self._steps_counted
        self._check_rate_lists()
        self._last_rate = self._next_rate()
        frozen = [(self.parameters[i], self.parameters[i].value()) for i in self._frozen()]
        result = super()._run(*args, **kwargs)
        for weight, values in frozen:
            weight.set_data(values)
        # MindSpore counts no steps for a subclass, and one with constant settings may rely on it.
        is_counted = not is_served() or self._is_dynamic_lr_or_weight_decay()
        if is_counted and version_of(self.global_step._leaf) == version:
            self.global_step._leaf.add_(1)
        self._steps_counted = counted + 1
        return result

    def _frozen(self) -> set[int]:
        """In MindSpore a weight that is frozen later goes on moving, by momentum and decay."""
        candidates = self._of_torch if is_served() else range(len(self.parameters))
        return {i for i in candidates if not self.parameters[i].requires_grad}

    def _rates_left(self, at_least: float = math.inf) -> float:
        """Return for how many more updates the lists have rates, if that is under `at_least`.

        Skipped updates use no rate, so the step is read back from the device near the end.
        """
        length = min((len(table.learning_rate) for table in self._plan().tables), default=math.inf)
        is_first = not self._steps_counted and is_free_to_read(self.global_step._leaf)
        if length < math.inf and (is_first or length - self._steps_counted < at_least):
            self._steps_counted = int(self.global_step)  # At first, a checkpoint may have set it.
        return length - self._steps_counted

    def _check_rate_lists(self) -> None:
        if (left := self._rates_left(1)) == 0 or (left < 0 and not is_served()):
            refuse(
                f"The learning-rate list has run out after {self._steps_counted + left:,.0f} "
                "entries, so the rate would be 0. It needs one for each step, not for each epoch."
            )

    def extra_repr(self) -> str:
        """Show the number of parameters and the rate when printed."""
        rate = self._plan().rates[0]
        shown = f"{float(rate):g}" if isinstance(rate, Parameter) else "scheduled"
        shown = "by group" if self.is_group_lr else shown
        return f"{len(self.parameters)} parameters, learning_rate={shown}"

    def _begin_update(self, skip: torch.Tensor | None) -> torch.Tensor | None:
        """Advance state that all parameters share, and return a factor for the rate, if any."""
        return None

    def _update(self, update: Update) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define 'construct'.")

    def _update_precisely(self, update: Update) -> None:
        """Update half-precision weights in float32, like their state.

        Squared gradients would underflow in float16, and torch 2.13's fused SGD on the CPU leaves
        most elements of a half-precision tensor unchanged.
        """
        weights = update.weights
        if weights[0].element_size() > 2:
            self._update(update)
            return
        update.weights = [weight.float() for weight in weights]
        update.gradients = [gradient.float() for gradient in update.gradients]
        self._update(update)
        foreach_copy_(weights, update.weights)

    def _is_decayed_in_flat_list(self, name: str) -> bool:
        return "gamma" not in name and "beta" not in name

    def _new_state(self, prefix: str, value: float = 0.0) -> ParameterTuple:
        """Return a constant laid out like each parameter, named `<prefix>.<its name>`."""
        return self._state_from(
            f"{prefix}.",
            lambda w: torch.full_like(w, value, dtype=torch.promote_types(w.dtype, torch.float32)),
        )

    def _state_from(
        self, prefix: str, make: Callable[[torch.Tensor], torch.Tensor]
    ) -> ParameterTuple:
        tensors = (torch.nn.Parameter(make(each._leaf), False) for each in self.parameters)
        states = ParameterTuple(Parameter._over_tensor(each, "") for each in tensors)
        naming.name_after(self.parameters, states, prefix)
        return states

    def _new_scalar(self, value: Any, name: str) -> Parameter:
        return Parameter(Tensor(value, dtypes.float32), name, requires_grad=False)

    def _set_multiplier(self, multiplier: float) -> None:
        self._device_multiplier.fill_(multiplier)

    def _use_rate(self, rate: float) -> None:
        constant = self._new_scalar(rate, "learning_rate")
        rates = (constant,) * len(self.parameters) if self.is_group_lr else constant
        vars(self)["learning_rate"] = rates

    def _next_rate(self) -> torch.Tensor:
        return self._rate_now(self._plan().rates[0])

    def _rate_now(self, rate: Rate) -> torch.Tensor:
        if isinstance(rate, Parameter):
            value = rate._leaf
        else:
            value = to_torch(rate(wrap(self.global_step._data[0]))).reshape(())
        return value.float() * self._device_multiplier

    def _decay_now(self, decay: float | Cell) -> float | torch.Tensor:
        if not isinstance(decay, Cell):
            return decay
        return (
            to_torch(decay(wrap(self.global_step._data[0]))).reshape(()).float() / self.loss_scale
        )

    def _set_rates(self, learning_rate: Any, grouping: Grouping) -> None:
        owner = type(self).__name__
        default = as_rate(owner, "learning_rate", learning_rate, "learning_rate")
        self.learning_rate: Any
        if not self.is_group_lr:
            self.learning_rate = default
            return
        by_group: dict[int | None, Rate] = {
            group: as_rate(owner, "lr", value, f"learning_rate_group_{group}")
            for group, value in grouping.rates.items()
        }
        lists = (rate for rate in (default, *by_group.values()) if isinstance(rate, RateTable))
        lengths = sorted({len(rate.learning_rate) for rate in lists})
        strictness.insist(len(lengths) < 2, owner, "lr", "of one length", lengths, ValueError)
        rates: Any = tuple(by_group.get(member.group, default) for member in grouping.members)
        for index, rate in enumerate(dict.fromkeys(rates)):
            setattr(self, f"_rate_{index}", rate)
        if all(isinstance(rate, Parameter) for rate in rates):
            self.learning_rate = ParameterTuple(rates)
        else:
            cells = [rate if isinstance(rate, Cell) else ConstantRate(rate) for rate in rates]
            vars(self)["learning_rate"] = CellList(cells, auto_prefix=False)  # Parts already.

    def _set_decay(self, weight_decay: float | Cell, grouping: Grouping) -> None:
        def scaled(decay: float | Cell) -> float | Cell:
            scale = self.loss_scale
            return ScaledDecay(decay, scale) if isinstance(decay, Cell) else decay * scale

        if not self.is_group:
            self.decay_flags = tuple(self._is_decayed_in_flat_list(p.name) for p in self.parameters)
            self.weight_decay = scaled(weight_decay)
            return
        decays = [
            weight_decay if m.weight_decay is None else m.weight_decay for m in grouping.members
        ]
        distinct = {decay: scaled(decay) for decay in decays}
        for index, decay in enumerate(distinct.values()):
            if isinstance(decay, Cell):
                setattr(self, f"_decay_{index}", decay)
        self.decay_flags = tuple(decay != 0 for decay in decays)
        self.weight_decay = tuple(distinct[decay] for decay in decays)

    def _plan(self) -> UpdatePlan:
        """Return what follows from the public settings, which users may assign between steps."""
        settings = self.learning_rate, vars(self)["weight_decay"], self.decay_flags, self.loss_scale
        plan = self._latest_plan
        if plan is None or not all(map(operator.is_, settings, plan.settings)):
            plan = self._latest_plan = UpdatePlan(type(self).__name__, self.parameters, *settings)
        return plan

    def _checked(self, gradients: Sequence[Tensor]) -> Tensors:
        if not isinstance(gradients, tuple | list) or len(gradients) != len(self.parameters):
            got = (
                len(gradients)
                if isinstance(gradients, tuple | list)
                else checks.describe(gradients)
            )
            raise ValueError(
                f"{self._label}: 'gradients' must be a tuple of {len(self.parameters)} tensors, "
                f"one for each parameter, but got {got}."
            )
        given = [each._data if type(each) is Tensor else as_torch(each) for each in gradients]
        return list(map(laid_out_like, repeat(self._label), given, self.parameters))

    def _unscaled(self, gradients: Tensors) -> Tensors:
        if self.loss_scale == 1:
            return gradients
        return list(foreach_div(gradients, self.loss_scale))

    def _decayed(self, gradients: Tensors, scale: float = 1.0) -> Tensors:
        for decay, at in self._plan().decayed.items():
            weights = [self.parameters[position]._leaf.detach() for position in at]
            alpha = self._decay_now(decay) * scale
            if isinstance(alpha, torch.Tensor):
                weights, alpha = list(foreach_mul(weights, alpha)), 1.0
            sums = foreach_add([gradients[i] for i in at], weights, alpha=alpha)
            for position, gradient in zip(at, sums, strict=True):
                gradients[position] = gradient
        return gradients

    def _centralized(self, gradients: Tensors) -> Tensors:
        for position in self._to_centralize:
            gradient = gradients[position]
            # MindSpore's kernel needs a multiple of 16 inputs, and other weights are passed over.
            if gradient.dim() > 1 and not (is_served() and gradient.shape[1] % 16):
                gradients[position] = gradient - gradient.mean(
                    tuple(range(1, gradient.dim())), True
                )
        return gradients
