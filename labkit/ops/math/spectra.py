"""Fourier transforms, and the windows that go with them."""

from collections.abc import Callable
from typing import Any, Literal

import torch

from labkit.kernels.precision import at_least_float32
from labkit.ops.base import function
from labkit.ops.forms import Function, published
from labkit.ops.inputs import ElementType, Inexact, IntOrInts, Ints, Numbers
from labkit.ops.requirements import choice
from labkit.runtime import checks
from labkit.runtime.devices import sent
from labkit.runtime.settings import compute_device

_Norm = Literal["backward", "forward", "ortho"]


def _transforms(stem: str, doc: str) -> list[Function]:
    """Return a transform of `torch.fft` for one axis, for two, and for several."""

    def run(suffix: str, input: torch.Tensor, *options: Any) -> torch.Tensor:
        return getattr(torch.fft, stem + suffix)(at_least_float32(input), *options).resolve_conj()

    def one(
        input: Numbers, n: int | None = None, dim: int = -1, norm: _Norm | None = None
    ) -> torch.Tensor:
        return run("", input, n, dim, norm)

    def two(
        input: Numbers, s: Ints | None = None, dim: Ints = (-2, -1), norm: _Norm | None = None
    ) -> torch.Tensor:
        return run("2", input, s, dim, norm)

    def several(
        input: Numbers, s: Ints | None = None, dim: Ints | None = None, norm: _Norm | None = None
    ) -> torch.Tensor:
        return run("n", input, s, dim, norm)

    return [
        published(one, stem, doc),
        published(two, f"{stem}2", f"`{stem}` along two axes, of the lengths `s`."),
        published(several, f"{stem}n", f"`{stem}` along several axes, by default all."),
    ]


fft, fft2, fftn = _transforms(
    "fft", "The discrete Fourier transform along an axis, which is cut or padded to `n` first."
)
ifft, ifft2, ifftn = _transforms("ifft", "The inverse of `fft`.")
rfft, rfft2, rfftn = _transforms("rfft", "`fft` of real values, without the negative frequencies.")
irfft, irfft2, irfftn = _transforms("irfft", "The inverse of `rfft`.")
hfft, hfft2, hfftn = _transforms("hfft", "`fft` of a Hermitian signal, given by its first half.")
ihfft, ihfft2, ihfftn = _transforms("ihfft", "The inverse of `hfft`.")


@function
def fftshift(input: torch.Tensor, dim: IntOrInts | None = None) -> torch.Tensor:
    """Move the frequency 0 to the middle, by default on all axes."""
    return torch.fft.fftshift(input, dim)


@function
def ifftshift(input: torch.Tensor, dim: IntOrInts | None = None) -> torch.Tensor:
    """The inverse of `fftshift`."""
    return torch.fft.ifftshift(input, dim)


@function
def fftfreq(n: int, d: float = 1.0, dtype: ElementType | None = None) -> torch.Tensor:
    """The frequencies of `fft`, for `n` samples that are `d` apart."""
    return torch.fft.fftfreq(n, d, dtype=dtype or torch.float32, device=compute_device())


@function
def rfftfreq(n: int, d: float = 1.0, dtype: ElementType | None = None) -> torch.Tensor:
    """The frequencies of `rfft`, for `n` samples that are `d` apart."""
    return torch.fft.rfftfreq(n, d, dtype=dtype or torch.float32, device=compute_device())


@function
def stft(
    x: Inexact,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Inexact | None = None,
    center: bool = True,
    pad_mode: str = "REFLECT",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> torch.Tensor:
    """The spectra of overlapping frames, as (..., frequency, frame).

    For real inputs, a last axis holds the real and imaginary parts, unless `return_complex`.
    """
    mode = choice("stft", "pad_mode", pad_mode, ("reflect", "constant"))
    window = x.new_ones(win_length or n_fft) if window is None else window
    settings = n_fft, hop_length, win_length, window, center, mode, normalized, onesided
    found = torch.stft(x, *settings, return_complex=True)
    if return_complex is None:
        return_complex = x.is_complex() or window.is_complex()
    return found if return_complex else torch.view_as_real(found)


@function
def bartlett_window(
    window_length: int, periodic: bool = True, *, dtype: ElementType | None = None
) -> torch.Tensor:
    """1 − |2n/(N − 1) − 1|. If `periodic`, N is one more than the length."""
    return _window(torch.bartlett_window, dtype or torch.float32, window_length, periodic)


@function
def blackman_window(
    window_length: int, periodic: bool = True, *, dtype: ElementType | None = None
) -> torch.Tensor:
    """0.42 − 0.5·cos(2πn/(N − 1)) + 0.08·cos(4πn/(N − 1)), with N as in `bartlett_window`."""
    return _window(torch.blackman_window, dtype or torch.float32, window_length, periodic)


@function
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: ElementType | None = None,
) -> torch.Tensor:
    """alpha − beta·cos(2πn/(N − 1)), with N as in `bartlett_window`."""
    settings = window_length, periodic, alpha, beta
    return _window(torch.hamming_window, dtype or torch.float32, *settings)


@function
def hann_window(
    window_length: int, periodic: bool = True, *, dtype: ElementType | None = None
) -> torch.Tensor:
    """0.5 − 0.5·cos(2πn/(N − 1)), with N as in `bartlett_window`. It is float64 by default."""
    return _window(torch.hann_window, dtype or torch.float64, window_length, periodic)


@function
def kaiser_window(
    window_length: int,
    periodic: bool = True,
    beta: float = 12.0,
    *,
    dtype: ElementType | None = None,
) -> torch.Tensor:
    """I₀(beta·√(1 − (2n/(N − 1) − 1)²))/I₀(beta). It is float64 by default."""
    return _window(torch.kaiser_window, dtype or torch.float64, window_length, periodic, beta)


def _window(
    kernel: Callable[..., torch.Tensor], dtype: torch.dtype, length: int, *settings: Any
) -> torch.Tensor:
    checks.integer(kernel.__name__, "window_length", length, 0)
    if not dtype.is_floating_point:
        raise TypeError(f"{kernel.__name__}: 'dtype' must be floating-point, but is {dtype}.")
    return sent(
        kernel(length, *settings, dtype=torch.float64, device="cpu").to(dtype), compute_device()
    )
