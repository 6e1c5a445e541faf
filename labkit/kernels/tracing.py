"""Whether a kernel may look at values in order to check them."""

import torch


def is_free_to_read(x: torch.Tensor) -> bool:
    """Off the CPU a look takes a wait, and a trace must hold for other values than these."""
    return x.is_cpu and not (torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack())
