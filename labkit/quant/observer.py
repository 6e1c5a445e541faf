"""The one cell that does all fake quantisation, and its settings."""

import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor, wrap
from labkit.kernels.quantisation import Grid, fake_quantise
from labkit.layers.base import Layer
from labkit.runtime import checks, dtypes

_MODES = ("DEFAULT", "LEARNED_SCALE")


class QuantDtype(enum.Enum):
    """How many bits a value has. INT and UINT of one width round alike."""

    INT2, INT3, INT4, INT5, INT6, INT7, INT8 = (f"INT{bits}" for bits in range(2, 9))
    UINT2, UINT3, UINT4, UINT5, UINT6, UINT7, UINT8 = (f"UINT{bits}" for bits in range(2, 9))

    @property
    def num_bits(self) -> int:
        """From 2 to 8."""
        return int(self.name[-1])

    def __str__(self) -> str:
        return self.name


class FakeQuantWithMinMaxObserver(Layer):
    """Round to 2^bits levels that span the range (`minq`, `maxq`), and stay floating-point.

    The gradient passes straight through the rounding, and is 0 beyond the range. While training,
    the range moves to that of the input, and always takes in 0.

    Args:
        ema: Move the range by `range ← ema_decay·range + (1 − ema_decay)·input's`, not at once.
        per_channel: Keep a range for each of `num_channels` along `channel_axis`.
        symmetric: Make the range reach equally far to both sides of 0.
        narrow_range: Leave out the lowest level.
        quant_delay: For so many training calls, only observe. Evaluation always rounds.

    >>> print(FakeQuantWithMinMaxObserver(0, 3, quant_dtype=QuantDtype.INT2)(Tensor([0.4, 1.6, 7])))
    [0. 2. 3.]
    """

    _is_exact = True
    _observes_weights = False  # They are at hand in evaluation too, so no range goes stale.
    _starts_from_data = False  # The average is of the batches alone, without the initial range.

    def __init__(
        self,
        min_init: float = -6,
        max_init: float = 6,
        ema: bool = False,
        ema_decay: float = 0.999,
        per_channel: bool = False,
        channel_axis: int = 1,
        num_channels: int = 1,
        quant_dtype: QuantDtype = QuantDtype.INT8,
        symmetric: bool = False,
        narrow_range: bool = False,
        quant_delay: int = 0,
        neg_trunc: bool = False,
        mode: str = "DEFAULT",
    ) -> None:
        super().__init__()
        kind = self._kind
        refuse_learned_scales(kind, mode)
        checks.unsupported(kind, neg_trunc=neg_trunc or None)
        self.min_init = checks.number(kind, "min_init", min_init)
        self.max_init = checks.number(kind, "max_init", max_init, above=min_init)
        self.ema = checks.boolean(kind, "ema", ema)
        self.ema_decay = checks.number(kind, "ema_decay", ema_decay, minimum=0, maximum=1)
        self.per_channel = checks.boolean(kind, "per_channel", per_channel)
        self.channel_axis = checks.integer(kind, "channel_axis", channel_axis, 0)
        self.num_channels = checks.integer(kind, "num_channels", num_channels, 1)
        self.quant_dtype = checks.instance(kind, "quant_dtype", quant_dtype, QuantDtype)
        self.symmetric = checks.boolean(kind, "symmetric", symmetric)
        self.narrow_range = checks.boolean(kind, "narrow_range", narrow_range)
        self.quant_delay = checks.integer(kind, "quant_delay", quant_delay, 0)
        count = num_channels if per_channel else 1
        self.minq = Parameter(Tensor([min_init] * count, dtypes.float32), "minq", False)
        self.maxq = Parameter(Tensor([max_init] * count, dtypes.float32), "maxq", False)
        self.step = Parameter(Tensor([0], dtypes.int32), "step", False)

    @classmethod
    def partial_init(cls, **settings: Any) -> Callable[..., "FakeQuantWithMinMaxObserver"]:
        """Return a maker of observers. These settings win over those that it is called with."""
        return functools.partial(_made_with, cls, settings)

    def construct(self, x: Tensor) -> Tensor:
        given = self._floats(x)
        data = given.to(torch.promote_types(given.dtype, torch.float32))
        if self.training:
            self._observe(data.detach())
        low, high = self._range_for(data.detach())
        output = fake_quantise(data, self._grid(low, high), low, high)
        if self.training and self.quant_delay:
            output = torch.where(self.step._leaf.reshape(()) > self.quant_delay, output, data)
        return wrap(output.to(given.dtype))

    def _grid(self, low: torch.Tensor, high: torch.Tensor) -> Grid:
        bits = self.quant_dtype.num_bits
        return Grid.spanning(low, high, bits, self.symmetric, self.narrow_range)

    def _range_for(self, data: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the range in a shape that broadcasts over `data`."""
        self._check_channels(data)
        if self._observes_weights and not self.training:
            low, high = self._extremes(data)
        else:
            low, high = self.minq._leaf.detach(), self.maxq._leaf.detach()
        shape = (-1, *[1] * (data.dim() - self.channel_axis - 1)) if self.per_channel else ()
        return low.reshape(shape), high.reshape(shape)

    def _extremes(self, data: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        if not self.per_channel:
            return data.amin().reshape(1), data.amax().reshape(1)
        rows = data.movedim(self.channel_axis, 0).reshape(self.num_channels, -1)
        return rows.amin(1), rows.amax(1)

    def _observe(self, data: torch.Tensor) -> None:
        self._check_channels(data)
        step = self.step._leaf.add_(1)
        share = torch.full_like(step, 1 - self.ema_decay if self.ema else 1, dtype=torch.float32)
        if self._starts_from_data:
            share = torch.maximum(share, 1 / step)
        stored = self.minq._leaf.detach(), self.maxq._leaf.detach()
        low, high = (
            old.lerp(seen.to(old.dtype), share.to(old.dtype))
            for old, seen in zip(stored, self._extremes(data), strict=True)
        )
        for old, new in zip(stored, (low.clamp_max(0), high.clamp_min(0)), strict=True):
            old.copy_(torch.where(new.isfinite(), new, old))  # An overflow must not ruin it.

    def _check_channels(self, data: torch.Tensor) -> None:
        axis = self.channel_axis
        if self.per_channel and data.shape[axis : axis + 1] != (self.num_channels,):
            self._wrong_shape(f"with {self.num_channels} channels along axis {axis}", data)

    @property
    def _has_no_range_yet(self) -> bool:
        """A checkpoint of MindSpore's has ranges, but no count of steps."""
        is_as_made = self.maxq._leaf.eq(self.max_init).all() and not self.step._leaf.any()
        return bool(is_as_made) and not self._observes_weights


def _made_with(kind: Callable[..., Any], settings: dict[str, Any], **more: Any) -> Any:
    return kind(**more | settings)


class QuantConfig(NamedTuple):
    """What makes a quantised layer's observers."""

    weight: Callable[..., Any] = FakeQuantWithMinMaxObserver
    activation: Callable[..., Any] = FakeQuantWithMinMaxObserver


def create_quant_config(
    quant_observer: Any = (FakeQuantWithMinMaxObserver, FakeQuantWithMinMaxObserver),
    quant_delay: Any = (0, 0),
    quant_dtype: Any = None,
    per_channel: Any = (False, False),
    symmetric: Any = (False, False),
    narrow_range: Any = (False, False),
    mode: str = "DEFAULT",
) -> QuantConfig:
    """Return the `quant_config` of quantised layers.

    Each argument is a pair, for weights and for activations, or one value for both. Only weights
    can be quantised `per_channel`. Without a `quant_dtype`, each layer's own counts.

    >>> create_quant_config(symmetric=(True, False)).weight().symmetric
    True
    """
    owner = "create_quant_config"
    if checks.one_of(owner, "mode", mode, _MODES) != "DEFAULT":
        # Programs make such settings on import, and use them only on request.
        return QuantConfig(*[lambda **_: refuse_learned_scales("quant_config", mode)] * 2)
    given = {"quant_delay": quant_delay, "per_channel": per_channel, "symmetric": symmetric}
    given |= {"narrow_range": narrow_range}
    given |= {} if quant_dtype is None else {"quant_dtype": quant_dtype}
    pairs = {name: as_pair(owner, name, value) for name, value in given.items()}
    if pairs["per_channel"][1]:
        raise ValueError(
            checks.complaint(owner, "per_channel", "False for activations", per_channel)
            + " For weights alone, pass (True, False)."
        )
    makers = []
    for role, observer in enumerate(as_pair(owner, "quant_observer", quant_observer)):
        if not hasattr(observer, "partial_init"):
            expected = "a class such as FakeQuantWithMinMaxObserver"
            raise TypeError(checks.complaint(owner, "quant_observer", expected, observer))
        makers.append(observer.partial_init(**{name: pair[role] for name, pair in pairs.items()}))
        makers[-1]()  # So that a bad setting fails here.
    return QuantConfig(*makers)


def as_pair(owner: str, name: str, value: Any) -> tuple[Any, Any]:
    """Return a setting for (weights, activations)."""
    values = value if isinstance(value, tuple | list) else (value,)
    if len(values) not in (1, 2):
        raise ValueError(checks.complaint(owner, name, "one value or two", value))
    return values[0], values[-1]


def refuse_learned_scales(owner: str, mode: str) -> None:
    if checks.one_of(owner, "mode", mode, _MODES) != "DEFAULT":
        raise NotImplementedError(f"{owner}: labkit does not implement LEARNED_SCALE.")
