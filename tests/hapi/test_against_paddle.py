import json
from types import SimpleNamespace

import pytest

from labkit import Tensor, hapi, nn
from tests.hapi.paddle_cases import CASES, RECORDING, plain

RECORDED = json.loads(RECORDING.read_text())
LABKIT = SimpleNamespace(
    **{name: getattr(hapi, name) for name in hapi.__all__},
    Dataset=object,
    tensor=Tensor,
    linear=lambda weight, bias: nn.Dense(*weight.shape, Tensor(weight.T), Tensor(bias)),
    weights_of=lambda net: [net.weight.asnumpy().T, net.bias.asnumpy()],
    named_weights=lambda net: net.trainable_params(),
)


def assert_alike(found, expected, place):
    assert type(found) is type(expected), place
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), place
        for key in expected:
            assert_alike(found[key], expected[key], f"{place}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for at, pair in enumerate(zip(found, expected, strict=True)):
            assert_alike(*pair, f"{place}/{at}")
    elif not isinstance(expected, float):
        assert found == expected, place
    else:
        assert found == pytest.approx(expected, rel=1e-5, abs=2e-6), place


@pytest.mark.parametrize("title", CASES)
def test_it_gives_paddles_types_and_numbers(title):
    assert_alike(plain(CASES[title](LABKIT)), RECORDED[title], title)
