"""The private names of torch that labkit uses, under plain ones.

What every step needs is an alias, and costs nothing. What only one feature needs is looked up when
it is called, so that labkit still imports if torch drops it.
"""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch.nn import Module
from torch.nn.modules import module as _modules
from torch.overrides import _get_current_function_mode_stack, _pop_mode, _push_mode
from torch.utils import _device, _python_dispatch, _pytree

Hook = Callable[..., Any]

# Nests of tuples, lists and dicts.

pytree = _pytree


def broadcast_to_leaves(nest: Any, structure: pytree.TreeSpec) -> list[Any] | None:
    """Repeat a nest's values for each leaf of a deeper structure. None if they do not fit."""
    return _pytree._broadcast_to_and_flatten(nest, structure)


# Kernels. Those over lists of tensors launch once for the whole list.

foreach_add = torch._foreach_add
foreach_add_ = torch._foreach_add_
foreach_addcmul_ = torch._foreach_addcmul_
foreach_copy_ = torch._foreach_copy_
foreach_div = torch._foreach_div
foreach_div_ = torch._foreach_div_
foreach_mul = torch._foreach_mul
foreach_mul_ = torch._foreach_mul_
foreach_norm = torch._foreach_norm
foreach_sqrt = torch._foreach_sqrt
foreach_zero_ = torch._foreach_zero_
fused_adamw_ = torch._fused_adamw_
fused_sgd_ = torch._fused_sgd_


