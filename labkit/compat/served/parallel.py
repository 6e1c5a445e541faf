"""The private view of the parallel context, and the settings of MindSpore's strategy search.

labkit searches for no strategy, so the latter are checked, stored and have no effect.
"""

import functools
from collections.abc import Callable
from typing import Any

from labkit.core.hints import refuse_parameter_server
from labkit.runtime import checks
from labkit.runtime.parallel import (
    OLD_NAMES,
    Declarations,
    declared,
    get_auto_parallel_context,
    set_auto_parallel_context,
)

# fmt: off
__all__ = [
    "_get_device_num", "_get_enable_parallel_optimizer", "_get_full_batch", "_get_global_rank",
    "_get_gradients_mean", "_get_mirror_mean", "_get_parallel_mode", "_get_parameter_broadcast",
    "_get_pipeline_stages", "_reset_op_id", "_set_has_initializer", "_set_multi_subgraphs",
    "auto_parallel_context", "get_algo_parameters", "get_cost_model_context", "get_ps_context",
    "reset_algo_parameters", "reset_cost_model_context", "reset_ps_context", "set_algo_parameters",
    "set_cost_model_context", "set_ps_context",
]
# fmt: on

_get_device_num = functools.partial(declared.get, "device_num")
_get_global_rank = functools.partial(declared.get, "global_rank")
_get_parallel_mode = functools.partial(declared.get, "parallel_mode")
_get_gradients_mean = _get_mirror_mean = functools.partial(declared.get, "gradients_mean")
_get_full_batch = functools.partial(declared.get, "full_batch")
_get_parameter_broadcast = functools.partial(declared.get, "parameter_broadcast")
_get_pipeline_stages = functools.partial(declared.get, "pipeline_stages")
_get_enable_parallel_optimizer = functools.partial(declared.get, "enable_parallel_optimizer")

_algorithm = Declarations(
    "set_algo_parameters",
    fully_use_devices=True,
    elementwise_op_strategy_follow=False,
    tensor_slice_align_enable=False,
    tensor_slice_align_size=16,
    enable_algo_approxi=False,
    algo_approxi_epsilon=0.1,
)
set_algo_parameters, get_algo_parameters = _algorithm.set, _algorithm.get
reset_algo_parameters = _algorithm.reset

_costs = Declarations(
    "set_cost_model_context",
    run_phase=0,
    multi_subgraphs=False,
    device_memory_capacity=16.0 * 2**30,
    costmodel_alpha=1.0,
    costmodel_beta=400.0,
    costmodel_gamma=0.001,
    costmodel_communi_threshold=2048.0,
    costmodel_communi_const=3072.0,
    costmodel_communi_bias=1024.0,
    costmodel_allreduce_fusion_algorithm=0,
    costmodel_allreduce_fusion_times=0,
    costmodel_allreduce_fusion_tail_percent=0.1,
    costmodel_allreduce_fusion_tail_time=0.1,
    costmodel_allreduce_fusion_allreduce_inherent_time=0.1,
    costmodel_allreduce_fusion_allreduce_bandwidth=0.1,
    costmodel_allreduce_fusion_computation_time_parameter=0.1,
)
set_cost_model_context, get_cost_model_context = _costs.set, _costs.get
reset_cost_model_context = _costs.reset

_servers = Declarations("set_ps_context", enable_ps=False, ms_role="MS_WORKER")
get_ps_context, reset_ps_context = _servers.get, _servers.reset


def set_ps_context(**options: Any) -> None:
    """Accept `enable_ps=False`. Anything else asks for parameter servers."""
    if options not in ({}, {"enable_ps": False}):
        refuse_parameter_server()


def _set_multi_subgraphs(multi_subgraph: bool = True) -> None:
    _costs.set(multi_subgraphs=multi_subgraph)


def _reset_op_id() -> None:
    """Restart the numbering of a graph's operators. There is no graph."""


def _set_has_initializer(has_initializer: bool) -> None:
    """Say whether some weight still waits for its values. None does."""
    checks.boolean("_set_has_initializer", "has_initializer", has_initializer)


class _Context:
    """Has `get_<key>()`, `set_<key>(value)` and `get_<key>_is_set()` for each setting."""

    def set_all_reduce_fusion_split_indices(self, indices: list[int], group: str = "") -> None:
        set_auto_parallel_context(all_reduce_fusion_config=indices)

    def get_all_reduce_fusion_split_indices(self, group: str = "") -> list[int]:
        return declared.get("all_reduce_fusion_config")

    def reset(self) -> None:
        declared.reset()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        verb, _, rest = name.partition("_")
        key = rest.removesuffix("_is_set")
        if verb not in ("get", "set") or OLD_NAMES.get(key, key) not in declared.defaults:
            raise AttributeError(f"labkit lacks auto_parallel_context().{name}.")
        if verb == "set":
            return lambda value: set_auto_parallel_context(**{key: value})
        if key != rest:
            return lambda: key in declared.given
        return lambda: get_auto_parallel_context(key)


auto_parallel_context = _Context
