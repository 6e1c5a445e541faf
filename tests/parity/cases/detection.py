"""Boxes and regions."""

import numpy as np

from tests.parity.expressions import BOTH, CURRENT, Expressions
from tests.parity.table import Table, normal


def boxes(random, count=40):
    corners = random.uniform(-2, 12, (count, 2))
    return np.hstack([corners, corners + random.uniform(2, 12, (count, 2))]).astype(np.float32)


CASES = Table()
compare = Expressions(
    CASES,
    a=boxes,
    g=boxes,
    scored=lambda random: np.hstack([boxes(random, 200), random.rand(200, 1).astype(np.float32)]),
    im=lambda random: normal(random, 2, 3, 7, 8),
)
ROIS = "T([[1, 1, 2, 9, 11.5], [0, -5, -1, 20, 7], [1, 3, 3, 3.2, 3.2]], ms.float32)"
CROPS = "T([[0.1, 0.2, 0.8, 1], [0.9, -0.2, 0.3, 1.3]], ms.float32), T([1, 0], ms.int32)"

compare.values(
    BOTH,
    f"""
    ops.IOU()(a, g[:5])  ops.iou(a, g[:5], 'iof')  ops.NMSWithMask(0.3)(scored)
    ops.NMSWithMask()(scored)  ops.CheckValid()(a, T([8, 10, 2], ms.float32))
    ops.check_valid(a, T([20, 15, 1], ms.float32))
    ops.BoundingBoxEncode((0.1, 0.0, 0.2, 0.0), (0.1, 0.1, 0.2, 0.2))(a, g)
    ops.bounding_box_encode(a, g)  ops.bounding_box_decode(a[:3], m, (12, 20))
    ops.BoundingBoxDecode((12, 20), (0.1, 0.0, 0.2, 0.0), (0.5, 0.5, 2.0, 2.0), 0.5)(a[:3], m)
    ops.ROIAlign(2, 3, 0.5, 3, 0)(im, {ROIS})  ops.ROIAlign(2, 2, 0.5, 0)(im, {ROIS}[:2])
    ops.CropAndResize('nearest', 5.0)(im, {CROPS}, (4, 5))
    """,
)
compare.values(CURRENT, f"ops.CropAndResize('bilinear_v2')(im, {CROPS}, (4, 5))")
compare.values(CURRENT, f"ops.crop_and_resize(im, {CROPS}, (1, 3))")
compare.gradients(
    BOTH,
    f"""
    ops.ROIAlign(2, 3, 0.5)(im, {ROIS})  ops.IOU()(a[:2], g[:2])
    ops.CropAndResize('bilinear', 5.0)(im, {CROPS}, (4, 5))
    """,
)
compare.refusals(
    BOTH,
    """
    ops.IOU('area')  ops.NMSWithMask(1)  ops.NMSWithMask()(a)  ops.ROIAlign(2, 2, 1)
    ops.ROIAlign(2, 2, 1.0, 2, 2)  ops.BoundingBoxEncode(1.0)  ops.BoundingBoxEncode((1.0, 1.0))
    ops.CropAndResize('cubic')
    """,
)
