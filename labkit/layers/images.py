"""Layers for batches of images, (N, C, H, W): resizing, cropping and measures of likeness."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from labkit import ops
from labkit.core.tensor import Tensor, wrap
from labkit.kernels import interpolation
from labkit.layers.base import Layer
from labkit.runtime import checks


class _OnImages(Layer):
    def _images(self, value: Tensor, role: str = "input") -> torch.Tensor:
        data = self._tensor(value, role)
        if data.dim() != 4:
            self._wrong_shape("of shape (N, C, H, W)", data, role)
        return data


class ResizeBilinear(_OnImages):
    """Resize to `size`, or by a whole `scale_factor`. Output pixel i lies at `i·in/out`.

    >>> print(ResizeBilinear()(Tensor([[[[0.0, 1.0]]]]), size=(1, 4)))
    [[[[0.  0.5 1.  1. ]]]]
    """

    def __init__(self, half_pixel_centers: bool = False) -> None:
        super().__init__()
        self.half_pixel_centers = checks.boolean(
            self._kind, "half_pixel_centers", half_pixel_centers
        )

    def construct(
        self,
        x: Tensor,
        size: Sequence[int] | None = None,
        scale_factor: int | None = None,
        align_corners: bool = False,
    ) -> Tensor:
        owner, data = self._label, self._floats(self._images(x))
        if checks.boolean(owner, "align_corners", align_corners) and self.half_pixel_centers:
            raise ValueError(
                f"{owner}: 'align_corners' and 'half_pixel_centers' exclude each other."
            )
        if (size is None) == (scale_factor is None):
            raise ValueError(f"{owner}: give either 'size' or 'scale_factor'.")
        if size is None:
            factor = checks.integer(owner, "scale_factor", scale_factor, 1)
            size = factor * data.shape[2], factor * data.shape[3]
        if not isinstance(size, tuple | list):
            raise ValueError(checks.complaint(owner, "size", "(height, width)", size))
        sizes = checks.int_tuple(owner, "size", size, 2, 1)
        return wrap(interpolation.bilinear(data, sizes, align_corners, self.half_pixel_centers))


class Upsample(Layer):
    """`ops.interpolate`, with these settings."""

    def __init__(
        self,
        size: int | Sequence[int] | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def construct(self, x: Tensor) -> Tensor:
        options = self.mode, self.align_corners, self.recompute_scale_factor
        return ops.interpolate(x, self.size, self.scale_factor, *options)


class CentralCrop(Layer):
    """Keep that fraction of the height and width of (C, H, W) or (N, C, H, W), rounding up."""

    def __init__(self, central_fraction: float) -> None:
        super().__init__()
        checks.instance(self._kind, "central_fraction", central_fraction, float)
        self.central_fraction = checks.number(
            self._kind, "central_fraction", central_fraction, above=0, maximum=1
        )

    def construct(self, image: Tensor) -> Tensor:
        data = self._tensor(image)
        if data.dim() not in (3, 4):
            self._wrong_shape("of shape (C, H, W) or (N, C, H, W)", data)
        for axis in (-2, -1):
            size = data.shape[axis]
            margin = int((size - size * self.central_fraction) / 2)
            data = data.narrow(axis, margin, size - 2 * margin)
        return wrap(data.clone())


class ImageGradients(_OnImages):
    """Return (dy, dx): each pixel's difference to the next, and 0 in the last row or column."""

    def construct(self, images: Tensor) -> tuple[Tensor, Tensor]:
        data = self._images(images)
        dy, dx = F.pad(data.diff(dim=2), (0, 0, 0, 1)), F.pad(data.diff(dim=3), (0, 1))
        return wrap(dy), wrap(dx)


