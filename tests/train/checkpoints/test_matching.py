import numpy as np
import pytest
import torch

import labkit as lk
from labkit import load_checkpoint, load_param_into_net, nn, save_checkpoint
from labkit.runtime.settings import settings

pytestmark = pytest.mark.filterwarnings("error")


def values(prefix="", weight=2.0, bias=3.0):
    return {f"{prefix}weight": lk.Tensor([[weight]]), f"{prefix}bias": lk.Tensor([bias])}


def state(net):
    return net.weight.item(), net.bias.item()


@pytest.fixture
def net():
    return nn.Dense(1, 1, "zeros", "zeros")


def test_names_match_under_a_common_prefix(net):
    saved = values("moments.net.", 9.0, 9.0) | values("net.")
    with pytest.raises(ValueError, match=r"no name matches.*\['weight', 'bias'\].*'net.weight'"):
        load_param_into_net(net, saved, strict_load=True)
    assert load_param_into_net(net, saved) == [] and state(net) == (2, 3)
    with pytest.raises(ValueError, match=r"both 'a\.' and 'b\.'"):
        load_param_into_net(net, values("a.") | values("b."))


@pytest.mark.parametrize("prefix", ["moments.", "average."])
def test_a_weight_that_was_left_out_is_not_taken_from_a_copy(net, prefix):
    saved = {"weight": lk.Tensor([[2.0]])} | values(prefix, 9.0, 9.0)
    with pytest.warns(UserWarning, match=r"1 of 2 parameters.*\['bias'\]"):
        assert load_param_into_net(net, saved) == ["bias"]
    assert state(net) == (2, 0)


@pytest.mark.parametrize(
    ("bias", "strict", "message"),
    [
        (lk.Tensor([1.0, 2.0]), False, r"'bias' has shape \(2,\), not \(1,\)"),
        (lk.Tensor([1]), False, "'bias' is Int64, not Float32"),
        (lk.Tensor([1], lk.float16), True, "'bias' is Float16"),
    ],
)
def test_it_is_all_or_nothing(net, bias, strict, message):
    with pytest.raises(RuntimeError, match=message):
        load_param_into_net(net, values() | {"bias": bias}, strict)
    assert state(net) == (0, 0)


def test_a_prefix_that_only_some_names_need_is_refused(net):
    with pytest.raises(ValueError, match=r"\['bias'\] would load from under the prefix 'aux\.'"):
        load_param_into_net(net, {"weight": lk.Tensor([[2.0]]), "aux.bias": lk.Tensor([3.0])})
    with pytest.raises(ValueError, match="no name matches"):
        load_param_into_net(net, {})


def test_floats_convert_and_scalars_fit(net):
    load_param_into_net(net, values() | {"bias": lk.Tensor(1.5, lk.float16), "note": "text"})
    assert state(net) == (2, 1.5) and net.bias.dtype is lk.float32


def test_the_result_follows_the_profile(net):
    saved = values() | {"epoch": lk.Tensor(1)}
    assert load_param_into_net(net, saved) == []
    lk.set_context(profile="current")
    assert load_param_into_net(net, saved) == ([], ["epoch"])


def test_an_optimizer_takes_its_state_and_its_weights(net):
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    with pytest.warns(UserWarning, match="learning_rate"):
        load_param_into_net(optimizer, values() | values("moments.", 5.0, 6.0))
    assert state(net) == (2, 3) and [each.item() for each in optimizer.moments] == [5, 6]


def test_torch_modules_use_the_names_of_their_state_dict(tmp_path):
    first, second = (
        torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2)) for _ in "ab"
    )
    first(torch.randn(4, 2))
    save_checkpoint(first, tmp_path / "a")
    assert load_checkpoint(tmp_path / "a", second).keys() == first.state_dict().keys()
    torch.testing.assert_close(second.state_dict(), first.state_dict(), rtol=0, atol=0)


def test_parameters_that_share_a_name_are_both_kept(tmp_path):
    def pair():
        cell = nn.Cell(auto_prefix=False)
        cell.a, cell.b = nn.Dense(1, 1), nn.Dense(1, 1)
        return cell

    first, second = pair(), pair()
    save_checkpoint(first, tmp_path / "a")
    load_checkpoint(tmp_path / "a", second)
    assert (state(second.a), state(second.b)) == (state(first.a), state(first.b))


class Stages(nn.Cell):
    """MindSpore names its weights `0.0.weight` and `0.1.0.weight`."""

    def __init__(self):
        super().__init__()
        self.stages = nn.CellList()
        for _ in range(2):
            self.stages.append(nn.SequentialCell(nn.Dense(2, 2, has_bias=False)))

    def construct(self, x):
        return self.stages[1](self.stages[0](x))


@pytest.mark.parametrize("is_saved_by_a_served_program", [True, False])
def test_weights_and_runs_open_under_either_name(tmp_path, is_saved_by_a_served_program):
    def trained(is_served, epochs, folder):
        settings.is_served = is_served
        lk.set_seed(0)
        net = Stages()
        model = lk.Model(net, nn.MSELoss(), nn.Momentum(net.trainable_params(), 0.1, 0.9))
        model.fit(epochs, (x, x), batch_size=2, resume=tmp_path / folder)
        return model

    x = np.eye(2, dtype=np.float32)
    first = trained(is_saved_by_a_served_program, 1, "run")
    first.save(tmp_path / "net")
    expected = "0.1.0.weight" if is_saved_by_a_served_program else "stages.1.0.weight"
    assert expected in lk.load_checkpoint(tmp_path / "net.ckpt")

    resumed = trained(not is_saved_by_a_served_program, 2, "run")
    assert resumed.predict(x).tolist() == trained(False, 2, "whole").predict(x).tolist()
    settings.is_served = not is_saved_by_a_served_program
    net = Stages()
    assert lk.load_param_into_net(net, lk.load_checkpoint(tmp_path / "net.ckpt"), True) == []
    assert net(lk.Tensor(x)).tolist() == first.predict(x).tolist()


@pytest.mark.usefixtures("as_mindspore")
def test_a_network_whose_names_collide_resumes_and_takes_mindspores_paths(tmp_path):
    class Twins(nn.Cell):
        def __init__(self):
            super().__init__()
            self.scale = lk.Parameter([1.0], "w")
            self.a, self.b = nn.CellList(), nn.CellList()
            for part in (self.a, self.b):
                part.append(nn.Dense(1, 1, has_bias=False))

        def construct(self, x):
            return self.b[0](self.a[0](x)) * self.scale

    lk.set_context(profile="current")
    x = np.ones((2, 1), np.float32)
    for epochs in (1, 2):
        net = Twins()
        model = lk.Model(net, nn.MSELoss(), nn.Adam(net.trainable_params()))
        model.fit(epochs, (x, x), resume=tmp_path)
    assert len(model.history) == 2
    saved = {"scale": [2.0], "a.0.weight": [[3.0]], "b.0.weight": [[5.0]]}
    assert load_param_into_net(net, {k: lk.Tensor(v) for k, v in saved.items()}) == ([], [])
    assert net(lk.Tensor(x)).tolist() == [[30], [30]]
