"""The device's kernels: each checks its operands as CUDA would, and calls the CPU's kernel."""

import contextlib
import re
import warnings

import torch

from tests.simulator import backend, rules
from tests.simulator.memory import (
    CPU_KERNELS,
    NAME,
    host_storage,
    on_device,
    on_host,
    point_at,
)
from tests.simulator.stream import streams

aten = torch.ops.aten
_library = torch.library.Library("aten", "IMPL")
# Made of other kernels on unknown devices, but not so on CUDA.
_WHOLE = re.compile(r"_foreach_.*|convolution(_backward)?|clone|kaiser_window")
_NO_WORK = {"empty", "empty_strided", "resize", "set", "is_set_to"}


class DeviceAssertion(BaseException):
    """No `except` of the code under test may catch it: a real kernel raises nothing."""


def register():
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    for full_name in torch._C._dispatch_get_all_op_names():
        space, _, name = full_name.partition("::")
        packet, _, overload = name.partition(".")
        if space == "aten" and (has(full_name, "CPU") or _WHOLE.fullmatch(packet)):
            operator = getattr(getattr(aten, packet), overload or "default")
            if not has(full_name, "CompositeImplicitAutograd") and name != "_efficientzerotensor":
                _library.impl(name, _kernel_for(operator), "PrivateUse1")
    _library.impl("_efficientzerotensor", torch.zeros, "PrivateUse1")
    _library.impl("copy_", _copy, "PrivateUse1")
    _library.impl("_to_copy", _converted, "PrivateUse1")
    _library.impl("_thnn_fused_lstm_cell", _lstm_cell, "AutogradPrivateUse1")
    _library.impl("_thnn_fused_gru_cell", _gru_cell, "AutogradPrivateUse1")
    with warnings.catch_warnings(action="ignore"):  # That these replace torch's kernels.
        _library.impl("_pin_memory", _pinned, "CPU")
        _library.impl("is_pinned", lambda x, device=None: _is_pinned(x), "CPU")
        # With this, `Module.to` keeps its parameters, as it does on CUDA.
        for key in ("PrivateUse1", "AutogradPrivateUse1"):
            _library.impl("_has_compatible_shallow_copy_type", lambda *_: True, key)


def _kernel_for(operator):
    if operator.is_view:
        return lambda *args, **kwargs: operator.redispatch(CPU_KERNELS, *args, **kwargs)
    return _Kernel(operator)


class _Kernel:
    def __init__(self, operator):
        self.operator = operator
        self.name = operator.overloadpacket.__name__.rstrip("_")
        declared = operator._schema.arguments
        self.names = [each.name for each in declared]
        self.written = [e.name for e in declared if e.alias_info and e.alias_info.is_write]
        self.tensors = [i for i, each in enumerate(declared) if str(each.type) == "Tensor"]
        self.is_random = torch.Tag.nondeterministic_seeded in operator.tags
        self.takes_numbers = self.name in rules.TAKING_NUMBERS or any(
            torch.Tag.pointwise in getattr(operator.overloadpacket, each).tags
            for each in operator.overloadpacket.overloads()
        )

    def __call__(self, *args, **kwargs):
        with torch._C.DisableTorchFunction():
            call = _Call(self, args, kwargs)
            call.check()
            return call.run()


