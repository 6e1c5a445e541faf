"""The schedules' values are checked against MindSpore in tests/parity."""

import numpy as np
import pytest

from labkit import Model, nn
from labkit.train import LearningRateScheduler


def rates_used(rate, callbacks=None):
    net = nn.Dense(1, 1)
    model = Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), rate))
    model.train(2, (np.ones((2, 1)),) * 2, callbacks, batch_size=1)
    return model.history.lr.tolist()


def test_a_users_schedule_may_join_built_in_ones():
    class WarmThenCosine(nn.LearningRateSchedule):
        def __init__(self):
            super().__init__()
            self.warm_up, self.decay = nn.WarmUpLR(0.5, 2), nn.CosineDecayLR(0.0, 0.5, 2)

        def construct(self, global_step):
            is_early = global_step < 2
            return is_early * self.warm_up(global_step) + ~is_early * self.decay(global_step - 2)

    assert rates_used(WarmThenCosine()) == pytest.approx([0, 0.25, 0.5, 0.25])


def test_the_callback_sets_the_rate_after_each_step():
    halve_at_two = LearningRateScheduler(lambda rate, step: rate / 2 if step == 2 else rate)
    assert rates_used(0.5, halve_at_two) == [0.5, 0.5, 0.25, 0.25]
    by_cell = LearningRateScheduler(lambda rate, step: nn.WarmUpLR(1.0, 4)(step))
    assert rates_used(0.5, by_cell) == [0.5, 0.25, 0.5, 0.75]


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda: rates_used([0.1] * 4, LearningRateScheduler(max)), ValueError, "one constant"),
        (lambda: rates_used(0.1, LearningRateScheduler(lambda *_: -1)), ValueError, "the new rate"),
        (lambda: nn.CosineDecayLR(0.1, 0.01, 5), ValueError, "'max_lr' must be above 0.1"),
        (lambda: nn.warmup_lr(0.1, 10, 2, 0), ValueError, "warmup_lr: 'warmup_epoch' must be"),
        (lambda: nn.ExponentialDecayLR(0.1, 0.9, 2.5), TypeError, "'decay_steps' must be an int"),
        (lambda: nn.piecewise_constant_lr([3, 2], [1, 1]), ValueError, r"'milestone\[1\]'"),
        (lambda: nn.piecewise_constant_lr([3], [1, 1]), ValueError, "one for each milestone"),
    ],
)
def test_bad_arguments(action, error, words):
    with pytest.raises(error, match=words):
        action()
