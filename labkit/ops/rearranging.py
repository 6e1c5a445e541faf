"""Less common ways to move a tensor's elements."""

import torch

from labkit.ops._forms import calls
from labkit.ops.base import Operator, function
from labkit.ops.inputs import Ints
from labkit.runtime import checks


@function
def channel_shuffle(x: torch.Tensor, groups: int) -> torch.Tensor:
    """Interleave the channels of `groups` groups, in (N, C, ...)."""
    if x.dim() < 3 or x.shape[1] % checks.integer("channel_shuffle", "groups", groups, 1):
        expected = f"of shape (N, C, ...), with C a multiple of {groups}"
        raise ValueError(checks.complaint("channel_shuffle", "x", expected, x))
    return x.unflatten(1, (groups, -1)).transpose(1, 2).flatten(1, 2)


class ChannelShuffle(Operator):
    """Interleave the channels of `group` groups, in (N, C, ...)."""

    group: int
    compute = calls(channel_shuffle, groups="group")


@function
def adjoint(x: torch.Tensor) -> torch.Tensor:
    """Swap the last two axes, and conjugate."""
    return x.adjoint().resolve_conj()


class ConjugateTranspose(Operator):
    """Put the axes in the order `perm`, and conjugate."""

    def compute(self, x: torch.Tensor, perm: Ints) -> torch.Tensor:
        return x.permute(perm).conj().resolve_conj()


class Expand(Operator):
    """Repeat axes of size 1, and add leading ones, to reach a shape. −1 keeps a size."""

    def compute(self, x: torch.Tensor, shape: Ints) -> torch.Tensor:
        return x.expand(shape)


@function
def block_diag(*inputs: torch.Tensor) -> torch.Tensor:
    """Set matrices along the diagonal of a larger one, with zeros elsewhere."""
    return torch.block_diag(*inputs)


@function
def view_as_real(input: torch.Tensor) -> torch.Tensor:
    """Put the real and imaginary parts of a complex tensor along a new last axis."""
    if not input.is_complex():
        raise TypeError(f"view_as_real: 'input' must be complex, but is {input.dtype}.")
    return torch.view_as_real(input.resolve_conj())