class _Call:
    def __init__(self, kernel, args, kwargs):
        self.kernel, self.name = kernel, kernel.name
        self.given = dict(zip(kernel.names, args, strict=False)) | kwargs
        self.devices, self.strays = set(), []
        self.originals = {}  # By the id of the tensor that stands for each on the host.
        self.generators = []
        self.args = [self.lowered(each) for each in args]
        self.kwargs = {name: self.lowered(each) for name, each in kwargs.items()}
        self.device = next(iter(self.devices), None)

    def lowered(self, value):
        if isinstance(value, torch.Tensor):
            if value.is_cpu:
                self.strays.append(value)
                return value
            self.devices.add(value.device)
            host = on_host(value)
            self.originals[id(host)] = value, host
            return host
        if isinstance(value, list | tuple):
            return [self.lowered(each) for each in value]
        if isinstance(value, torch.device):
            self.devices.add(backend.resolved(value))
            return torch.device("cpu")
        if isinstance(value, torch.UntypedStorage):
            return host_storage(value)
        if isinstance(value, torch._C.Generator):
            self.generators.append(value)
        return value

    def check(self):
        name = self.name
        backend.use()
        strays = [each for each in self.strays if not self.may_be_on_host(each)]
        if strays or len(self.devices) > 1:
            found = sorted(map(str, self.devices | {each.device for each in strays}))
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found at least two devices, "
                f"{found[0]} and {found[1]}! (in {name})"
            )
        if not all(map(backend.is_on_device, self.generators)):
            raise RuntimeError(f"Expected a '{NAME}' device type for generator but found 'cpu'")
        if name in rules.ABSENT:
            raise NotImplementedError(f"Could not run 'aten::{name}' on the '{NAME}' backend.")
        if name in rules.FLOATS_ONLY or name in rules.NO_HALVES:
            kind = self.args[0].dtype
            is_whole = not (kind.is_floating_point or kind.is_complex)
            if is_whole if name in rules.FLOATS_ONLY else kind is torch.float16:
                raise NotImplementedError(f'"{name}_{NAME}" not implemented for {kind}')

    def may_be_on_host(self, tensor):
        if self.name in rules.INDEXING and any(tensor is e for e in self.given["indices"]):
            return True
        is_written = any(tensor is self.given.get(name) for name in self.kernel.written)
        return self.kernel.takes_numbers and not tensor.dim() and not is_written

    def is_waiting(self):
        if self.name in ("masked_fill", "index_fill"):  # They take a value as a number.
            return not getattr(self.given["value"], "is_cpu", True)
        if self.name not in rules.INDEXING:
            return self.name in rules.WAITING and self.given.get("output_size") is None
        indices = [each for each in self.given["indices"] if each is not None]
        has_mask = any(each.element_size() == 1 for each in indices)
        values = self.given.get("values")
        if has_mask and len(indices) == 1 and values is not None and not values.dim():
            return False  # Torch calls `masked_fill_`.
        return has_mask or any(each.is_cpu for each in indices)

    def run(self):
        kernel, stream = self.kernel, streams[self.device.index]
        stream.launched += self.name not in _NO_WORK
        # A number reaches Python bare, and only the packet knows the overload for that.
        is_bare = any(
            not isinstance(self.args[i], torch.Tensor) for i in kernel.tensors if i < len(self.args)
        )
        operator = kernel.operator.overloadpacket if is_bare else kernel.operator
        if self.name == "convolution_backward" and max(self.given["stride"]) > 1:
            self.args[:2] = map(_channels_first, self.args[:2])  # Or oneDNN may crash.
        draws = kernel.is_random and not self.generators
        try:
            with backend.drawing_on(self.device) if draws else contextlib.nullcontext():
                result = operator(*self.args, **self.kwargs)
        except (IndexError, RuntimeError) as error:
            if self.name in rules.ASSERTING and re.search(rules.BAD_VALUE, str(error)):
                raise DeviceAssertion(f"{self.name}: {error}") from None
            raise
        if self.is_waiting():
            stream.wait(self.name)
        for tensor, host in self.originals.values() if kernel.written else ():
            if (tensor.shape, tensor.data_ptr()) != (host.shape, host.data_ptr()) or (
                tensor.stride() != host.stride()
            ):
                point_at(tensor, host)
        return self.raised(result)

    def raised(self, value):
        if isinstance(value, torch.Tensor):
            if id(value) in self.originals:
                return self.originals[id(value)][0]
            backend.check_type(value.dtype)
            return on_device(value, self.device)
        if isinstance(value, list | tuple):
            return type(value)(self.raised(each) for each in value)
        return value


def _channels_first(tensor):
    return tensor.clone(memory_format=torch.contiguous_format)


def _copy(target, source, non_blocking=False):
    with torch._C.DisableTorchFunction():
        backend.use()
        if not isinstance(source, torch.Tensor):
            return target.fill_(source)
        to, of = (each if each.is_cpu else on_host(each) for each in (target, source))
        stream = streams[(source if target.is_cpu else target).device.index]
        if target.is_cpu and non_blocking and _is_pinned(target):
            stream.copy_later(to, of)
            return target
        stream.launched += 1
        to.copy_(of)
        # CUDA stages small copies from unpinned memory, and may hold the host up for others.
        is_staged = source.is_cpu and (_is_pinned(source) or source.nbytes <= 2**16)
        if target.numel() and (target.is_cpu or source.is_cpu) and not (non_blocking and is_staged):
            stream.wait("a copy to the host" if target.is_cpu else "a copy from the host")
        return target


def _converted(source, *, device=None, non_blocking=False, pin_memory=None, **options):
    with torch._C.DisableTorchFunction():
        device = source.device if device is None else device
        if source.is_meta:
            raise NotImplementedError("Cannot copy out of meta tensor; no data!")
        host = source if source.is_cpu else on_host(source)
        target = torch.empty_like(host, device="meta" if device.type == "meta" else None, **options)
        if device.type == NAME:
            backend.check_type(target.dtype)
            target = on_device(target, backend.resolved(device))
        elif non_blocking:
            target.untyped_storage().is_pinned_for_sim = True
        return target if target.is_meta else _copy(target, source, non_blocking)


def _pinned(tensor, device=None):
    backend.use()
    copy = tensor.clone()
    copy.untyped_storage().is_pinned_for_sim = True
    return copy


def _is_pinned(tensor):
    return hasattr(tensor.untyped_storage(), "is_pinned_for_sim")


# Torch expects these two of every GPU, and has no CPU kernel for them.


def _lstm_cell(from_input, from_state, cell, input_bias=None, state_bias=None):
    gates = _biased(from_input, input_bias) + _biased(from_state, state_bias)
    entering, keeping, new, leaving = gates.chunk(4, 1)
    cell = keeping.sigmoid() * cell + entering.sigmoid() * new.tanh()
    return leaving.sigmoid() * cell.tanh(), cell, gates


def _gru_cell(from_input, from_state, state, input_bias=None, state_bias=None):
    given = _biased(from_input, input_bias).chunk(3, 1)
    held = _biased(from_state, state_bias).chunk(3, 1)
    reset, update = (given[0] + held[0]).sigmoid(), (given[1] + held[1]).sigmoid()
    new = (given[2] + reset * held[2]).tanh()
    return new + update * (state - new), from_input


def _biased(gates, bias):
    return gates if bias is None else gates + bias