def ctc_loss_and_table(*arguments: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """The public function keeps the table of log-probabilities to itself."""
    return torch._ctc_loss(*arguments)


def standard_gamma(alpha: torch.Tensor, generator: torch.Generator | None) -> torch.Tensor:
    """The public distribution takes no generator."""
    return torch._standard_gamma(alpha, generator)


def onednn_linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """`F.linear` without a gradient. It is up to twice as quick as MKL's on AMD's processors."""
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", (), "")


def cpu_computes_in(dtype: torch.dtype) -> bool:
    """Tell whether oneDNN is known to have kernels for a half precision on this processor."""
    name = "_is_mkldnn_fp16_supported" if dtype is torch.float16 else "_is_mkldnn_bf16_supported"
    is_supported = getattr(torch.ops.mkldnn, name, None)
    return torch.backends.mkldnn.is_available() and is_supported is not None and is_supported()


# Tensors and their memory.

version_of: Callable[[torch.Tensor], int] = operator.attrgetter("_version")
base_of: Callable[[torch.Tensor], torch.Tensor | None] = operator.attrgetter("_base")
gradient_hooks_of: Callable[[torch.Tensor], Any] = operator.attrgetter("_backward_hooks")
shares_memory: Callable[[torch.Tensor, torch.Tensor], bool] = torch._C._is_alias_of  # type: ignore[attr-defined]
is_batched = torch._C._functorch.is_batchedtensor  # By `vmap`.


def storage_id(tensor: torch.Tensor) -> int:
    """Unlike its address, this also tells apart storages that are empty, or on `meta`."""
    return tensor.untyped_storage()._cdata


def use_counts(tensor: torch.Tensor) -> tuple[int, int]:
    """Count torch's own references to a tensor, and those to its storage."""
    return tensor._use_count(), torch._C._storage_Use_Count(tensor.untyped_storage()._cdata)  # type: ignore[attr-defined]


# Modules. The tables are the live ones, with None for a member that is declared and absent.

TorchLoss = torch.nn.modules.loss._Loss
FunctionBase: Any = torch.autograd.function._SingleLevelFunction  # `Function.apply` ends in its.
COMPILED_CHILD = "_orig_mod"  # The name under which `torch.compile`'s wrapper holds its module.
SCHEDULER_PROGRESS = ("last_epoch", "_step_count", "_last_lr")  # The attributes that a step moves.
_HOOK_TABLES = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")

own_parameters: Callable[[Module], dict[str, Any]] = lambda module: vars(module)["_parameters"]  # noqa: E731
own_buffers: Callable[[Module], dict[str, Any]] = operator.attrgetter("_buffers")
own_modules: Callable[[Module], dict[str, Any]] = operator.attrgetter("_modules")
backward_hooks: Callable[[Module], dict[int, Hook]] = operator.attrgetter("_backward_hooks")
backward_pre_hooks: Callable[[Module], dict[int, Hook]] = operator.attrgetter("_backward_pre_hooks")


def share_tables(module: Module, source: Module) -> None:
    """Give a module the very parameters, buffers and children of another, now and later."""
    vars(module).update(
        _parameters=source._parameters, _buffers=source._buffers, _modules=source._modules
    )


def forward_pre_hooks(module: Module) -> list[tuple[Hook, bool]]:
    """Return each hook, and whether it takes the keyword arguments too."""
    with_keywords = module._forward_pre_hooks_with_kwargs
    return [(hook, key in with_keywords) for key, hook in module._forward_pre_hooks.items()]


def forward_hooks(module: Module) -> list[tuple[Hook, bool]]:
    """Return each hook, and whether it takes the keyword arguments too."""
    with_keywords = module._forward_hooks_with_kwargs
    return [(hook, key in with_keywords) for key, hook in module._forward_hooks.items()]


def has_hooks(module: Module) -> bool:
    return any(getattr(module, name) for name in _HOOK_TABLES)


def has_global_forward_hooks() -> bool:
    return bool(_modules._global_forward_hooks or _modules._global_forward_pre_hooks)


def is_compiled(module: Module) -> bool:
    """Tell the wrapper that `torch.compile` returns, or a module that was compiled in place."""
    return COMPILED_CHILD in module._modules or module._compiled_call_impl is not None


# Data loaders.


def workers_of(loader: Any) -> Any:
    """Return what holds a DataLoader's persistent workers, or None while it has none."""
    return loader._iterator if isinstance(loader, torch.utils.data.DataLoader) else None


def set_workers(loader: torch.utils.data.DataLoader[Any], workers: Any) -> None:
    """Put back what `workers_of` gave. After None, the next pass starts new workers."""
    loader._iterator = workers


def set_index_sampler(loader: torch.utils.data.DataLoader[Any], batch_sampler: Any) -> None:
    """Have the next pass draw from this one, also with persistent workers. Torch forbids that."""
    vars(loader)["batch_sampler"] = batch_sampler
    if loader._iterator is not None:
        loader._iterator._index_sampler = batch_sampler


# The dispatcher.

DispatchMode = _python_dispatch.TorchDispatchMode
count_dispatch_modes = torch._C._len_torch_dispatch_stack


class EagerDispatchMode(DispatchMode):
    """A mode that is never entered within `torch.compile`."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports its compiler, which takes seconds."""
        return False


def current_dispatch_mode() -> Any:
    return _python_dispatch._get_current_dispatch_mode()


function_modes: Callable[[], list[Any]] = _get_current_function_mode_stack


def set_outermost_mode(mode: Any, is_on: bool) -> None:
    """Enter or leave a function mode beneath the others, whose `with` blocks then stay in order."""
    others = [each for each in function_modes() if each is not mode]
    for _ in function_modes():
        _pop_mode()
    if is_on:  # The default device insists on being the first.
        others.insert(_device.CURRENT_DEVICE is not None, mode)
    for each in others:
        _push_mode(each)


def without_function_modes() -> contextlib.AbstractContextManager[Any]:
    """A mode that sees the inspector's own measuring makes a sampled step a tenth slower."""
    return torch._C.DisableTorchFunction()


def is_in_a_transform() -> bool:
    """Within `vmap` or `torch.func.grad`, values cannot be read, and weights are stand-ins."""
    return torch._C._functorch.peek_interpreter_stack() is not None


def is_in_forward_mode() -> bool:
    """Tensors may then carry tangents."""
    return torch.autograd.forward_ad._current_level >= 0


def is_in_backward() -> bool:
    """Gradient checkpointing calls layers again from there."""
    return torch._C._current_graph_task_id() != -1


def below_autograd() -> contextlib.AbstractContextManager[Any]:
    """Within it, kernels record no graph and count no versions, whatever the grad mode."""
    return torch._C._AutoDispatchBelowADInplaceOrView()


def declared_arguments(kernel: Any) -> list[Any]:
    """Each has a `name`, and an `alias_info` that says whether the kernel writes to it."""
    return kernel._schema.arguments


def is_composite(kernel: Any) -> bool:
    """Tell a kernel that is made of others."""
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    return torch._C._dispatch_has_kernel_for_dispatch_key(kernel.name(), key)


def run_composite(kernel: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call the kernels that eager torch would: `kernel.decompose` prefers the compiler's."""
    return kernel._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


# CUDA graphs.


def stop_allocating_to_pool(device_index: int, pool: Any) -> None:
    """After a failed capture the allocator would wait for its end, and never free its cache."""
    with contextlib.suppress(RuntimeError):  # The capture has got that far by itself.
        torch._C._cuda_endAllocateToPool(device_index, pool)


# Export. These imports take seconds.


def decompositions(kernels: Sequence[Any]) -> dict[Any, Any]:
    """Return torch's formulas for kernels, in terms of simpler ones."""
    from torch._decomp import get_decompositions

    return get_decompositions(kernels)


@contextlib.contextmanager
def recurrences_of_any_length() -> Iterator[None]:
    """As torch's exporter does when it traces by itself. Otherwise the length would be fixed."""
    from torch.export import _patches

    with (
        _patches.register_lstm_while_loop_decomposition(),
        _patches.register_gru_while_loop_decomposition(),
    ):
        yield


def slices_of_any_length() -> contextlib.AbstractContextManager[Any]:
    """Otherwise the trace assumes that a free axis is shorter than a bound, if its example is."""
    from torch.fx.experimental import _config

    return _config.patch(backed_size_oblivious=True)  # type: ignore[attr-defined]


# Ranks.


def default_store() -> Any:
    """Return the store through which all ranks have met."""
    return dist.distributed_c10d._get_default_store()


def set_backend(group: Any, device: torch.device, kind: Any, backend: Any) -> None:
    """Make a bare `ProcessGroup` run its collectives on a backend."""
    group._set_default_backend(kind)
    group._register_backend(device, kind, backend)
