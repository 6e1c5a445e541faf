"""The process-wide context: execution mode, device target and version profile."""

import dataclasses
import functools
import os
import re
import warnings
from collections.abc import Callable
from typing import Any

import torch

from labkit.runtime import checks

GRAPH_MODE = 0
PYNATIVE_MODE = 1
UNCHANGED: Any = checks.Default.UNCHANGED


@dataclasses.dataclass(slots=True)
class Settings:
    """What `set_context` has set."""

    mode: int = PYNATIVE_MODE
    device_target: str | None = None
    device_id: int = 0
    profile: str = "classic"
    default_init: str = "fan_in"
    broadcast_labels: bool = False
    deterministic: str = "OFF"
    capture: str = "auto"
    jit_level: str = "O0"
    runs: str | bool | None = None
    rewind_memory: int = 512 * 2**20
    is_served: bool = False  # No option of `set_context`: `compat.install` sets it.
    # These steer MindSpore's compiler and runtime. They cannot change a result, and labkit has no
    # use for them, so they are only stored.
    save_graphs: bool | int = False
    save_graphs_path: str = "."
    enable_graph_kernel: bool = False
    max_call_depth: int = 1000
    reserve_class_name_in_scope: bool = True
    enable_mem_reuse: bool = True
    enable_dynamic_memory: bool = True
    enable_hccl: bool = False
    enable_task_sink: bool = True
    enable_loop_sink: bool = True
    enable_ir_fusion: bool = True
    enable_profiling: bool = False
    enable_auto_mixed_precision: bool = False  # Only Ascend's compiler ever obeyed it.
    enable_reduce_precision: bool = True
    enable_sparse: bool = False
    enable_dump: bool = False
    enable_compile_cache: bool = False
    check_bprop: bool = False  # The gradients that a `bprop` returns are always checked.
    grad_for_scalar: bool = False
    precompile_only: bool = False
    pynative_synchronize: bool = False
    disable_format_transform: bool = False
    support_binary: bool = False
    save_graph_dot: bool = False
    load_compile_cache: bool = False
    save_compile_cache: bool = False
    graph_kernel_flags: str = ""
    auto_tune_mode: str = "NO_TUNE"
    max_device_memory: str = "1024GB"
    variable_memory_max_size: str = "0"
    mempool_block_size: str = "1GB"
    memory_optimize_level: str = "O0"
    memory_offload: str = "OFF"
    compile_cache_path: str = ""
    save_dump_path: str = "."
    print_file_path: str = ""
    profiling_options: str = "training_trace"
    env_config_path: str = ""
    op_timeout: int = 900
    runtime_num_threads: int = 30
    inter_op_parallel_num: int = 0
    jit_syntax_level: int = 2
    ascend_config: dict[str, Any] | None = None
    gpu_config: dict[str, Any] | None = None
    jit_config: dict[str, Any] | None = None


settings = Settings()
_is_kept_to_cpu = False
_gpu_process: int | None = None  # The one that has chosen a GPU. Its forks cannot use that.


def _runs_folder(owner: str, name: str, value: Any) -> str | bool | None:
    if value is None or isinstance(value, bool):
        return value
    return str(checks.path(owner, name, value).absolute())


def _bytes(owner: str, name: str, value: Any) -> int:
    if not isinstance(value, str):
        return checks.integer(owner, name, value, 0)
    if not (found := re.fullmatch(r"(\d+\.?\d*) *([KMGT]?)I?B", value.strip().upper())):
        raise ValueError(checks.complaint(owner, name, "a size such as '2GB', or bytes", value))
    return int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " "))


_BY_TYPE: dict[Any, Callable[[str, str, Any], Any]] = {
    bool: checks.boolean,
    int: functools.partial(checks.integer, minimum=0),
    str: functools.partial(checks.instance, kind=str),
    dict[str, Any] | None: functools.partial(checks.instance, kind=dict),
}
_CHECKS: dict[str, Callable[[str, str, Any], Any]] = {
    **{f.name: _BY_TYPE[f.type] for f in dataclasses.fields(Settings) if f.type in _BY_TYPE},
    "mode": functools.partial(checks.integer, minimum=GRAPH_MODE, maximum=PYNATIVE_MODE),
    "device_target": functools.partial(checks.one_of, choices=("CPU", "GPU", "Ascend")),
    "device_id": functools.partial(checks.integer, minimum=0, maximum=4095),
    "profile": functools.partial(checks.one_of, choices=("classic", "current")),
    "default_init": functools.partial(checks.one_of, choices=("fan_in", "normal")),
    "jit_level": functools.partial(checks.one_of, choices=("O0", "O1", "O2")),
    "capture": functools.partial(checks.one_of, choices=("auto", "on", "off")),
    "deterministic": functools.partial(checks.one_of, choices=("ON", "OFF")),
    "save_graphs": functools.partial(checks.instance, kind=int, expected="a bool or an int"),
    "runs": _runs_folder,
    "rewind_memory": _bytes,
    "max_call_depth": functools.partial(checks.integer, minimum=1),
}
del _CHECKS["is_served"]
SETTING_NAMES = tuple(_CHECKS)
# A program that turns one of these on expects files, or results, that it would not get.
_ONLY_OFF = (
    "enable_profiling",
    "enable_dump",
    "grad_for_scalar",
    "precompile_only",
    "print_file_path",
)


