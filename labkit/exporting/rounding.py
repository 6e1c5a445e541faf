"""What a quantised network's observers become in a file."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, wrap
from labkit.exporting.sample import OWNER, Sample
from labkit.kernels.quantisation import Grid
from labkit.quant.observer import FakeQuantWithMinMaxObserver as Observer

# Given an observer, its grid and an example of its input; returns what is traced in its place.
StandIn = Callable[[Observer, Grid, torch.Tensor], Callable[[torch.Tensor], torch.Tensor]]
OPSET = 18


def is_quantised(network: Cell) -> bool:
    return any(isinstance(cell, Observer) for _, cell in network.cells_and_names())


def without_rounding() -> contextlib.AbstractContextManager[None]:
    return _replaced(lambda observer, x: x)


def standing_in(sample: Sample, stand_in: StandIn) -> contextlib.AbstractContextManager[None]:
    """Fix each grid beforehand, so that the file holds its numbers and not their derivation."""
    stand_ins = {}

    def prepare(observer: Observer, x: torch.Tensor) -> torch.Tensor:
        if observer._has_no_range_yet:
            raise ValueError(
                f"{OWNER}: {observer._label} has seen no data, so its range is a guess. Train the "
                "quantised network, load its checkpoint, or call quant.calibrate."
            )
        data = x.float()
        stand_ins[observer] = stand_in(observer, observer._grid(*observer._range_for(data)), data)
        return x

    with _replaced(prepare):
        sample.rehearse(*sample.tensors)
    return _replaced(lambda observer, x: stand_ins[observer](x.float()).to(x.dtype))


def as_arithmetic(observer: Observer, grid: Grid, example: torch.Tensor) -> Any:
    if observer._observes_weights:
        rounded = grid.value_of(grid.level_of(example))
        return lambda _: rounded
    return lambda x: grid.value_of(grid.level_of(x))


def as_onnx_integers(observer: Observer, grid: Grid, example: torch.Tensor) -> Any:
    """Store weights as int8, and pass activations through QuantizeLinear and DequantizeLinear."""
    shape = (-1,) if observer.per_channel else ()
    scale, zero = grid.scale.reshape(shape), grid.zero_point.reshape(shape).to(torch.int8)
    attributes: dict[str, Any] = {"axis": observer.channel_axis} if observer.per_channel else {}

    def convert(operator: str, x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return torch.onnx.ops.symbolic(
            operator, (x, scale, zero), attributes, dtype=dtype, shape=x.shape, version=OPSET
        ).to(x.device)

    if observer._observes_weights:
        levels = grid.level_of(example).to(torch.int8)
        return lambda _: convert("DequantizeLinear", levels, torch.float32)
    ends = None if grid.highest - grid.lowest == 255 else grid.ends  # int8 saturates by itself.

    def round_activations(x: torch.Tensor) -> torch.Tensor:
        levels = convert("QuantizeLinear", x.clamp(*ends) if ends else x, torch.int8)
        return convert("DequantizeLinear", levels, torch.float32)

    return round_activations


@contextlib.contextmanager
def _replaced(run_instead: Callable[[Observer, torch.Tensor], torch.Tensor]) -> Iterator[None]:
    def tap(cell: Cell, run: Callable[..., Any], *inputs: Tensor, **named: Any) -> Any:
        if isinstance(cell, Observer) and len(inputs) == 1:
            return wrap(run_instead(cell, inputs[0]._data))
        return run(*inputs, **named)

    before = scope.update_taps
    scope.update_taps = (tap,)
    try:
        yield
    finally:
        scope.update_taps = before
