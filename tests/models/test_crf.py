import itertools

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import Tensor
from labkit.models import CRF

CLASSES = 3
MASKS = np.array(list(itertools.product([0, 1], repeat=4)))  # Holes and an empty row too.
RNG = np.random.default_rng(0)
LOGITS = RNG.normal(size=(*MASKS.shape, CLASSES)).astype(np.float32)
TAGS = np.where(MASKS, RNG.integers(CLASSES, size=MASKS.shape), -100)
TRANSITIONS = RNG.normal(size=(CLASSES + 1, CLASSES + 1)).astype(np.float32)


@pytest.fixture
def crf():
    layer = CRF(CLASSES)
    layer.transitions.set_data(Tensor(TRANSITIONS))
    return layer


def all_paths(logits, transitions):
    return {
        path: sum(logits[t, tag] for t, tag in enumerate(path))
        + sum(transitions[move] for move in itertools.pairwise((CLASSES, *path, CLASSES)))
        for path in itertools.product(range(CLASSES), repeat=len(logits))
    }


@pytest.mark.cpu
def test_the_likelihood_and_its_gradients_are_those_of_all_paths(crf):
    logits, transitions = (torch.tensor(each, requires_grad=True) for each in (LOGITS, TRANSITIONS))
    expected = []
    for row, tags, counts in zip(logits, TAGS, MASKS == 1, strict=True):
        scores = all_paths(row[counts], transitions)
        expected.append(scores[tuple(tags[counts])] - torch.stack([*scores.values()]).logsumexp(0))
    found = crf(logits, torch.tensor(TAGS), torch.tensor(MASKS))
    torch.testing.assert_close(found, torch.stack(expected))
    torch.testing.assert_close(
        torch.autograd.grad(found.sum(), [logits, *torch.nn.Module.parameters(crf)]),
        torch.autograd.grad(sum(expected), [logits, transitions]),
    )


def test_decoding_finds_the_best_of_all_paths(crf):
    expected = np.full(MASKS.shape, -1)
    for best, row, counts in zip(expected, LOGITS, MASKS == 1, strict=True):
        scores = all_paths(row[counts], TRANSITIONS)
        best[counts] = max(scores, key=scores.get)
    assert crf.decode(Tensor(LOGITS), Tensor(MASKS)).tolist() == expected.tolist()
    assert crf.decode(Tensor(LOGITS[-1:])).tolist() == expected[-1:].tolist()


def test_long_rows_of_half_precision_do_not_overflow():
    logits = Tensor(np.full((1, 100, CLASSES), 1024.0), lk.float16)
    found = CRF(CLASSES)(logits, Tensor(np.zeros((1, 100), int))).item()
    assert found == pytest.approx(-100 * np.log(CLASSES), abs=0.5)


@pytest.mark.parametrize("tag", [-100, -1, CLASSES])
def test_a_tag_that_counts_must_name_a_class(crf, tag):
    with pytest.raises(ValueError, match="label"):
        crf(Tensor(LOGITS[:1]), Tensor([[0, tag, 0, 0]]))


def test_wrong_shapes_are_named(crf):
    with pytest.raises(ValueError, match="'logits'"):
        crf.decode(Tensor(LOGITS[..., :2]))
    with pytest.raises(ValueError, match="'mask'"):
        crf.decode(Tensor(LOGITS), Tensor(MASKS[:1]))