def set_context(
    *,
    mode: int = UNCHANGED,
    device_target: str = UNCHANGED,
    device_id: int | None = UNCHANGED,
    profile: str = UNCHANGED,
    default_init: str = UNCHANGED,
    broadcast_labels: bool = UNCHANGED,
    deterministic: str = UNCHANGED,
    capture: str = UNCHANGED,
    jit_level: str = UNCHANGED,
    runs: str | os.PathLike[str] | bool | None = UNCHANGED,
    rewind_memory: str | int = UNCHANGED,
    **others: Any,
) -> None:
    """Change process-wide settings. If one option is invalid, none is applied.

    Args:
        mode: `PYNATIVE_MODE` (the default) or `GRAPH_MODE`. They differ in little.
        device_target: `"CPU"`, `"GPU"` or `"Ascend"`. The last two mean the GPU that torch
            finds; without one they warn once and compute on the CPU.
        device_id: Which GPU to use.
        profile: `"classic"` (MindSpore 1.x and 2.0) or `"current"` (2.10), where they disagree.
        default_init: `"fan_in"` for U(±1/√fan_in), or `"normal"` for N(0, 0.01²) weights.
        broadcast_labels: Let a built-in loss compare outputs of shape (N, 1) with labels of shape
            (N,) in all N×N pairs, as MindSpore does. By default they are lined up.
        deterministic: `"ON"` asks torch for kernels whose results repeat exactly.
        capture: Whether `Model` replays a step without its Python where that is safe: `"auto"` on
            a GPU if it is also quicker, `"on"` or `"off"`. See `Model.explain`.
        jit_level: `"O2"` also compiles the replayed passes with Inductor.
        runs: The folder to keep runs in, True for `labkit-runs`, or False to keep none. By default
            `LABKIT_RUNS` decides, and without that only a notebook keeps them.
        rewind_memory: How much host memory each model may use for the snapshots of
            `Model.rewind`, as in `"2GB"`. The default is 512 MB, and 0 keeps none.
        others: MindSpore's settings for its compiler and runtime, which are checked and stored.

    >>> set_context(mode=GRAPH_MODE, device_target="CPU")
    >>> get_context("device_target")
    'CPU'
    """
    options = given_options(locals())
    if options.get("device_target") == "Davinci":  # Ascend's first name.
        options["device_target"] = "Ascend"
    if "device_id" in options and options["device_id"] is None:  # A common argparse default.
        del options["device_id"]
    checked = {
        key: _CHECKS[_known_key("set_context", key)]("set_context", key, value)
        for key, value in options.items()
    }
    checks.unsupported("set_context", **{key: checked.get(key) or None for key in _ONLY_OFF})
    proposed = dataclasses.replace(settings, **checked)
    _resolve_device(proposed.device_target, proposed.device_id)
    for key, value in checked.items():
        setattr(settings, key, value)
    if "deterministic" in checked:
        torch.use_deterministic_algorithms(settings.deterministic == "ON", warn_only=True)


def get_context(attr_key: str) -> Any:
    """Return a setting as it was set, whatever device really computes."""
    value = getattr(settings, _known_key("get_context", attr_key))
    if attr_key == "device_target" and value is None:
        return "CPU" if compute_device().type == "cpu" else "GPU"
    return value


def set_device(device_target: str, device_id: int | None = None) -> None:
    """`set_context` for the device alone."""
    set_context(device_target=device_target, device_id=device_id)


def compute_device() -> torch.device:
    """Return the torch device on which new tensors are made."""
    return _resolve_device(settings.device_target, settings.device_id)


def keep_to_the_cpu() -> None:
    """For a process that only prepares data for another."""
    global _is_kept_to_cpu
    _is_kept_to_cpu = True
    _resolve_device.cache_clear()


def is_classic() -> bool:
    return settings.profile == "classic"


def is_served() -> bool:
    """Tell whether `mindspore` is served. Its programs rely on pitfalls that others are spared."""
    return settings.is_served


def given_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the options that a setter was given, from its `locals()`. `others` holds the rest."""
    named = {key: value for key, value in arguments.items() if value is not UNCHANGED}
    others = named.pop("others")
    return named | others


def _known_key(owner: str, key: str) -> str:
    if key not in _CHECKS:
        raise ValueError(
            f"{owner}: there is no setting {key!r}.{checks.suggestion(key, _CHECKS)} "
            f"The settings are {', '.join(sorted(_CHECKS))}."
        )
    return key


@functools.cache
def _resolve_device(target: str | None, device_id: int) -> torch.device:
    global _gpu_process
    if target == "CPU" or _is_kept_to_cpu or torch.utils.data.get_worker_info() is not None:
        return torch.device("cpu")
    if _gpu_process not in (None, os.getpid()):
        warnings.warn(
            "A forked process cannot use its parent's GPU, so labkit computes on the CPU in this "
            "one. Start it with the method 'spawn' to use the GPU.",
            stacklevel=3,
        )
        return torch.device("cpu")
    if override := os.environ.get("LABKIT_DEVICE"):
        device = _usable_device(override)
    elif (gpu := torch.accelerator.current_accelerator(check_available=True)) is not None:
        last = torch.accelerator.device_count() - 1
        device = torch.device(
            gpu.type, checks.integer("set_context", "device_id", device_id, 0, last)
        )
    else:
        device = torch.device("cpu")
        if target is not None:
            _warn_no_gpu()
    if device.type != "cpu":
        _gpu_process = os.getpid()
    return device


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resolve_device.cache_clear)


def _usable_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(
            f"LABKIT_DEVICE must name a device that torch can use here, such as 'cpu' or "
            f"'cuda:0', but is {name!r}."
        ) from error


@functools.cache
def _warn_no_gpu() -> None:
    warnings.warn("No GPU is available, so labkit computes on the CPU.", stacklevel=4)
