"""`run.log`, the figures that are logged unasked, and a run's name, settings and origin."""

import argparse
import collections
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from PIL import Image

import labkit as lk
from labkit import nn
from labkit.train import LambdaCallback

X = np.arange(8, dtype=np.float32).reshape(4, 2) / 8
DATA = X, X[:, :1]


def new_model(**options):
    net = nn.Dense(2, 1)
    return lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.1), **options)


def logged(value):
    (model := new_model()).train(1, DATA)
    model.run.log(it=value)
    return model.run.media["it"][0]


def pixels(value):
    return np.asarray(Image.open(io.BytesIO(logged(value).png)))


def test_a_callback_logs_numbers_of_any_type_and_they_are_read_as_they_were():
    count = torch.zeros(())

    def log(context):
        count.add_(1)
        context.run.log({"a/b": np.float32(0.5)}, count=count, own=lk.Tensor([2]), flag=True)

    (model := new_model()).train(3, DATA, LambdaCallback(on_train_step_end=log))
    model.run.log(test_acc=0.75)
    found = model.history[["a/b", "count", "own", "flag", "test_acc"]].fillna(-1)
    assert found.values.tolist() == [[0.5, 1, 2, 1, -1], [0.5, 2, 2, 1, -1], [0.5, 3, 2, 1, 0.75]]


@pytest.mark.parametrize(
    ("event", "values", "error", "words"),
    [
        ("on_train_step_end", {"loss": 1}, ValueError, "records 'loss' by itself"),
        ("on_train_step_end", {"mae": 1}, ValueError, "records 'mae' by itself"),
        ("on_train_begin", {"kl": 1}, ValueError, "before the first"),
        ("on_train_step_end", {"ok": 1, "kl": np.ones(5)}, TypeError, r"shape \(5,\).*the mean"),
        ("on_train_step_end", {"kl": torch.ones(5, 1)}, TypeError, r"shape \(5, 1\)"),
        ("on_train_step_end", {"kl": [1, 2]}, TypeError, "one number, a text, an image"),
    ],
)
def test_what_cannot_be_logged_is_refused_whole(event, values, error, words):
    model = new_model(metrics=["mae"])
    with pytest.raises(error, match=words):
        model.fit(1, DATA, DATA, callbacks=LambdaCallback(**{event: lambda c: c.run.log(values)}))
    assert "ok" not in model.history


Terms = collections.namedtuple("Terms", "loss kl")
WRAPPINGS = {
    "a dict": lambda loss, kl, out: {"loss": loss, "kl": kl, "out": out},
    "a tuple with a dict": lambda loss, kl, out: (loss, {"kl": kl}),
    "a named tuple": lambda loss, kl, out: Terms(loss, kl),
}