class _Likeness(_OnImages):
    def __init__(self, max_val: float = 1.0) -> None:
        super().__init__()
        self.max_val = checks.number(self._kind, "max_val", max_val, above=0)

    def _pair(self, img1: Tensor, img2: Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return both in float32, as fractions of `max_val`."""
        first, second = self._images(img1, "img1"), self._images(img2, "img2")
        if first.dtype is not second.dtype:
            self._wrong_dtype("img1's type for", second, "img2")
        if first.shape != second.shape:
            self._wrong_shape(f"of img1's shape {tuple(first.shape)}", second, "img2")
        return first.float() / self.max_val, second.float() / self.max_val


class PSNR(_Likeness):
    """10·log₁₀(max_val²/mean squared error), for each pair of images."""

    def construct(self, img1: Tensor, img2: Tensor) -> Tensor:
        first, second = self._pair(img1, img2)
        return wrap(-10 * (first - second).square().mean((1, 2, 3)).log10())


class _Structural(_Likeness):
    def _set_filter(self, filter_size: int, filter_sigma: float, k1: float, k2: float) -> None:
        owner = self._kind
        self.filter_size = checks.integer(owner, "filter_size", filter_size, 1)
        checks.instance(owner, "filter_sigma", filter_sigma, float)
        self.filter_sigma = checks.number(owner, "filter_sigma", filter_sigma, above=0)
        self.k1 = checks.instance(owner, "k1", k1, float)
        self.k2 = checks.instance(owner, "k2", k2, float)

    def _similarity(self, x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return each channel's SSIM, and its factor for contrast and structure."""
        size = self.filter_size
        if min(x.shape[2:]) < size:
            self._wrong_shape(f"at least {size} pixels high and wide", x, "images")
        offsets = torch.arange(size, device=x.device, dtype=x.dtype) - (size - 1) // 2
        bell = (-offsets.square() / (2 * self.filter_sigma**2)).softmax(0)
        planes = torch.stack([x, y, x * y, x * x + y * y]).flatten(0, 2)[:, None]
        blurred = F.conv2d(F.conv2d(planes, bell.view(1, 1, -1, 1)), bell.view(1, 1, 1, -1))
        mean_x, mean_y, product, squares = blurred.reshape(4, *x.shape[:2], -1)
        joint, apart = mean_x * mean_y, mean_x.square() + mean_y.square()
        luminance = (2 * joint + self.k1**2) / (apart + self.k1**2)
        structure = (2 * (product - joint) + self.k2**2) / (squares - apart + self.k2**2)
        return (luminance * structure).mean(-1), structure.mean(-1)


class SSIM(_Structural):
    """The structural similarity of each pair of images, under a Gaussian window; 1 if equal."""

    def __init__(
        self,
        max_val: float = 1.0,
        filter_size: int = 11,
        filter_sigma: float = 1.5,
        k1: float = 0.01,
        k2: float = 0.03,
    ) -> None:
        super().__init__(max_val)
        self._set_filter(filter_size, filter_sigma, k1, k2)

    def construct(self, img1: Tensor, img2: Tensor) -> Tensor:
        self._floats(img1, role="img1")
        return wrap(self._similarity(*self._pair(img1, img2))[0].mean(-1))


class MSSSIM(_Structural):
    """`SSIM` over several scales, each half the last, weighted by the exponents `power_factors`."""

    def __init__(
        self,
        max_val: float = 1.0,
        power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
        filter_size: int = 11,
        filter_sigma: float = 1.5,
        k1: float = 0.01,
        k2: float = 0.03,
    ) -> None:
        super().__init__(max_val)
        if not isinstance(power_factors, tuple | list) or not power_factors:
            raise TypeError(
                checks.complaint(self._kind, "power_factors", "a tuple of numbers", power_factors)
            )
        self.power_factors = tuple(
            checks.number(self._kind, "power_factors", power) for power in power_factors
        )
        self._set_filter(filter_size, filter_sigma, k1, k2)

    def construct(self, img1: Tensor, img2: Tensor) -> Tensor:
        x, y = self._pair(img1, img2)
        product = x.new_ones(())
        for power in self.power_factors[:-1]:
            product = product * self._similarity(x, y)[1].relu() ** power
            x, y = F.avg_pool2d(x, 2), F.avg_pool2d(y, 2)
        return wrap((product * self._similarity(x, y)[0].relu() ** self.power_factors[-1]).mean(-1))
