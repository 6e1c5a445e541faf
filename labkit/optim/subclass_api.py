"""What optimizers written for MindSpore read from their base class."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

from labkit import ops
from labkit.core.cell import Cell
from labkit.core.parameter import ParameterTuple
from labkit.core.tensor import Tensor
from labkit.ops import HyperMap, Map
from labkit.runtime import checks, dtypes
from labkit.runtime.settings import get_context, is_classic
from labkit.runtime.strictness import is_strict

# Each optimizer's `opt`, the operator that updates one parameter.
_OPERATORS: dict[str, Callable[[Any], Any]] = {
    "Momentum": lambda o: ops.ApplyMomentum(use_nesterov=o.use_nesterov),
    "SGD": lambda o: _sgd_operators(o),
    "Adam": lambda o: ops.Adam(o.use_locking, o.use_nesterov),
    "AdamOffload": lambda o: ops.AdamNoUpdateParam(o.use_locking, o.use_nesterov),
    "AdaMax": lambda o: ops.ApplyAdaMax(),
    "Adagrad": lambda o: ops.ApplyAdagrad(update_slots=o.update_slots),
    "Adadelta": lambda o: ops.ApplyAdadelta(),
    "RMSProp": lambda o: (ops.ApplyCenteredRMSProp if o.centered else ops.ApplyRMSProp)(),
    "FTRL": lambda o: ops.ApplyFtrl(),
    "ProximalAdagrad": lambda o: ops.ApplyProximalAdagrad(),
}


def _sgd_operators(optimizer: Any) -> Any:
    if is_classic():  # The subclasses in use were written for 1.x, which had one for all.
        decay = 0.0 if optimizer.is_group else optimizer.weight_decay
        return ops.SGD(optimizer.dampening, decay, optimizer.nesterov)
    return (ops.SGD(optimizer.dampening, 0.0, optimizer.nesterov),) * len(optimizer.parameters)


@cache
def _are_overridden(kind: type, *methods: str) -> bool:
    """Tell whether a user's subclass has replaced any of these methods."""
    return any(not getattr(kind, name).__module__.startswith("labkit.") for name in methods)


class TensorSetting:
    """A float, or a tuple of them, that a program for MindSpore 2.10 reads as tensors."""

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self._shape = shape

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, optimizer: Any, value: Any) -> None:
        vars(optimizer)[self._name] = value

    def __get__(self, optimizer: Any, owner: type) -> Any:
        if optimizer is None:
            return self
        if self._name not in vars(optimizer):
            raise AttributeError(self._name)
        value = vars(optimizer)[self._name]
        if not is_strict():
            return value
        made = vars(optimizer).setdefault("_settings_as_tensors", {})  # Not anew in each step.
        if self._name not in made or made[self._name][0] is not value:
            made[self._name] = value, self._as_tensors(value)
        return made[self._name][1]

    def _as_tensors(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._as_tensors, value))
        return Tensor(value).reshape(self._shape) if isinstance(value, float) else value


class _Weights(ParameterTuple):
    """`_parameters` means the weights to MindSpore, and a module's own table to torch.

    This is the tuple, with those methods of the table that a tuple lacks.
    """

    table: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        if name not in ("get", "items", "keys", "pop", "update", "values"):
            raise AttributeError(name)
        return getattr(self.table, name)

    def __contains__(self, key: object) -> bool:
        return key in self.table if isinstance(key, str) else any(key is each for each in self)

    def __getitem__(self, key: Any) -> Any:
        return self.table[key] if isinstance(key, str) else super().__getitem__(key)

    def __setitem__(self, key: str, value: Any) -> None:
        self.table[key] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return ParameterTuple, (tuple(self),)


