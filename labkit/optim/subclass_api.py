"""What optimizers written for MindSpore read from their base class."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from labkit.core.tensor import Tensor
from labkit.ops import HyperMap, Map
from labkit.runtime import checks
from labkit.runtime.settings import settings


class SubclassSupport:
    """Every process updates every parameter, so the settings for sharing that work are all off."""

    parameters: Any
    loss_scale: float
    weight_decay: Any
    decay_flags: tuple[bool, ...]

    use_parallel = False
    dynamic_weight_decay = False
    unique = True  # Rows that a sparse gradient repeats are always summed.
    map_, map_reverse = Map(), Map(None, True)
    hyper_map, hyper_map_reverse = HyperMap(), HyperMap(None, True)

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
        decay = self.weight_decay
        return any(self.decay_flags) if isinstance(decay, tuple) else decay > 0

    @cached_property
    def weight_decay_tensor(self) -> Tensor:
        return Tensor(self.weight_decay)

    @property
    def target(self) -> Any:
        """Where MindSpore would run a sparse update. Here it runs where the weights are."""
        return vars(self).get("_target", settings.device_target)

    @target.setter
    def target(self, value: str) -> None:
        self._set_base_target(value)

    def _set_base_target(self, value: str) -> None:
        owner = type(self).__name__
        checks.instance(owner, "target", value, str)
        self._target = checks.one_of(owner, "target", value, ("CPU", "GPU", "Ascend"))

    def get_weight_decay(self) -> Any:
        """Return λ times the loss scale; with groups, one for each parameter."""
        return self.weight_decay

    def flatten_gradients(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        """Return the gradients as they are: parameters are never merged into one buffer."""
        return gradients

    def _grad_sparse_indices_deduplicate(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        return gradients

    def broadcast_params(self, optim_result: Any) -> Any:
        """Return the argument: every process already holds every update."""
        return optim_result
