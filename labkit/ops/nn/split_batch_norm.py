"""Batch normalization in two steps, so that sums can be shared between them."""

import torch

from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor
from labkit.ops.array.assignment import overwrite, values_of
from labkit.ops.base import Operator
from labkit.ops.inputs import Floats
from labkit.ops.nn.geometry import is_channels_last
from labkit.ops.requirements import require_rank, require_shape
from labkit.runtime import checks


class BNTrainingReduce(Operator):
    """Return Σx and Σx² for each channel of a batch of images, as float32."""

    data_format: str = "NCHW"

    def compute(self, x: Floats) -> tuple[torch.Tensor, torch.Tensor]:
        require_rank(self.name, "x", x, 4)
        axes = (0, 1, 2) if is_channels_last(self.name, self.data_format) else (0, 2, 3)
        return x.float().sum(axes), x.float().square().sum(axes)


class BNTrainingUpdate(Operator):
    """Normalize by `BNTrainingReduce`'s sums, and move the running statistics by `factor`.

    It returns (y, running mean, running variance, batch mean, batch variance). With `isRef`, the
    running statistics are also written to the Parameters that were given.
    """

    isRef: bool = True
    epsilon: float = 1e-5
    factor: float = 0.1
    data_format: str = "NCHW"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number(self.name, "epsilon", self.epsilon, above=0, maximum=1)
        checks.number(self.name, "factor", self.factor, minimum=0, maximum=1)
        self._axis = -1 if is_channels_last(self.name, self.data_format) else 1

    def compute(
        self,
        x: Floats,
        sum: Floats,
        square_sum: Floats,
        scale: Floats,
        offset: Floats,
        mean: Tensor,
        variance: Tensor,
    ) -> tuple[torch.Tensor, ...]:
        require_rank(self.name, "x", x, 4)
        channels = x.shape[self._axis]
        vectors = {"sum": sum, "square_sum": square_sum, "scale": scale, "offset": offset}
        vectors |= {"mean": values_of(mean), "variance": values_of(variance)}
        for name, vector in vectors.items():
            require_shape(self.name, name, vector, channels)
        count = x.numel() // channels
        centre = sum.float() / count
        spread = square_sum.float() / count - centre.square()
        y = (x.movedim(self._axis, -1) - centre) * (spread + self.epsilon).rsqrt() * scale + offset
        moved = []
        for held, seen in ((mean, centre), (variance, spread * count / max(count - 1, 1))):
            moved.append(values_of(held).float().lerp(seen, self.factor).detach())
            if self.isRef and isinstance(held, Parameter):
                overwrite(held, moved[-1].to(values_of(held).dtype))
        return y.movedim(-1, self._axis).to(x.dtype), *moved, centre, spread
