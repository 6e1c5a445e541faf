"""Metrics by name and as functions, against scikit-learn on all rows at once."""

from functools import partial

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from sklearn import metrics as sk

import labkit as lk
from labkit import nn

RNG = np.random.default_rng(0)
SCORES = RNG.normal(size=(50, 3)).astype("f")
CLASSES = (SCORES + RNG.normal(size=(50, 3))).argmax(1)
FLAGS = (CLASSES == 0).astype(int)


def evaluated(outputs, labels, loss_fn, metrics):
    return lk.Model(nn.Identity(), loss_fn, metrics=metrics).eval((outputs, labels), batch_size=7)


def test_of_several_classes():
    predicted, shares = SCORES.argmax(1), softmax(SCORES.astype(float), 1)
    expected = {
        "macro_f1": sk.f1_score(CLASSES, predicted, average="macro"),
        "balanced_accuracy": sk.balanced_accuracy_score(CLASSES, predicted),
        "auc": sk.roc_auc_score(CLASSES, shares, multi_class="ovr"),
        "matthews_corrcoef": sk.matthews_corrcoef(CLASSES, predicted),
        "log_loss": sk.log_loss(CLASSES, shares),
        "recall_score": sk.recall_score(CLASSES, predicted, average="weighted"),
        "acc": sk.accuracy_score(CLASSES, predicted),
    }
    functions = sk.matthews_corrcoef, sk.log_loss, partial(sk.recall_score, average="weighted")
    asked = [*list(expected)[:3], *functions, "acc", "confusion_matrix"]
    padded = np.vstack([SCORES, np.ones((9, 3), "f")]), np.append(CLASSES, [-100] * 9)
    for data in ((SCORES, CLASSES), padded, (SCORES, np.eye(3, dtype="f")[CLASSES])):
        found = evaluated(*data, nn.CrossEntropyLoss(), asked)
        assert (found.pop("confusion_matrix") == sk.confusion_matrix(CLASSES, predicted)).all()
        assert list(found) == list(expected) and found == pytest.approx(expected)


LOGITS = SCORES[:, :1]


@pytest.mark.parametrize(
    ("outputs", "loss_fn", "threshold"),
    [
        (LOGITS, nn.BCEWithLogitsLoss(), 0),
        (np.abs(LOGITS) / 5, torch.nn.BCEWithLogitsLoss(), 0),  # They only look like probabilities.
        (expit(LOGITS), nn.BCELoss(reduction="mean"), 0.5),
        (LOGITS[:, 0], lambda z, y: z.mean(), 0),
        (expit(LOGITS), lambda z, y: z.mean(), 0.5),
        (np.sort(LOGITS, 0) / 2, lambda z, y: z.mean(), 0),  # Some batches lie within 0 to 1.
    ],
)
def test_of_a_single_output(outputs, loss_fn, threshold):
    predicted = outputs.ravel() > threshold
    found = evaluated(outputs, FLAGS, loss_fn, ["acc", "auc", sk.f1_score, "recall"])
    assert found.pop("recall") == pytest.approx(sk.recall_score(FLAGS, predicted, average=None))
    assert found == pytest.approx(
        {
            "acc": sk.accuracy_score(FLAGS, predicted),
            "auc": sk.roc_auc_score(FLAGS, outputs.ravel()),
            "f1_score": sk.f1_score(FLAGS, predicted),
        }
    )


def test_of_a_regression_in_the_history():
    net, y = nn.Dense(3, 1), SCORES.sum(1)
    asked = {"rmse": "rmse", "r2": "r2", "median": sk.median_absolute_error}
    asked["worst"] = lambda labels, predictions: np.abs(labels - predictions).max()
    model = lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()), asked)
    model.fit(1, (SCORES, y), (SCORES, y), callbacks=lk.train.EarlyStopping("r2"))
    errors = model.predict(SCORES).asnumpy()[:, 0] - y
    assert model.history[list(asked)].iloc[-1].tolist() == pytest.approx(
        [
            np.sqrt(np.mean(errors**2)),
            1 - np.mean(errors**2) / y.var(),
            np.median(np.abs(errors)),
            np.abs(errors).max(),
        ],
        rel=1e-5,
    )


