import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import labkit as lk
from labkit import Tensor, nn
from labkit.quant import QuantDtype, create_quant_config

Observer = nn.FakeQuantWithMinMaxObserver


def nudged(x, low, high, bits, symmetric, narrow):
    """Jacob et al. (2018), equation 12, with the range shifted so that 0 is a level."""
    first, last = int(narrow), 2**bits - 1
    if symmetric:
        high = max(-low, high)
        low = -high
    scale = (high - low) / (last - first)
    zero = 2 ** (bits - 1) if symmetric else round(first - low / scale)
    low, high = (first - zero) * scale, (last - zero) * scale
    return np.floor((np.clip(x, low, high) - low) / scale + 0.5) * scale + low, scale


def test_the_example_in_mindspores_documentation():
    output = Observer()(Tensor([[1.0, 2, 1], [-2, 0, -1]]))
    expected = [[0.9882355, 1.9764705, 0.9882355], [-1.9764705, 0, -0.9882355]]
    np.testing.assert_allclose(output.asnumpy(), expected, atol=1e-6)


@given(st.integers(0, 999), st.integers(2, 8), st.booleans(), st.booleans())
def test_rounding_follows_the_formula(seed, bits, symmetric, narrow):
    random = np.random.default_rng(seed)
    low, high = -random.uniform(0.1, 3), random.uniform(0.1, 3)
    x = np.append(random.uniform(-4, 4, 200), 0).astype(np.float32)
    kind = QuantDtype[f"UINT{bits}"]
    observer = Observer(low, high, quant_dtype=kind, symmetric=symmetric, narrow_range=narrow)
    output = observer(Tensor(x)).asnumpy()
    expected, scale = nudged(x.astype(float), low, high, bits, symmetric, narrow)
    is_tie = np.abs(x / scale % 1 - 0.5) < 1e-3
    np.testing.assert_allclose(output[~is_tie], expected[~is_tie], atol=1e-5)
    assert output[-1] == 0 and len(np.unique(output)) <= 2**bits - narrow


@pytest.mark.cpu
def test_each_channel_has_its_range_as_in_torch():
    x = torch.randn(2, 3, 5) * torch.tensor([0.01, 1, 100])[:, None]
    observer = Observer(per_channel=True, num_channels=3, symmetric=True, narrow_range=True)
    scales = x.abs().amax((0, 2)) / 127
    zeros = torch.zeros(3, dtype=torch.int32)
    expected = torch.fake_quantize_per_channel_affine(x, scales, zeros, 1, -127, 127)
    torch.testing.assert_close(observer.set_train()(x), expected)
    with pytest.raises(ValueError, match="3 channels along axis 1"):
        observer(Tensor(np.ones((3, 2), np.float32)))


def test_the_gradient_passes_only_within_the_range():
    gradient = lk.grad(Observer(-1, 1, symmetric=True))(Tensor([-1.5, -1.0, 0.3, 1.0, 1.5]))
    assert gradient.tolist() == [0, 1, 1, 1, 0]


def test_the_range_moves_only_in_training_and_survives_an_overflow():
    observer = Observer(-1, 1, ema=True, ema_decay=0.75)
    observer(Tensor([-5.0, 9.0]))
    assert (observer.minq.item(), observer.maxq.item()) == (-1, 1)
    observer.set_train()(Tensor([-5.0, 9.0]))
    assert (observer.minq.item(), observer.maxq.item()) == (-2, 3)
    observer(Tensor([np.nan, np.inf]))
    assert (observer.minq.item(), observer.maxq.item()) == (-2, 3)
    at_once = Observer().set_train()
    at_once(Tensor([2.0, 4.0]))
    assert (at_once.minq.item(), at_once.maxq.item()) == (0, 4)
    assert at_once(Tensor([0.0, 0.0])).tolist() == [0, 0]


def test_rounding_waits_for_the_delay_and_a_checkpoint_remembers(tmp_path):
    def made():
        return Observer(quant_dtype=QuantDtype.INT2, quant_delay=2).set_train()

    observer, x = made(), Tensor([0.25, 3.0])
    assert [observer(x)[0].item() for _ in range(3)] == [0.25, 0.25, 0]
    lk.save_checkpoint(observer, tmp_path / "o.ckpt")
    lk.load_checkpoint(tmp_path / "o.ckpt", again := made())
    assert again(x)[0].item() == 0
    assert made().set_train(False)(x)[0].item() == 0


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: Observer(1, 1), ValueError, "'max_init' must be above 1"),
        (lambda: Observer(quant_dtype=8), TypeError, "a QuantDtype"),
        (lambda: Observer(mode="LEARNED_SCALE"), NotImplementedError, "LEARNED_SCALE"),
        (lambda: create_quant_config(per_channel=True), ValueError, "False for activations"),
        (lambda: create_quant_config(quant_delay=(1, 2, 3)), ValueError, "one value or two"),
        (lambda: create_quant_config(symmetric=(True, 1)), TypeError, "'symmetric'"),
    ],
)
def test_bad_settings(make, error, words):
    with pytest.raises(error, match=words):
        make()


def test_settings_for_learned_scales_are_refused_only_when_they_are_used():
    config = create_quant_config(mode="LEARNED_SCALE")
    with pytest.raises(NotImplementedError, match="LEARNED_SCALE"):
        nn.DenseQuant(2, 2, quant_config=config)