@pytest.mark.parametrize("batches", [1, 2])
@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_numbers_that_come_with_the_loss_are_logged_unasked(wrapping, batches):
    class Net(nn.Dense):
        def construct(self, x):
            out, kl = super().construct(x), x.mean()
            return WRAPPINGS[wrapping](out.square().mean() + kl, kl, out)

    net = Net(2, 1)
    model = lk.Model(net, None, nn.SGD(net.trainable_params()), accumulate_grad_batches=batches)
    model.train(1, [(row[None],) for row in X])
    assert list(model.history)[5:] == ["kl"]
    assert model.history.kl.tolist() == X.reshape(4 // batches, -1).mean(1).tolist()


def test_a_number_that_is_named_like_a_metric_stays_apart_from_it():
    net = nn.Dense(2, 1)
    loss = lambda out, y: {"loss": (out - y).square().mean(), "mae": y.mean() * 0 + 7}  # noqa: E731
    model = lk.Model(net, loss, nn.SGD(net.trainable_params(), 0.0), ["mae"])
    model.fit(1, DATA, DATA, batch_size=2)
    error = np.abs(model.predict(X).asnumpy() - DATA[1]).mean()
    assert model.history.train_mae.tolist() == [7, 7]
    assert model.history.mae.dropna().tolist() == pytest.approx([error])


def test_a_gan_logs_both_losses_and_both_rates_and_nothing_is_called_loss():
    parts = torch.nn.ModuleList([torch.nn.Linear(2, 1), torch.nn.Linear(2, 1)])
    optimizers = [
        torch.optim.SGD(p.parameters(), r) for p, r in zip(parts, (0.5, 0.25), strict=True)
    ]
    with lk.watch(parts, optimizers, name="gan", settings={"z": 2}) as run:
        for step in range(3):
            for name, part, optimizer in zip(("d", "g"), parts, optimizers, strict=True):
                optimizer.zero_grad()
                part(torch.ones(5, 2)).sum().backward()
                optimizer.step()
                run.log({f"{name}_loss": step})
        run.log(fid=9, samples=np.zeros((4, 1, 2, 2)))
    assert isinstance(run, lk.Run) and (run.name, run.status) == ("gan", "finished")
    assert (run.settings["z"], run.settings["input_shape"]) == (2, "5×2")
    assert run.history.drop(columns=["epoch", "seconds"]).fillna(-1).to_dict("list") == {
        "step": [1, 2, 3],
        "lr": [0.5] * 3,
        "lr_2": [0.25] * 3,
        "d_loss": [0, 1, 2],
        "g_loss": [0, 1, 2],
        "fid": [-1, -1, 9],
    }
    assert [each.step for each in run.media["samples"]] == [3]


def test_images_keep_their_pixels_in_any_layout():
    image = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
    first = torch.tensor(image).permute(2, 0, 1) / 255
    for given in (image, image / 255, first, lk.Tensor(first), first[None].requires_grad_()):
        np.testing.assert_array_equal(pixels(given), image)
    np.testing.assert_array_equal(pixels(Image.fromarray(image))[..., :3], image)
    assert pixels(np.array([[-1, 0], [1, np.nan]])).tolist() == [[0, 128], [255, 0]]
    grid = pixels(np.stack([np.full((1, 2, 2), each, np.uint8) for each in (10, 20, 30)]))
    assert grid[::3, ::3].tolist() == [[10, 20], [30, 0]] and grid.shape == (5, 5)


def test_texts_and_figures_are_logged():
    figure = Figure()
    figure.add_subplot().plot([1, 2])
    assert pixels(figure).shape[0] > 100
    assert (logged("<b>$x$</b>").text, logged("a").png) == ("<b>$x$</b>", None)


def test_settings_become_plain_values_and_hold_no_rows():
    given = argparse.Namespace(
        width=np.int64(3), act=nn.ReLU, path=Path("a"), betas=(0.9, 0.99), rows=X, thing=object()
    )
    (model := new_model()).train(1, DATA, batch_size=2, settings=given, name="a try")
    assert model.run.name == "a try"
    assert {
        "width": 3,
        "act": "ReLU",
        "path": "a",
        "betas": [0.9, 0.99],
        "rows": "ndarray of shape (4, 2)",
        "thing": "object",
        "batch_size": 2,
        "learning_rate": 0.1,
    }.items() <= model.run.settings.items()
    for wrong, error in ({"settings": [1]}, TypeError), ({"name": " "}, ValueError):
        with pytest.raises(error, match=next(iter(wrong))):
            model.train(1, DATA, **wrong)


@pytest.mark.cpu
def test_a_run_knows_its_seed_its_script_and_each_new_commit(tmp_path, monkeypatch):
    def git(*words):
        who = "-c", "user.name=test", "-c", "user.email=test@example.org"
        return subprocess.check_output(["git", *who, *words], cwd=tmp_path, text=True).strip()

    def origin():
        (model := new_model()).train(1, DATA)
        return model.run.origin

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys.modules["__main__"], "__file__", "fit.py", raising=False)
    lk.set_seed(7)
    git("init", "--quiet")
    expected = {"seed": 7, "device": "cpu", "source": str(tmp_path / "fit.py"), "commit": None}
    assert expected.items() <= origin().items()
    assert origin()["versions"]["torch"] == torch.__version__
    for _ in range(2):
        git("commit", "--allow-empty", "--message", "one more")
        assert origin()["commit"] == git("rev-parse", "HEAD")


@pytest.mark.parametrize("name", ["net", "net.safetensors"])
def test_save_and_load_keep_the_weights_with_the_settings(tmp_path, name):
    settings = {"width": 3, "rate": 0.1, "layers": [1, 2], "act": "relu", "bias": True, "x": None}
    (model := new_model()).train(1, DATA, settings=settings)
    model.save(tmp_path / name)
    loaded = (other := new_model()).load(tmp_path / name)
    assert repr({name: loaded[name] for name in settings}) == repr(settings)
    assert loaded == model.run.settings
    np.testing.assert_array_equal(other.network.weight.asnumpy(), model.network.weight.asnumpy())
    assert set(lk.load_checkpoint(tmp_path / name)) == {"weight", "bias"}
    other.save(tmp_path / "again")
    assert new_model().load(tmp_path / "again") == loaded


def test_load_takes_all_or_nothing(tmp_path):
    lk.Model(nn.Dense(2, 1, has_bias=False)).save(tmp_path / "small")
    before = (model := new_model()).network.weight.asnumpy().copy()
    with pytest.raises(ValueError, match=r"another network.*lacks \['bias'\]"):
        model.load(tmp_path / "small")
    np.testing.assert_array_equal(model.network.weight.asnumpy(), before)
    model.save(tmp_path / "large")
    with pytest.raises(ValueError, match=r"this one has no \['bias'\]"):
        lk.Model(nn.Dense(2, 1, has_bias=False)).load(tmp_path / "large")
    lk.save_checkpoint(model.train_network, tmp_path / "plain")
    assert new_model().load(tmp_path / "plain") == {}


def test_the_network_is_the_one_that_was_given():
    assert lk.Model(module := torch.nn.Linear(1, 1)).network is module
