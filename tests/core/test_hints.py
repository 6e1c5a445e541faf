import pytest

import labkit as lk
from labkit import Parameter, Tensor, nn


def test_flags_become_attributes_and_types():
    net = nn.SequentialCell(nn.Dense(1, 1)).add_flags_recursive(is_training=False, fp16=True)
    assert net[0].is_training is False and net.get_flags()["fp16"]
    assert net(Tensor([[1.0]])).dtype is lk.float16
    assert net.add_flags_recursive(fp32=True)(Tensor([[1.0]])).dtype is lk.float32


def test_the_old_names_of_set_data_write():
    weight = Parameter([1.0, 2.0], layerwise_parallel=True)
    weight.default_input = weight.default_input * 2
    assert weight.init_data().tolist() == [2, 4]
    assert weight.set_parameter_data(Tensor([5.0, 6.0, 7.0]), slice_shape=True).tolist() == [
        5,
        6,
        7,
    ]


def test_hints_are_checked():
    net = nn.Dense(1, 1)
    with pytest.raises(ValueError, match="Did you mean 'mode'"):
        net.recompute(mod=True)
    with pytest.raises(NotImplementedError, match="parameter servers"):
        net.set_param_ps()


def test_log_shows_warnings_and_hides_less(capsys):
    lk.log.info("hidden")
    lk.log.warning("%d%% done", 50)
    shown = capsys.readouterr().err
    assert (
        shown.startswith("[WARNING]") and "test_hints.py" in shown and shown.endswith("50% done\n")
    )


def test_names_are_checked_and_copied():
    net = nn.Cell()
    net.a, net.b = Parameter(1.0, "w"), Parameter(1.0, " ")
    assert (net.a.copy().name, net.b.name) == ("w", "b")
    net.b.name = "w"
    with pytest.raises(ValueError, match="named \\['w'\\]"):
        net.check_names()
    with pytest.raises(ValueError, match="'name' must be a str"):
        net.b.name = 3


def test_what_subclasses_find_on_their_bases():
    class Spread(nn.LossBase):
        def construct(self, x):
            return self.reduce_mean(self.mul(x, x), self.get_axis(x))

        def extend_repr(self):
            return f"average={self.average}"

    assert (Spread()(Tensor([1.0, 3.0])).item(), repr(Spread("sum"))) == (
        5,
        "Spread(average=False)",
    )
    net = nn.Dense(1, 1).set_train(1)
    optimizer = nn.SGD([{"params": [net.weight], "lr": 0.5}, {"params": [net.bias]}], 0.25)
    assert [rate.item() for rate in optimizer.get_lr_parameter([net.bias, net.weight])] == [
        0.25,
        0.5,
    ]


def test_the_phase_follows_the_mode_unless_it_is_a_weight():
    net = nn.SequentialCell(nn.ReLU())
    net.phase = weight = Parameter(0.5)
    net.set_train(False)
    assert net.phase is weight and net[0].phase == "predict"
