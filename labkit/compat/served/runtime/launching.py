"""How MindSpore launches its kernels. None of it can change a result, so it is only checked."""

from typing import Any

from labkit.runtime import checks
from labkit.runtime.settings import set_context


def launch_blocking() -> None:
    """Store `pynative_synchronize`."""
    set_context(pynative_synchronize=True)


def dispatch_threads_num(threads_num: int) -> None:
    """Store `inter_op_parallel_num`."""
    count = checks.integer("dispatch_threads_num", "threads_num", threads_num, 1)
    set_context(inter_op_parallel_num=count)


def set_cpu_affinity(
    enable_affinity: bool,
    affinity_cpu_list: Any = None,
    module_to_cpu_dict: Any = None,
    bind_file: Any = None,
) -> None:
    """MindSpore would tie its own threads to these cores."""
    checks.boolean("set_cpu_affinity", "enable_affinity", enable_affinity)


def set_kernel_launch_group(thread_num: int = 2, kernel_group_num: int = 8) -> None:
    """MindSpore would launch kernels from several threads."""
    checks.integer("set_kernel_launch_group", "thread_num", thread_num, 1)
    checks.integer("set_kernel_launch_group", "kernel_group_num", kernel_group_num, 1)


def set_kernel_launch_capture(enable_capture_graph: bool, op_capture_skip: Any = None) -> None:
    """MindSpore would record and replay its kernels. labkit decides that by `capture`."""
    checks.boolean("set_kernel_launch_capture", "enable_capture_graph", enable_capture_graph)
