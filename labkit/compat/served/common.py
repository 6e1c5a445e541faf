"""The compiler's entry points and decorators, and the seeds of operators."""

import gc
import weakref
from typing import Any, TypeVar

from labkit.core.cell import Cell
from labkit.core.gradients import Mutable
from labkit.core.rehearsal import rehearse
from labkit.core.sparse import COOTensor
from labkit.core.tensor import Tensor
from labkit.runtime import checks, devices, parallel
from labkit.runtime.settings import compute_device
from labkit.train.distributed.strategies import strategies_of

T = TypeVar("T")

__all__ = [
    "SparseTensor",
    "_cell_graph_executor",
    "_executor",
    "_get_graph_seed",
    "_pynative_executor",
    "jit_class",
    "lazy_inline",
    "ms_class",
    "ms_memory_recycle",
    "mutable",
]


class _GraphExecutor:
    def __init__(self) -> None:
        self._strategies: weakref.WeakKeyDictionary[Cell, Any] = weakref.WeakKeyDictionary()

    def compile(
        self,
        obj: Any,
        *args: Any,
        phase: str = "predict",
        do_convert: bool = True,
        auto_parallel_mode: bool = False,
        jit_config_dict: Any = None,
        **kwargs: Any,
    ) -> tuple[str, bool]:
        """Check that a cell can take these inputs, and change nothing. Return (phase, True)."""
        checks.function("compile", "obj", obj, "a Cell")
        if parallel.is_automatic() and isinstance(obj, Cell):
            self._strategies[obj] = strategies_of(obj, args, kwargs)
        else:
            rehearse(obj, args, kwargs)
        return checks.instance("compile", "phase", phase, str), True

    def _get_shard_strategy(self, obj: Cell) -> dict[str, list[list[int]]]:
        """Return what `shard_strategies` would, for the inputs that the cell was compiled with."""
        if obj not in self._strategies:
            raise RuntimeError("_get_shard_strategy: compile the cell in an automatic mode first.")
        return self._strategies[obj]

    _get_strategy = _get_shard_strategy

    def __call__(self, obj: Any, *args: Any, phase: str = "predict") -> Any:
        return obj(*args)

    run = __call__


class _EagerExecutor:
    def sync(self) -> None:
        """Wait until the device has done its work."""
        devices.synchronize(compute_device())


_executor = _cell_graph_executor = _GraphExecutor()
_pynative_executor = _EagerExecutor()


def jit_class(cls: T) -> T:
    """Return the class: any may be used in a `construct`."""
    checks.instance("jit_class", "cls", cls, type, "a class")
    return cls


ms_class = jit_class


def lazy_inline(fn: Any = None, attrs: Any = None, policy: Any = None) -> Any:
    """Return the constructor: there is no graph whose parts could be shared."""
    return lazy_inline if fn is None else fn


def mutable(input_data: Any, dynamic_len: bool = False) -> Any:
    """Mark a tuple or list of tensors as an input that has a gradient, and is no constant."""
    checks.boolean("mutable", "dynamic_len", dynamic_len)
    if isinstance(input_data, dict):
        raise NotImplementedError("labkit's mutable takes tuples and lists, but no dict.")
    return Mutable(map(mutable, input_data)) if isinstance(input_data, tuple | list) else input_data


def ms_memory_recycle() -> None:
    """Give unused memory back."""
    gc.collect()
    devices.release_cached_memory(compute_device())


class SparseTensor(COOTensor):
    """MindSpore 1's name for `COOTensor`, whose shape was `dense_shape`."""

    def __init__(
        self, indices: Tensor, values: Tensor, dense_shape: Any = None, *, shape: Any = None
    ) -> None:
        super().__init__(indices, values, shape if dense_shape is None else dense_shape)


def _get_graph_seed(op_seed: int | None, kernel_name: str) -> tuple[int, int]:
    """Return the two seeds for a random operator. With (0, 0) it follows `set_seed`."""
    return 0, checks.integer(kernel_name, "op_seed", op_seed or 0, 0)
