"""`torch.sim`: what torch asks of a device besides kernels, and what `torch.accelerator` offers."""

import contextlib
import os
import weakref

import torch

from tests.simulator import rules
from tests.simulator.memory import NAME, device_storage, host_storage
from tests.simulator.stream import streams

MEMORY = 2**30
has_float64 = True
_index = 0
_is_used = _is_forked = False
_generators = weakref.WeakValueDictionary()
_HostGenerator = torch.Generator


def is_available():
    return True


def is_initialized():
    return _is_used


def device_count():
    return len(streams)


def current_device():
    return _index


def set_device(device):
    global _index
    _index = resolved(device).index


@contextlib.contextmanager
def device(chosen):
    before = _index
    set_device(chosen)
    try:
        yield
    finally:
        set_device(before)


def resolved(device):
    index = device if isinstance(device, int | None) else torch.device(device).index
    if index is not None and index >= device_count():
        raise RuntimeError("invalid device ordinal")
    return torch.device(NAME, _index if index is None else index)


def get_device_name(device=None):
    return "Simulated GPU"


def get_amp_supported_dtype():
    return [torch.float16, torch.bfloat16]


def synchronize(device=None):
    streams[resolved(device).index].wait("synchronize")


def use():
    global _is_used
    if _is_forked:
        raise RuntimeError(f"Cannot re-initialize {NAME} in forked subprocess.")
    _is_used = True


def _is_in_bad_fork():
    return _is_forked


def _after_fork():
    global _is_forked
    _is_forked = _is_used


def check_type(dtype):
    if not has_float64 and dtype in rules.WIDE_TYPES:
        raise TypeError(f"Cannot convert a {NAME} Tensor to float64 dtype: it is not supported.")


class Event:
    def __init__(self, device=None):
        self._stream, self._mark = streams[0], 0

    def record(self, stream=None):
        self._stream = streams[_index if stream is None else stream.device_index]
        self._mark = self._stream.launched

    def query(self):
        """The device is always just behind the host."""
        if self._mark < self._stream.launched:
            self._stream.finish(self._mark)
        return self._mark <= self._stream.finished

    def synchronize(self):
        if not self.query():  # With later work in its queue the device stays busy.
            self._stream.wait("an event")


class _AnyGenerator(type(_HostGenerator)):
    """Makes the stand-in for `torch.Generator` pass for the real class."""

    def __instancecheck__(cls, value):
        return isinstance(value, _HostGenerator)

    def __subclasscheck__(cls, kind):
        return issubclass(kind, _HostGenerator)

    def __eq__(cls, other):
        return other is cls or other is _HostGenerator

    def __hash__(cls):
        return hash(_HostGenerator)

    def __call__(cls, *args, **kwargs):
        return cls.__new__(cls, *args, **kwargs)


class Generator(_HostGenerator, metaclass=_AnyGenerator):
    def __new__(cls, device="cpu"):
        if torch.device(device).type != NAME:
            return _HostGenerator(device)
        generator = _DeviceGenerator()
        generator.__dict__["device"] = resolved(device)
        _generators[generator._cdata] = generator
        return generator


class _DeviceGenerator(_HostGenerator):
    device = None

    def manual_seed(self, seed):
        """A GPU draws other numbers than the host does from the same seed."""
        return super().manual_seed(seed ^ 0x5EED)

    def initial_seed(self):
        return super().initial_seed() ^ 0x5EED

    def __reduce__(self):
        return _generator_in, (self.device, self.get_state())


def _generator_in(device, state):
    return Generator(device).set_state(state)


def is_on_device(generator):
    return generator._cdata in _generators


default_generators = []


def manual_seed_all(seed):
    for generator in default_generators:
        generator.manual_seed(seed)


def get_rng_state(device=None):
    return default_generators[resolved(device).index].get_state()


def set_rng_state(state, device=None):
    default_generators[resolved(device).index].set_state(state)


@contextlib.contextmanager
def drawing_on(device):
    """Let the CPU's kernel draw from the device's generator, and leave the host's alone."""
    host, own = torch.default_generator, default_generators[device.index]
    before = host.get_state()
    host.set_state(own.get_state())
    try:
        yield
    finally:
        own.set_state(host.get_state())
        host.set_state(before)


def fill_gaps():
    """Serve what torch can only ask of a backend that is written in C++."""
    accelerator, storage = torch.accelerator, torch.UntypedStorage
    accelerator.synchronize, accelerator.empty_cache = synchronize, lambda: None
    accelerator.set_device_index, accelerator.current_device_index = set_device, current_device
    accelerator.device_index = device
    accelerator.get_memory_info = lambda device=None: (MEMORY, MEMORY)
    accelerator.current_stream = lambda device=None: torch.Stream(
        stream_id=0,
        device_index=resolved(device).index,
        device_type=int(torch._C._autograd.DeviceType.PrivateUse1),
    )
    torch.Event, torch.Generator = Event, Generator
    default_generators.extend(Generator(torch.device(NAME, i)) for i in range(device_count()))
    clone, to = storage.clone, storage.to

    def cloned(self):
        if self.device.type != NAME:
            return clone(self)
        return device_storage(clone(host_storage(self)), self.device)

    def moved(self, *, device, non_blocking=False):
        if torch.device(device).type != NAME:
            return to(self, device=device, non_blocking=non_blocking)
        return device_storage(clone(self.cpu()), resolved(device))

    def new_tensor(self, data, **options):  # Torch relies on its current device here.
        return torch.tensor(data, **{"dtype": self.dtype, "device": self.device} | options)

    storage.clone, storage.to, torch.Tensor.new_tensor = cloned, moved, new_tensor
    os.register_at_fork(after_in_child=_after_fork)
