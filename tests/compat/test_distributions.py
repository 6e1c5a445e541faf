"""What the parity cases cannot compare: the distributions' draws, and their training."""

import pytest


@pytest.mark.parametrize(
    "text",
    [
        *("Normal(1.0, 2.0)", "Uniform(1.0, 4.0)", "Beta([2], [5])"),
        *("Gamma([2], [4])", "Gumbel(1.0, 0.5)", "LogNormal(0.0, 0.3)", "Logistic(1.0, 0.5)"),
        *("Bernoulli(0.3)", "Poisson([3])", "Categorical([0.2, 0.5, 0.3])"),
        # Torch draws these with `Tensor.new`, which the simulator puts on its first device.
        *(pytest.param(e, marks=pytest.mark.cpu) for e in ("Exponential(2.0)", "Geometric(0.4)")),
    ],
)
def test_draws_have_the_distributions_moments(ms, text):
    law = eval(f"ms.nn.probability.distribution.{text}")
    draws = law.sample((40_000,)).float()
    moments = draws.mean().item(), draws.std().item()
    assert moments == pytest.approx((law.mean().item(), law.sd().item()), rel=0.04)


def test_a_seed_repeats_a_stream_of_draws_and_leaves_the_global_one_alone(ms):
    first, second = (ms.nn.probability.distribution.Normal(0.0, 1.0, seed=7) for _ in range(2))
    before = ms.get_rng_state().tolist()
    draws = [first.sample((3,)).tolist() for _ in range(2)]
    assert draws[0] != draws[1]
    assert draws == [second.sample((3,)).tolist() for _ in range(2)]
    assert ms.get_rng_state().tolist() == before


def test_a_parameter_is_trained_through_the_draws(ms):
    law = ms.nn.probability.distribution.Normal(ms.Parameter([0.0], "mean"), 1.0)
    (gradient,) = ms.grad(lambda: law.sample((5,)).sum(), None, law.trainable_params())()
    assert gradient.tolist() == [5]