def test_accuracy_passes_over_the_label_that_the_loss_ignores():
    found = evaluated(SCORES, CLASSES, nn.CrossEntropyLoss(ignore_index=0), ["acc"])
    assert found["acc"] == (SCORES.argmax(1) == CLASSES)[CLASSES != 0].mean()


def test_accuracy_of_sequences_with_their_classes_last():
    found = nn.Accuracy()(SCORES.reshape(10, 5, 3), CLASSES.reshape(10, 5))
    assert found == sk.accuracy_score(CLASSES, SCORES.argmax(1))


def test_a_roc_curve_covers_every_batch():
    false, true, _ = evaluated(LOGITS[:, 0], FLAGS, nn.BCEWithLogitsLoss(), ["roc"])["roc"]
    assert nn.auc(false, true) == pytest.approx(sk.roc_auc_score(FLAGS, LOGITS[:, 0]))


def share_right(labels, predictions):
    return (labels == predictions).mean()


ONE_HOT = np.eye(3, dtype="f")[CLASSES]


@pytest.mark.parametrize(
    ("outputs", "labels", "loss_fn"),
    [
        (expit(LOGITS), FLAGS, nn.BCELoss()),
        (LOGITS, FLAGS, lambda z, y: z.mean()),
        (SCORES, CLASSES, nn.CrossEntropyLoss()),
        (SCORES, ONE_HOT, nn.CrossEntropyLoss()),
    ],
)
def test_a_function_gets_the_predictions_that_it_is_written_for(outputs, labels, loss_fn):
    asked = {
        "right": share_right,
        "log": lambda y, p: sk.log_loss(y, p),
        "raw": lambda y, logits: logits.max(),
    }
    is_binary = outputs.shape[1] == 1
    true, predicted = (FLAGS, LOGITS[:, 0] > 0) if is_binary else (CLASSES, SCORES.argmax(1))
    shares = expit(LOGITS) if is_binary else softmax(SCORES.astype(float), 1)
    assert list(evaluated(outputs, labels, loss_fn, asked).values()) == pytest.approx(
        [sk.accuracy_score(true, predicted), sk.log_loss(true, shares), outputs.max()], rel=1e-5
    )


def test_one_hot_labels_under_a_distance_are_classes_for_a_metric_of_classes():
    found = evaluated(softmax(SCORES, 1), ONE_HOT, nn.MSELoss(), ["macro_f1"])
    assert found["macro_f1"] == sk.f1_score(CLASSES, SCORES.argmax(1), average="macro")


def test_the_auc_leaves_out_a_class_without_rows():
    shares = softmax(SCORES.astype(float), 1)
    expected = np.mean([sk.roc_auc_score(each == FLAGS, shares[:, each]) for each in (0, 1)])
    found = evaluated(SCORES, FLAGS, nn.CrossEntropyLoss(), ["auc"])
    assert found["auc"] == pytest.approx(expected)


def test_a_label_that_is_ignored_within_a_function_does_not_count():
    def loss_fn(logits, labels):
        return torch.nn.functional.cross_entropy(logits, labels, ignore_index=0)

    found = evaluated(SCORES, CLASSES, loss_fn, ["acc"])
    assert found["acc"] == (SCORES.argmax(1) == CLASSES)[CLASSES != 0].mean()


def test_as_many_steps_as_classes_leave_their_axis_open():
    data = SCORES[:48].reshape(16, 3, 3), CLASSES[:48].reshape(16, 3)
    with pytest.raises(ValueError, match="on axis 1 or on the last"):
        evaluated(*data, lambda z, y: z.mean(), ["acc"])
    found = evaluated(*data, nn.CrossEntropyLoss(), ["acc"])
    assert found["acc"] == (data[0].argmax(1) == data[1]).mean()


def test_errors_of_several_outputs_are_means_over_all():
    found = evaluated(SCORES, ONE_HOT, nn.MSELoss(), ["mse", "mae"])
    expected = sk.mean_squared_error(ONE_HOT, SCORES), sk.mean_absolute_error(ONE_HOT, SCORES)
    assert list(found.values()) == pytest.approx(expected)
