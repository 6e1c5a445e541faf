import itertools

import numpy as np
import pytest

import labkit as lk
from labkit import Model, Tensor, models, nn, ops
from labkit.dataset import NumpySlicesDataset

ANCHORS = [(8, 8), (10, 18), (18, 10), (20, 20), (30, 40), (60, 44)]
HEIGHT, WIDTH, CLASSES = 64, 96, 3
TARGETS = np.float32(
    [
        # The second object claims the same prediction as the first.
        [[10, 10, 19, 18, 0], [11, 10, 19, 19, 2], [30, 5, 92, 50, 1], [40, 30, 61, 49, 2]],
        [[0, 0, 0, 0, 0], [85, 44, 96, 64, 1], [-1, -1, -1, -1, -1], [2, 20, 33, 58, 0]],
        [[0, 0, 0, 0, 0]] * 4,
    ]
)


def random_outputs():
    rng = np.random.default_rng(0)
    shapes = [(3, 2, HEIGHT // stride, WIDTH // stride, 5 + CLASSES) for stride in (8, 16, 32)]
    return [rng.normal(0, 0.5, shape).astype(np.float32) for shape in shapes]


def tensors(arrays):
    return tuple(map(Tensor, arrays))


def sigmoid(x):
    return 1 / (1 + np.exp(-np.float64(x)))


def cross_entropy(logit, p):
    return -p * np.log(sigmoid(logit)) - (1 - p) * np.log(1 - sigmoid(logit))


def overlap(a, b):
    across, down = (max(0, min(a[i + 2], b[i + 2]) - max(a[i], b[i])) for i in (0, 1))
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return across * down / (areas - across * down)


def each_prediction(outputs, image):
    """Yield (anchor, row, column), the logits and the box, by the paper's equations."""
    for scale, output in enumerate(outputs):
        for slot, row, column in np.ndindex(output.shape[1:4]):
            t, anchor = output[image, slot, row, column], 2 * scale + slot
            x, y = (np.array([column, row]) + sigmoid(t[:2])) * (8 << scale)
            w, h = ANCHORS[anchor] * np.exp(t[2:4])
            yield (anchor, row, column), t, (x - w / 2, y - h / 2, x + w / 2, y + h / 2)


def loss_by_loops(outputs, image, threshold):
    objects, owners, total = [row for row in TARGETS[image] if row[2] > row[0]], {}, 0
    for x0, y0, x1, y1, label in objects:
        w, h = x1 - x0, y1 - y0
        anchor = np.argmax([overlap((0, 0, w, h), (0, 0, *each)) for each in ANCHORS])
        (column, x), (row, y) = (divmod(c / 2 / (8 << anchor // 2), 1) for c in (x0 + x1, y0 + y1))
        owners.setdefault((anchor, row, column), (x, y, w, h, label))
    for place, t, box in each_prediction(outputs, image):
        if place in owners:
            x, y, w, h, label = owners[place]
            errors = t[2:4] - np.log(np.array([w, h]) / ANCHORS[place[0]])
            position = cross_entropy(t[0], x) + cross_entropy(t[1], y) + errors @ errors / 2
            total += (2 - w * h / (WIDTH * HEIGHT)) * position + cross_entropy(t[4], 1)
            total += sum(cross_entropy(t[5 + c], float(c == label)) for c in range(CLASSES))
        elif all(overlap(box, each) <= threshold for each in objects):
            total += cross_entropy(t[4], 0)
    return total


@pytest.mark.parametrize(
    ("profile", "mode"), [("classic", lk.GRAPH_MODE), ("current", lk.PYNATIVE_MODE)]
)
def test_the_loss_is_the_one_stated_with_loops(profile, mode):
    lk.set_context(profile=profile, mode=mode)
    outputs, totals = random_outputs(), set()
    for threshold in (0.2, 0.5, 1):
        expected = [loss_by_loops(outputs, image, threshold) for image in range(3)]
        each = models.YOLOv3Loss(ANCHORS, threshold, "none")(tensors(outputs), Tensor(TARGETS))
        np.testing.assert_allclose(each.asnumpy(), expected, rtol=1e-5)
        mean = models.YOLOv3Loss(ANCHORS, threshold)(tensors(outputs), Tensor(TARGETS.astype(int)))
        assert mean.item() == pytest.approx(np.mean(expected), rel=1e-5)
        totals.add(sum(expected))
    assert len(totals) == 3  # Each threshold ignores other boxes.


@pytest.mark.parametrize("rows", [0, 2])
def test_without_objects_only_objectness_has_a_gradient(rows):
    outputs, loss = random_outputs(), models.YOLOv3Loss(ANCHORS, reduction="sum")
    gradients = lk.grad(lambda *each: loss(each, ops.zeros((3, rows, 5))), (0, 1, 2))(
        *tensors(outputs)
    )
    for output, gradient in zip(outputs, gradients, strict=True):
        np.testing.assert_allclose(
            gradient.asnumpy(), sigmoid(output) * (np.arange(8) == 4), atol=1e-6
        )


@pytest.fixture
def net():
    return models.yolov3_resnet18(CLASSES, width=1 / 8, anchors=ANCHORS)


@pytest.mark.parametrize("profile", ["classic", "current"])
@pytest.mark.parametrize("limits", [(0.35, 0.3, 1000), (0.3, 0.1, 7), (1, 0.5, 5)])
def test_detection_is_greedy_suppression_within_each_class(net, limits, profile):
    lk.set_context(profile=profile)
    outputs, (min_score, max_overlap, max_boxes) = random_outputs(), limits
    for image, found in enumerate(net.detect(tensors(outputs), *limits)):
        candidates = [
            (*np.clip(box, 0, (WIDTH, HEIGHT) * 2), label, sigmoid(t[4]) * sigmoid(t[5 + label]))
            for (_, t, box), label in itertools.product(each_prediction(outputs, image), range(3))
        ]
        kept = []
        for row in sorted((c for c in candidates if c[5] > min_score), key=lambda c: -c[5]):
            if all(other[4] != row[4] or overlap(row, other) <= max_overlap for other in kept):
                kept.append(row)
        np.testing.assert_allclose(
            found.asnumpy(), np.reshape(kept[:max_boxes], (-1, 6)), atol=1e-4
        )


def shapes(count):
    """Images with one or two rectangles, red (class 0) or green (class 1), in different halves."""
    rng = np.random.default_rng(count)
    images = rng.normal(0, 0.1, (count, 3, 64, 64)).astype(np.float32)
    targets = np.zeros((count, 2, 5), np.float32)
    for image, rows in zip(images, targets, strict=True):
        for half in rng.permutation(2)[: rng.integers(1, 3)]:
            w, h, label = *rng.integers(14, 28, 2), rng.integers(2)
            x, y = 32 * half + rng.integers(32 - w), rng.integers(64 - h)
            image[label, y : y + h, x : x + w] += 1
            rows[half] = x, y, x + w, y + h, label
    return images, targets


def test_it_learns_to_find_rectangles():
    net = models.yolov3_resnet18(2, width=1 / 8, anchors=[(16, 16), (24, 24), (48, 48)])
    rates = nn.cosine_decay_lr(0.0, 0.01, 160, 1, 160)
    model = Model(models.YOLOv3WithLoss(net), optimizer=nn.Adam(net.trainable_params(), rates))
    model.train(1, NumpySlicesDataset(shapes(160 * 8)).batch(8))
    images, targets = shapes(40)
    detections = [each.asnumpy() for each in net.detect(net.set_train(False)(Tensor(images)))]
    overlaps = [
        max((overlap(row, box) for box in found if box[4] == row[4]), default=0)
        for rows, found in zip(targets, detections, strict=True)
        for row in rows[rows.any(1)]
    ]
    assert np.mean(overlaps) > 0.65
    assert np.mean(np.greater(overlaps, 0.5)) > 0.9
    assert sum(map(len, detections)) < 1.2 * len(overlaps)


def test_mixed_precision_leaves_the_targets_unrounded(net):
    images = ops.randn((1, 3, 32, 2112))
    targets = Tensor([[[2048.2, 4, 2048.9, 20, 1]]])  # In float16 this box would have no width.
    cell = models.YOLOv3WithLoss(net)
    expected = cell(images, targets).item()
    step = lk.amp.build_train_network(cell, nn.SGD(net.trainable_params()), level="O2")
    assert step(images, targets)[0].item() == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize(
    "row",
    [
        [40, 30, 10, 10, 0],  # As (x, y, width, height).
        [10, 10, 10, 20, 0],
        [10, 10, 20, 65, 0],
        [-2, 10, 20, 20, 0],
        [10, 10, 20, 20, 3],
        [10, 10, 20, 20, 0.5],
        [10, 10, np.nan, 20, 0],
    ],
)
def test_a_wrong_target_is_shown(row):
    targets = TARGETS.copy()
    targets[2, 1] = row
    with pytest.raises(ValueError, match=rf"x1 ≤ 96.*class from 0 to 2.*got \[{row[0]}"):
        models.YOLOv3Loss(ANCHORS)(tensors(random_outputs()), Tensor(targets))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda net: net(ops.zeros((1, 3, 48, 64))), ValueError, "multiples of 32"),
        (lambda net: net.detect(ops.zeros((3, 3, 64, 64))), ValueError, "three outputs"),
        (lambda net: net.detect(tensors(random_outputs())[::-1]), ValueError, "three outputs"),
        (lambda net: net.detect(tensors(random_outputs()), 25), ValueError, "score_threshold"),
        (lambda net: models.YOLOv3(anchors=ANCHORS[:4]), ValueError, "equally many"),
        (lambda net: models.YOLOv3(anchors=[10, 13, 16]), TypeError, "pairs"),
        (lambda net: models.YOLOv3WithLoss(models.LeNet5()), TypeError, "a YOLOv3"),
        (
            lambda net: models.YOLOv3WithLoss(net)(ops.zeros((2, 3, 32, 32)), ops.zeros((2, 1, 4))),
            ValueError,
            r"\(2, M, 5\)",
        ),
    ],
)
def test_bad_arguments(net, call, error, words):
    with pytest.raises(error, match=words):
        call(net)
