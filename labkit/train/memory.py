"""Running out of memory without ruining a notebook's kernel."""

import contextlib
import traceback
from collections.abc import Iterator

import torch

from labkit.core.scope import forget_passes
from labkit.runtime.devices import release_cached_memory
from labkit.runtime.settings import compute_device

_EXHAUSTED = (
    "can't allocate memory",
    "MPS backend out of memory",
)  # These have no class of their own.
_ADVICE = (
    "Out of memory. Try a smaller batch, with Model(..., accumulate_grad_batches=k) to train as "
    "before; amp_level='O2'; or smaller inputs. Delete models that you no longer need. The failed "
    "call's memory has been freed."
)


@contextlib.contextmanager
def freed_if_exhausted() -> Iterator[None]:
    """A notebook keeps the last traceback, and with its frames all the activations."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        is_exhausted = isinstance(error, torch.OutOfMemoryError | MemoryError)
        if is_exhausted or any(words in str(error) for words in _EXHAUSTED):
            cause: BaseException | None = error
            while cause is not None:
                traceback.clear_frames(cause.__traceback__)
                for frame, _ in traceback.walk_tb(cause.__traceback__):
                    _ = frame.f_locals  # Before Python 3.13 this is a copy, which a look renews.
                cause = cause.__context__
            forget_passes()
            release_cached_memory(compute_device())
            if _ADVICE not in getattr(error, "__notes__", ()):
                error.add_note(_ADVICE)
        raise
