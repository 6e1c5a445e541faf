"""Max pooling whose windows start at pseudo-random places."""

from typing import Any

import torch

from labkit.kernels.precision import at_least_float32
from labkit.ops.forms import published
from labkit.ops.inputs import Floats, IntOrInts, Reals
from labkit.ops.nn.geometry import sizes
from labkit.ops.requirements import require_rank, require_shape
from labkit.runtime import checks
from labkit.runtime.devices import widened


def _fractional(name: str, axes: int) -> Any:
    def pooling(
        input: Reals,
        kernel_size: IntOrInts,
        output_size: IntOrInts | None = None,
        output_ratio: Any = None,
        return_indices: bool = False,
        _random_samples: Floats | None = None,
    ) -> Any:
        """Pool to `output_size`, or else to `output_ratio` of the input's size.

        `_random_samples`, of shape (N, C, axes) and within [0, 1), fixes the windows' places.
        """
        require_rank(name, "input", input, axes + 1, axes + 2)
        x = input if input.dim() == axes + 2 else input[None]
        x = at_least_float32(x) if x.is_floating_point() else widened(x)
        if output_size is None:
            if output_ratio is None:
                raise ValueError(f"{name}: give 'output_size' or 'output_ratio'.")
            is_each = isinstance(output_ratio, tuple | list)
            ratios = zip(
                x.shape[2:], output_ratio if is_each else [output_ratio] * axes, strict=True
            )
            output_size = tuple(
                int(length * checks.number(name, "output_ratio", ratio, above=0, maximum=1))
                for length, ratio in ratios
            )
        samples = _random_samples
        if samples is None:
            samples = torch.rand(*x.shape[:2], axes, device=x.device)
        samples = samples[None] if samples.dim() == 2 else samples
        require_shape(name, "_random_samples", samples, *x.shape[:2], axes)
        kernel = sizes(name, "kernel_size", kernel_size, axes)
        extent = sizes(name, "output_size", output_size, axes)
        found = getattr(torch.ops.aten, name)(x, kernel, extent, samples.to(x.dtype))
        values, places = (each.reshape(*input.shape[:-axes], *extent) for each in found)
        return (values.to(input.dtype), places) if return_indices else values.to(input.dtype)

    return published(pooling, name)


fractional_max_pool2d = _fractional("fractional_max_pool2d", 2)
fractional_max_pool3d = _fractional("fractional_max_pool3d", 3)
