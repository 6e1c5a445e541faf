"""The modules of `mindspore.device_context`, which differ only in their device and settings."""

import functools
from collections.abc import Callable
from typing import Any

from labkit.compat.served.runtime import hardware
from labkit.runtime import checks
from labkit.runtime.settings import get_context, set_context

_CONFIGS: dict[str, dict[str, type]] = {
    "gpu_config": {
        **dict.fromkeys(["matmul_allow_tf32", "conv_allow_tf32"], bool),
        **dict.fromkeys(["conv_fprop_algo", "conv_wgrad_algo", "conv_dgrad_algo"], str),
    },
    "ascend_config": {
        **dict.fromkeys(["matmul_allow_hf32", "conv_allow_hf32", "op_compile"], bool),
        **dict.fromkeys(["precision_mode", "op_precision_mode", "debug_option"], str),
        **dict.fromkeys(["aoe_tune_mode", "aoe_job_type"], str),
        "execute_timeout": int,
    },
}


def threads_num(num: int) -> None:
    """Store `runtime_num_threads`."""
    set_context(runtime_num_threads=checks.integer("threads_num", "num", num, 1))


def _setter(config: str, name: str, kind: type) -> Callable[..., None]:
    def store(*args: Any, **kwargs: Any) -> None:
        (value,) = (*args, *kwargs.values())  # MindSpore has four names for the one parameter.
        checks.instance(name, "its argument", value, kind)
        options: dict[str, Any] = {config: (get_context(config) or {}) | {name: value}}
        set_context(**options)

    store.__name__, store.__doc__ = name, f"Store `{name}` in `{config}`."
    return store


_SETTERS = {
    name: _setter(config, name, kind)
    for config, kinds in _CONFIGS.items()
    for name, kind in kinds.items()
}
_QUESTIONS = {
    f"_{target.lower()}_{question.__name__}": functools.partial(question, target)
    for target in ("CPU", "GPU", "Ascend")
    for question in (hardware.device_count, hardware.is_available)
}
globals().update(_SETTERS | _QUESTIONS)
__all__ = ["threads_num", *_SETTERS, *_QUESTIONS]
