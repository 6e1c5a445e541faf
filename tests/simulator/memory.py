"""The device's memory: host storages, each under a second name that carries the device."""

import ctypes

import torch

NAME = "sim"
CPU_KERNELS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_HOST = torch.device("cpu")
_DLPACK_EXTENSION_DEVICE = 12
_SET = torch.ops.aten.set_.source_Storage_storage_offset
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def on_host(tensor):
    """Return a host tensor over the same memory."""
    host = torch.empty(0, dtype=tensor.dtype, device=_HOST)
    storage = host_storage(tensor.untyped_storage())
    host.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
    return _with_flags_of(tensor, host)


def on_device(host, device):
    """Return a tensor on the device over the same memory."""
    if device.index:  # Only DLPack can make a tensor with another index than 0.
        capsule = torch.utils.dlpack.to_dlpack(torch.empty(1, dtype=host.dtype, device=_HOST))
        place = (ctypes.c_int * 2).from_address(_pointer_in(capsule, b"dltensor") + 8)
        place[:] = _DLPACK_EXTENSION_DEVICE, device.index
        blank = torch._C._from_dlpack(capsule)
    else:
        blank = torch._C._acc.create_empty_tensor((0,), host.dtype)
    return _with_flags_of(host, point_at(blank, host))


def point_at(tensor, host):
    """Give a tensor on the device the memory and the shape of a host tensor."""
    storage, memory = tensor.untyped_storage(), host.untyped_storage()
    if getattr(storage, "host", None) is not memory or storage.nbytes() != memory.nbytes():
        storage = device_storage(memory, tensor.device)
    _SET.redispatch(CPU_KERNELS, tensor, storage, host.storage_offset(), host.shape, host.stride())
    return tensor


def device_storage(host, device):
    storage = torch._C._construct_storage_from_data_pointer(host.data_ptr(), device, host.nbytes())
    storage.host = host  # This also keeps the memory alive.
    return storage


def host_storage(storage):
    if hasattr(storage, "host"):
        return storage.host
    # Pickling makes a storage of its own over another's memory.
    return torch._C._construct_storage_from_data_pointer(
        storage.data_ptr(), _HOST, storage.nbytes()
    )


def _with_flags_of(source, tensor):
    if source.is_conj():
        torch._C._set_conj(tensor, True)
    if source.is_neg():
        torch._C._set_neg(tensor, True)
    return tensor
