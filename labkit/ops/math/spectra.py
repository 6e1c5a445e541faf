"""Fourier transforms, and the windows that go with them."""

from collections.abc import Callable
from typing import Any, Literal

import torch

from labkit.kernels.precision import at_least_float32
from labkit.ops.base import function
from labkit.ops.inputs import ElementType, Inexact, Ints, Numbers
from labkit.ops.requirements import choice
from labkit.runtime import checks
from labkit.runtime.devices import sent
from labkit.runtime.settings import compute_device

_Norm = Literal["backward", "forward", "ortho"]


@function
def fft(
    input: Numbers, n: int | None = None, dim: int = -1, norm: _Norm | None = None
) -> torch.Tensor:
    """The discrete Fourier transform along an axis, which is cut or padded to `n` first."""
    return torch.fft.fft(at_least_float32(input), n, dim, norm)


@function
def ifft(
    input: Numbers, n: int | None = None, dim: int = -1, norm: _Norm | None = None
) -> torch.Tensor:
    """The inverse of `fft`."""
    return torch.fft.ifft(at_least_float32(input), n, dim, norm).resolve_conj()


@function
def fft2(
    input: Numbers, s: Ints | None = None, dim: Ints = (-2, -1), norm: _Norm | None = None
) -> torch.Tensor:
    """`fft` along two axes, of the lengths `s`."""
    return torch.fft.fft2(at_least_float32(input), s, dim, norm)


@function
def ifft2(
    input: Numbers, s: Ints | None = None, dim: Ints = (-2, -1), norm: _Norm | None = None
) -> torch.Tensor:
    """The inverse of `fft2`."""
    return torch.fft.ifft2(at_least_float32(input), s, dim, norm).resolve_conj()


@function
def fftn(
    input: Numbers, s: Ints | None = None, dim: Ints | None = None, norm: _Norm | None = None
) -> torch.Tensor:
    """`fft` along several axes, by default all."""
    return torch.fft.fftn(at_least_float32(input), s, dim, norm)


@function
def ifftn(
    input: Numbers, s: Ints | None = None, dim: Ints | None = None, norm: _Norm | None = None
) -> torch.Tensor:
    """The inverse of `fftn`."""
    return torch.fft.ifftn(at_least_float32(input), s, dim, norm).resolve_conj()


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
