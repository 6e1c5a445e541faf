"""Filters for waveforms. The coefficients are those of Bristow-Johnson's Audio EQ Cookbook."""

import math
from collections.abc import Sequence

from labkit.dataset.transform import Transform
from labkit.runtime import checks
from labkit.runtime.dtypes import Array


class LFilter(Transform):
    """Filter along the last axis, by a difference equation. `clamp` limits the result to ±1."""

    def __init__(
        self, a_coeffs: Sequence[float], b_coeffs: Sequence[float], clamp: bool = True
    ) -> None:
        owner = type(self).__name__
        for name, given in (("a_coeffs", a_coeffs), ("b_coeffs", b_coeffs)):
            if not isinstance(given, list | tuple):
                raise TypeError(checks.complaint(owner, name, "a list of numbers", given))
        self.a_coeffs = [checks.number(owner, "a_coeffs", each) for each in a_coeffs]
        self.b_coeffs = [checks.number(owner, "b_coeffs", each) for each in b_coeffs]
        self.clamp = checks.boolean(owner, "clamp", clamp)
        if len(a_coeffs) != len(b_coeffs) or not any(a_coeffs[:1]):
            raise ValueError(
                f"{owner}: the coefficients a and b must be equally many, and the first a must "
                f"not be 0, but got {self.a_coeffs} and {self.b_coeffs}."
            )

    def _apply(self, rows: Array, chance: Array) -> Array:
        from scipy.signal import lfilter

        if rows.ndim < 2:
            raise self._wrong_shape("a waveform of shape (..., time)", rows)
        if rows.dtype.kind != "f":
            raise TypeError(f"{type(self).__name__}: expected floats, but got {rows.dtype}.")
        filtered = lfilter(self.b_coeffs, self.a_coeffs, rows)
        return (filtered.clip(-1, 1) if self.clamp else filtered).astype(rows.dtype)


class Biquad(LFilter):
    """A filter of the second order."""

    def __init__(self, b0: float, b1: float, b2: float, a0: float, a1: float, a2: float) -> None:
        super().__init__([a0, a1, a2], [b0, b1, b2])


class _Tuned(Biquad):
    """A biquad that is set by a frequency and a quality factor."""

    def _tune(self, sample_rate: int, frequency: float, quality: float) -> tuple[float, float]:
        """Return the cookbook's cos(w0) and alpha."""
        owner = type(self).__name__
        self.sample_rate = checks.integer(owner, "sample_rate", sample_rate, 1)
        angle = 2 * math.pi * checks.number(owner, "the frequency", frequency) / sample_rate
        checks.number(owner, "Q", quality, above=0, maximum=1)
        return math.cos(angle), math.sin(angle) / 2 / quality

    def _shelve(self, gain: float, cos: float, alpha: float, sign: int) -> None:
        """Raise the low frequencies, or with a `sign` of −1 the high ones."""
        size = 10 ** (checks.number(type(self).__name__, "gain", gain) / 40)
        more, less, width, cos = size + 1, size - 1, 2 * math.sqrt(size) * alpha, sign * cos
        super().__init__(
            size * (more - less * cos + width),
            sign * 2 * size * (less - more * cos),
            size * (more - less * cos - width),
            more + less * cos + width,
            sign * -2 * (less + more * cos),
            more + less * cos - width,
        )


class LowpassBiquad(_Tuned):
    """Weaken the frequencies above `cutoff_freq`."""

    def __init__(self, sample_rate: int, cutoff_freq: float, Q: float = 0.707) -> None:
        cos, alpha = self._tune(sample_rate, cutoff_freq, Q)
        super().__init__((1 - cos) / 2, 1 - cos, (1 - cos) / 2, 1 + alpha, -2 * cos, 1 - alpha)


class HighpassBiquad(_Tuned):
    """Weaken the frequencies below `cutoff_freq`."""

    def __init__(self, sample_rate: int, cutoff_freq: float, Q: float = 0.707) -> None:
        cos, alpha = self._tune(sample_rate, cutoff_freq, Q)
        super().__init__((1 + cos) / 2, -1 - cos, (1 + cos) / 2, 1 + alpha, -2 * cos, 1 - alpha)


class BassBiquad(_Tuned):
    """Change the frequencies below `central_freq` by `gain` decibels."""

    def __init__(
        self, sample_rate: int, gain: float, central_freq: float = 100.0, Q: float = 0.707
    ) -> None:
        self._shelve(gain, *self._tune(sample_rate, central_freq, Q), sign=1)


class TrebleBiquad(_Tuned):
    """Change the frequencies above `central_freq` by `gain` decibels."""

    def __init__(
        self, sample_rate: int, gain: float, central_freq: float = 3000, Q: float = 0.707
    ) -> None:
        self._shelve(gain, *self._tune(sample_rate, central_freq, Q), sign=-1)
