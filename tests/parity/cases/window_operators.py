"""Convolution, pooling and resampling, as operators."""

from tests.parity.expressions import BOTH, CLASSIC, CURRENT, Expressions
from tests.parity.table import Table, normal

CASES = Table()
compare = Expressions(
    CASES,
    im=lambda random: normal(random, 2, 4, 6, 7),
    w=lambda random: normal(random, 4, 4, 2, 3) / 4,
    vol=lambda random: normal(random, 1, 2, 4, 5, 6),
    w3=lambda random: normal(random, 2, 2, 2, 3, 2) / 4,
    grid=lambda random: random.uniform(-1.3, 1.3, (2, 3, 2, 2)).astype("float32"),
)

compare.gradients(
    BOTH,
    """
    ops.Conv2D(4, (2, 3))(im, w)  ops.Conv2D(4, (2, 3), pad_mode='same', stride=2)(im, w)
    ops.Conv2D(4, (2, 3), 1, 'pad', (1, 0, 2, 1), (1, 1, 2, 1), 2, 2)(im, w[:, :2])
    ops.Conv3D(2, (2, 3, 2), pad_mode='SAME', stride=(1, 2, 2))(vol, w3)
    ops.Conv2DBackpropInput(4, (2, 3), stride=2)(im, w, (2, 4, 13, 15))
    ops.Conv2DTranspose(4, (2, 3), 'same', stride=2)(im, w, (2, 4, 12, 14))
    ops.Conv2DTranspose(4, (2, 3), 'pad', 1)(im, w, (2, 4, 5, 7))
    ops.conv1d(im[0], w[:, :3, 0].tile((1, 2, 1)), v, 2, 'pad', 1)
    ops.conv2d(im, w, v, (2, 1), 'pad', (1, 2))  ops.conv3d(vol, w3, v[:2], pad_mode='same')
    ops.MaxPool(3, 2, 'SAME')(im)  ops.MaxPool((2, 3))(im)  ops.MaxPoolWithArgmax(3, 1, 'same')(im)
    ops.MaxPoolWithArgmax(2, 2)(im)  ops.AvgPool(3, 2, 'same')(im)  ops.AvgPool((2, 3), (2, 1))(im)
    ops.MaxPool3D(2, 2, 'same')(vol)  ops.MaxPool3D((1, 3, 3), 2, 'pad', (0, 1, 1))(vol)
    ops.MaxPool3D(2, 2, 'pad', ceil_mode=True)(vol)  ops.AvgPool3D(2, 2)(vol)
    ops.AdaptiveAvgPool2D((4, None))(im)  ops.AdaptiveAvgPool3D((2, 3, 4))(vol)
    ops.AdaptiveMaxPool2D((4, 3))(im)  ops.adaptive_avg_pool2d(im, 1)
    ops.max_pool3d(vol, 3, 2, 1, return_indices=True)
    ops.GridSampler2D()(im, grid)  ops.grid_sample(im, grid, 'nearest', 'border', True)
    ops.GridSampler3D('bilinear', 'reflection')(vol, c.reshape(1, 2, 2, 2, 3))
    ops.ResizeBilinearV2(True)(im, (4, 9))  ops.ResizeBilinearV2()(im, (9, 4))
    ops.interpolate(im, (9, 4))  ops.interpolate(im, 5, mode='bilinear')
    ops.interpolate(c, 7, mode='linear', align_corners=True)
    """,
)
compare.gradients(
    CURRENT,
    """
    ops.Conv3DTranspose(2, 2, (2, 3, 2), 1, 'pad', 1, 2, output_padding=1)(vol, w3)
    ops.MaxPoolWithArgmaxV2(3, 2, 1)(im)  ops.max_pool2d(im, 2, ceil_mode=True)
    ops.unfold(im, (2, 3), 2, 1, 2)  ops.fold(c.reshape(1, 4, 6), T([3, 4]), 2)
    ops.ResizeBicubic(True)(im, (9, 4))
    """,
)
compare.values(
    BOTH,
    """
    ops.Conv3DTranspose(2, 2, (2, 3, 2), pad_mode='same', stride=2)(vol, w3)
    ops.AvgPool3D(2, 1, 'same')(vol)  ops.AvgPool3D(3, 2, 'pad', 1, False, False)(vol)
    ops.avg_pool1d(c, 3, 2, 1)  ops.avg_pool2d(im, 2, 2, (1, 0, 0, 1))
    ops.avg_pool3d(vol, 2, 2, divisor_override=3)  ops.adaptive_avg_pool1d(c, 2)
    ops.adaptive_avg_pool3d(vol, 2)  ops.adaptive_max_pool1d(c, 2)
    ops.adaptive_max_pool2d(im, 3, True)  ops.adaptive_max_pool3d(vol, (2, 2, 2), True)
    ops.ResizeBicubic()(im, T([9, 4], ms.int32))  ops.interpolate(im, (9, 4), mode='bicubic')
    ops.interpolate(im, scale_factor=0.5, mode='area')
    ops.ResizeBilinearV2()(h[None, None], (2, 8))
    ops.ResizeNearestNeighbor((5, 3))(i[None, None])
    ops.affine_grid(c[..., :3][:, :2], (2, 1, 3, 4))
    ops.ResizeNearestNeighborV2()(im, T([9, 4], ms.int32))  ops.upsample(im, (3, 9))
    ops.lp_pool1d(c, 2, 2)  ops.lp_pool2d(im.abs(), 3, (2, 3), 2)
    ops.MaxPool3DWithArgmax(2, 2, 1)(vol)  ops.AdaptiveMaxPool3D()(vol, T([2, 2, 3], ms.int32))
    ops.max_unpool1d(m[None, :, :3], k.tile((1, 3, 1)), 2)
    ops.max_unpool2d(*ops.adaptive_max_pool2d(im, (3, 3), True), 2, 2, 0, (2, 4, 6, 7))
    ops.max_unpool3d(*ops.max_pool3d(vol[:, :, :, :4], 2, return_indices=True), 2)
    ops.AffineGrid(True)(c, (2, 1, 2, 3, 2))
    """,
)
compare.values(CURRENT, "ops.interpolate(im, (9, 4), mode='nearest-exact')")
compare.refusals(
    BOTH,
    """
    ops.Conv2D(4, 0)  ops.Conv2D(4, '3')  ops.Conv2D(0, 3)  ops.Conv2D(4, 3, mode=2)
    ops.Conv2D(4, 3, pad_mode=1)  ops.Conv2D(4, 3, pad=1)  ops.Conv2D(4, 3, 1, 'pad', -1)
    ops.Conv2D(4, 3, 1, 'pad', (1, 1))  ops.Conv2D(4, 3, stride=(1, 2, 3))  ops.MaxPool(-2)
    ops.MaxPool(pad_mode='sane')  ops.MaxPoolWithArgmax('1')  ops.MaxPool3D(ceil_mode=True)
    ops.interpolate(im)  ops.interpolate(im, 2, 2.0)  ops.interpolate(im, 2, align_corners=True)
    """,
)
compare.refusals(CLASSIC, "ops.AvgPool(strides=0)  ops.ResizeBilinearV2(True, True)")
