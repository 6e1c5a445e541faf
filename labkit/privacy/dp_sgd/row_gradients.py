"""Each row's gradient of one weight, in a form that gives its norm without building it.

A dense layer's gradient for one row is a sum of outer products, of output gradients with inputs.
Its squared norm follows from the two Gram matrices (Li et al. 2022), and the clipped sum over the
rows is one matrix product (Bu et al. 2023). So one backward pass is enough.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F

_VALUES_IN_CACHE = 1 << 20


@dataclasses.dataclass(slots=True)
class Built:
    """The gradients themselves, as (rows, weights)."""

    values: torch.Tensor

    def built(self, shape: torch.Size) -> torch.Tensor:
        return self.values

    def weighted_sum(self, factors: torch.Tensor, shape: torch.Size) -> torch.Tensor:
        return (factors.to(self.values.dtype) @ self.values).view(shape)


@dataclasses.dataclass(slots=True)
class Factored:
    """A row's gradient is the sum over the places t of left[t] ⊗ right[t].

    Both are (rows, places, width). For a table, `left` holds the ids in place of one-hot vectors.
    """

    left: torch.Tensor
    right: torch.Tensor

    @property
    def is_lookup(self) -> bool:
        return self.left.dim() == 2

    def built(self, shape: torch.Size) -> torch.Tensor:
        if not self.is_lookup:
            return (self.left.mT @ self.right).flatten(1)
        table = self.right.new_zeros(len(self.right), *shape)
        return table.scatter_add_(
            1, self.left[..., None].expand_as(self.right), self.right
        ).flatten(1)

    def weighted_sum(self, factors: torch.Tensor, shape: torch.Size) -> torch.Tensor:
        left, right, factors = self.left, self.right, factors.to(self.right.dtype)[:, None, None]
        if self.is_lookup:
            return right.new_zeros(shape).index_add_(
                0, left.flatten(), (right * factors).flatten(0, 1)
            )
        if left.shape[2] < right.shape[2]:
            left = left * factors
        else:
            right = right * factors
        return (left.flatten(0, 1).T @ right.flatten(0, 1)).view(shape)


Term = Built | Factored


class RowGradients:
    """The terms of all the uses that a pass has made of a weight."""

    def __init__(self, terms: Sequence[Term], shape: torch.Size) -> None:
        self._shape, self._terms = shape, list(terms)
        factored = [each for each in terms if isinstance(each, Factored)]
        if len(factored) == len(terms) and _are_cheaper_unbuilt(factored, shape):
            self._terms = [_joined(list(same)) for same in _by_kind(factored)]
        else:
            first, *others = (each.built(shape) for each in terms)
            self._terms = [Built(sum(others, first))]

    def squared_norms(self) -> torch.Tensor:
        if isinstance(first := self._terms[0], Built):
            return torch.linalg.vector_norm(first.values, dim=1).square()
        factored = [each for each in self._terms if isinstance(each, Factored)]
        products = [_inner_products(*pair) for pair in itertools.product(factored, repeat=2)]
        return sum(products[1:], products[0]).clamp_min(0)

    def weighted_sum(self, factors: torch.Tensor) -> torch.Tensor:
        first, *others = (each.weighted_sum(factors, self._shape) for each in self._terms)
        return sum(others, first)


def of_convolution(
    x: torch.Tensor,
    gradient: torch.Tensor,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[tuple[int, int]],
    dilation: Sequence[int],
    groups: int,
) -> Term:
    """A convolution is a dense layer on patches."""
    if any(map(any, padding)):
        x = F.pad(x, [margin for ends in reversed(padding) for margin in ends])
    axes, windows = len(kernel), x.contiguous()
    for axis, (size, step, gap) in enumerate(zip(kernel, stride, dilation, strict=True), 2):
        windows = windows.unfold(axis, gap * (size - 1) + 1, step)[..., ::gap]
    windows = windows.permute(0, 1, *range(2 + axes, 2 + 2 * axes), *range(2, 2 + axes))
    gradient = gradient.flatten(2)
    (rows, outputs, places), width = gradient.shape, x.shape[1] * math.prod(kernel)
    if groups == 1 and places * (outputs + width) < outputs * width:
        return Factored(gradient.mT, windows.reshape(rows, width, places).mT)
    # All the patches at once would be many times the size of the input.
    at_once = max(1, (_VALUES_IN_CACHE << (0 if x.is_cpu else 6)) // (width * places))
    parts = [
        some.unflatten(1, (groups, -1)) @ patches.reshape(len(some), groups, -1, places).mT
        for some, patches in zip(gradient.split(at_once), windows.split(at_once), strict=True)
    ]
    return Built(torch.cat(parts).flatten(1))


def _are_cheaper_unbuilt(terms: Sequence[Factored], shape: torch.Size) -> bool:
    if len({each.right.shape[2] for each in terms}) > 1:  # The weight was used in two shapes.
        return False
    places, width = sum(each.right.shape[1] for each in terms), terms[0].right.shape[2]
    if any(each.is_lookup for each in terms):
        return places * places < shape.numel()
    return places * (shape.numel() // width + width) < shape.numel()


def _by_kind(terms: Sequence[Factored]) -> list[list[Factored]]:
    kinds = ([each for each in terms if each.is_lookup == kind] for kind in (True, False))
    return [each for each in kinds if each]


def _joined(terms: list[Factored]) -> Factored:
    if len(terms) == 1:
        return terms[0]
    return Factored(
        *(torch.cat([getattr(t, side) for t in terms], 1) for side in ("left", "right"))
    )


def _inner_products(one: Factored, other: Factored) -> torch.Tensor:
    if one is other and one.right.shape[1] == 1:
        lefts = 1 if one.is_lookup else torch.linalg.vector_norm(one.left, dim=(1, 2))
        return (lefts * torch.linalg.vector_norm(one.right, dim=(1, 2))).square()
    if one.is_lookup and other.is_lookup:
        lefts = one.left[:, :, None] == other.left[:, None]
    elif one.is_lookup:
        return _inner_products(other, one)
    elif other.is_lookup:
        lefts = one.left.gather(2, other.left[:, None].expand(-1, one.left.shape[1], -1))
    else:
        lefts = one.left @ other.left.mT
    return ((one.right @ other.right.mT) * lefts).sum((1, 2))