class SubclassSupport:
    """Every process updates every parameter, so the settings for sharing that work are all off."""

    parameters: Any
    loss_scale: float
    weight_decay = TensorSetting()
    decay_flags: tuple[bool, ...]
    is_group: bool
    global_step: Any
    _to_centralize: list[int]

    use_parallel = _use_flattened_params = False
    param_rank = None
    assignadd = ops.AssignAdd()
    unique = True  # Rows that a sparse gradient repeats are always summed.
    map_, map_reverse = Map(), Map(None, True)
    hyper_map, hyper_map_reverse = HyperMap(), HyperMap(None, True)

    @property
    def _parameters(self) -> Any:
        weights = tuple.__new__(_Weights, vars(self).get("parameters", ()))
        weights.table = vars(self)["_parameters"]
        return weights

    @_parameters.setter
    def _parameters(self, table: dict[str, Any]) -> None:
        vars(self)["_parameters"] = table

    @cached_property
    def opt(self) -> Any:
        kinds = () if vars(self).get("use_amsgrad") else type(self).__mro__  # No operator has it.
        for kind in kinds:
            if kind.__name__ in _OPERATORS and kind.__module__.startswith("labkit.optim."):
                return _OPERATORS[kind.__name__](self)
        raise AttributeError("opt")

    @cached_property
    def fused_opt(self) -> ops.AdamWeightDecay:
        return ops.AdamWeightDecay()

    @cached_property
    def params(self) -> Any:
        return self.parameters

    @cached_property
    def global_step_increase_tensor(self) -> Tensor:
        return Tensor([1], dtypes.int32)

    @cached_property
    def dynamic_decay_flags(self) -> Any:
        decay = vars(self)["weight_decay"]
        if isinstance(decay, tuple):
            return tuple(isinstance(each, Cell) for each in decay)
        return isinstance(decay, Cell)

    @cached_property
    def dynamic_weight_decay(self) -> bool:
        return any(checks.as_list(self.dynamic_decay_flags))

    @cached_property
    def grad_centralization_flags(self) -> tuple[bool, ...]:
        return tuple(index in self._to_centralize for index in range(len(self.parameters)))

    @cached_property
    def grad_centralization(self) -> bool:
        return bool(self._to_centralize)

    @cached_property
    def group_weight_decay(self) -> list[Any]:
        return list(vars(self)["weight_decay"]) if self.is_group else []

    @cached_property
    def param_length(self) -> int:
        return len(self.parameters)

    @cached_property
    def optim_filter(self) -> tuple[bool, ...]:
        return (True,) * len(self.parameters)

    @cached_property
    def ps_parameters(self) -> tuple[bool, ...]:
        return (False,) * len(self.parameters)

    @cached_property
    def cache_enable(self) -> tuple[bool, ...]:
        return (False,) * len(self.parameters)

    @cached_property
    def group_params(self) -> list[Any]:
        return list(self.parameters)

    @cached_property
    def reciprocal_scale(self) -> Tensor:
        return Tensor(1.0 / self.loss_scale)

    @cached_property
    def need_scale(self) -> bool:
        return self.loss_scale != 1

    @cached_property
    def exec_weight_decay(self) -> bool:
        decay = vars(self)["weight_decay"]
        if isinstance(decay, tuple):
            return any(self.decay_flags)
        return isinstance(decay, Cell) or bool(decay > 0)

    @cached_property
    def weight_decay_tensor(self) -> Tensor:
        return Tensor(self.weight_decay)

    @property
    def target(self) -> Any:
        """Where MindSpore would run a sparse update. Here it runs where the weights are."""
        return vars(self).get("_target", get_context("device_target"))

    @target.setter
    def target(self, value: str) -> None:
        self._set_base_target(value)

    def _set_base_target(self, value: str) -> None:
        owner = type(self).__name__
        checks.instance(owner, "target", value, str)
        self._target = checks.one_of(owner, "target", value, ("CPU", "GPU", "Ascend"))

    def get_weight_decay(self) -> Any:
        """Return λ times the loss scale; with groups, one for each parameter."""
        decay = self.weight_decay
        if not self.dynamic_weight_decay:
            return decay
        if isinstance(decay, tuple):
            return tuple(d(self.global_step) if isinstance(d, Cell) else d for d in decay)
        return decay(self.global_step)

    def _overrides(self, *methods: str) -> bool:
        kind: type = type(self)
        return _are_overridden(kind, *methods)

    def flatten_gradients(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        """Return the gradients as they are: parameters are never merged into one buffer."""
        return gradients

    def _grad_sparse_indices_deduplicate(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        return gradients

    def broadcast_params(self, optim_result: Any) -> Any:
        """Return the argument: every process already holds every update."""
        return optim_result
