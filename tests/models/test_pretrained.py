"""Reading published weights. Only the slow tests use the network."""

import json
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file

from labkit import Tensor, models, nn
from labkit.models import pretrained

WIDTH = 1 / 8
CONFIG = {"model_type": "resnet", "depths": [3, 4, 6, 3], "layer_type": "bottleneck"}


def made_up_resnet50(images):
    """Return random weights under `transformers`' names, and their logits by torch's functions."""
    weights = {}

    def layer(name, x, channels, size, stride=1):
        kernel = torch.randn(channels, x.shape[1], size, size) / (size * x.shape[1] ** 0.5)
        mean, bias, variance, weight = *torch.randn(2, channels) / 9, *torch.rand(2, channels) + 0.5
        norm = {"running_mean": mean, "running_var": variance, "weight": weight, "bias": bias}
        stored = norm | {"num_batches_tracked": torch.tensor(7)}
        weights[f"resnet.{name}.convolution.weight"] = kernel
        weights.update({f"resnet.{name}.normalization.{k}": v.clone() for k, v in stored.items()})
        return F.batch_norm(F.conv2d(x, kernel, None, stride, size // 2), **norm)

    x = F.max_pool2d(layer("embedder.embedder", images, 8, 7, 2).relu(), 3, 2, 1)
    for stage, depth in enumerate(CONFIG["depths"]):
        for block in range(depth):
            name, channels = f"encoder.stages.{stage}.layers.{block}", 8 << stage
            stride = 2 if stage and not block else 1
            y = layer(f"{name}.layer.0", x, channels, 1).relu()
            y = layer(f"{name}.layer.1", y, channels, 3, stride).relu()
            y = layer(f"{name}.layer.2", y, 4 * channels, 1)
            x = (y + (x if block else layer(f"{name}.shortcut", x, 4 * channels, 1, stride))).relu()
    head = {"weight": torch.randn(5, 256) / 16, "bias": torch.randn(5)}
    weights.update({f"classifier.1.{key}": value for key, value in head.items()})
    return weights, F.linear(x.mean((2, 3)), **head)


def write(folder, weights, config=CONFIG):
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="module")
def made_up():
    torch.manual_seed(0)
    images = torch.randn(2, 3, 64, 64)
    return Tensor(images.numpy()), *made_up_resnet50(images)


def test_a_folder_gives_its_networks_logits(made_up, tmp_path):
    images, weights, logits = made_up
    net = models.resnet50(pretrained=write(tmp_path, weights), width=WIDTH)
    np.testing.assert_allclose(net(images).asnumpy(), logits, rtol=1e-4, atol=1e-4)


def test_another_number_of_classes_gets_a_new_head(made_up, tmp_path):
    images, weights, _ = made_up
    folder = str(write(tmp_path, weights))
    same, other = (models.resnet50(count, pretrained=folder, width=WIDTH) for count in (5, 2))
    np.testing.assert_array_equal(same.head.dense.bias.asnumpy(), weights["classifier.1.bias"])
    assert other.head.dense.bias.asnumpy().tolist() == [0, 0]
    assert (same.backbone(images)[-1] == other.backbone(images)[-1]).all()


def test_a_file_without_a_head_needs_the_number_of_classes(made_up, tmp_path):
    weights = {k.removeprefix("resnet."): v for k, v in made_up[1].items() if "classifier" not in k}
    with pytest.raises(ValueError, match="has no head, so give 'num_classes'"):
        models.resnet50(pretrained=write(tmp_path, weights), width=WIDTH)
    stem = models.resnet50(3, pretrained=tmp_path, width=WIDTH).backbone.stem.conv.weight
    np.testing.assert_array_equal(stem.asnumpy(), weights["embedder.embedder.convolution.weight"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "bert"}, "not a ResNet-50: its config has model_type='bert'"),
        ({"depths": [3, 4, 23, 3]}, r"depths=\[3, 4, 23, 3\], not \[3, 4, 6, 3\]"),
        ({"downsample_in_bottleneck": True}, "downsample_in_bottleneck=True"),
        ({"hidden_act": "gelu"}, "hidden_act='gelu'"),
    ],
)
def test_another_architecture_is_refused(made_up, tmp_path, change, words):
    with pytest.raises(ValueError, match=words):
        models.resnet50(pretrained=write(tmp_path, made_up[1], CONFIG | change), width=WIDTH)


def test_options_that_do_not_fit_the_weights_are_refused(made_up, tmp_path):
    with pytest.raises(ValueError, match=r"stem.conv.weight is \(8, 3, 7, 7\), not \(8, 1, 7, 7\)"):
        models.resnet50(pretrained=write(tmp_path, made_up[1]), width=WIDTH, in_channels=1)


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """An empty cache of the Hub's client, which is kept offline."""
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return tmp_path


def test_true_reads_microsofts_model_through_the_links_of_the_hubs_cache(made_up, hub_cache):
    images, weights, logits = made_up
    model, commit = hub_cache / "models--microsoft--resnet-50", "0" * 40
    snapshot = write(model / "snapshots" / commit, weights)
    (model / "blobs").mkdir()
    for number, file in enumerate(list(snapshot.iterdir())):
        file.rename(model / "blobs" / str(number))
        file.symlink_to(f"../../blobs/{number}")
    (model / "refs").mkdir()
    (model / "refs" / "main").write_text(commit)
    net = models.resnet50(pretrained=True, width=WIDTH)
    np.testing.assert_allclose(net(images).asnumpy(), logits, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["runs/best", "runs/best..old"])
def test_a_name_that_the_hub_does_not_give(hub_cache, name):
    with pytest.raises(FileNotFoundError, match="is no folder, and Hugging Face did not give"):
        pretrained.read_config(name)


def test_without_the_hubs_client_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install .*huggingface.hub"):
        models.resnet50(pretrained=True)


def test_sources_that_cannot_be_read(tmp_path):
    with pytest.raises(TypeError, match="'pretrained' must be True, False"):
        models.resnet50(pretrained=1)
    for missing in (tmp_path / "missing", ""):
        with pytest.raises(FileNotFoundError, match="neither a folder nor a name"):
            pretrained.read_config(missing)
    with pytest.raises(FileNotFoundError, match=r"has no model\.safetensors"):
        pretrained.read_weights(tmp_path)
    for text, error in (("{", ValueError), ("[]", TypeError)):
        (tmp_path / "config.json").write_text(text)
        with pytest.raises(error, match="JSON"):
            pretrained.read_config(tmp_path)


def test_fill_sets_every_weight_or_none():
    net, weight = nn.Dense(1, 1, "zeros", "zeros"), Tensor(np.float16([[2]]))
    with pytest.raises(ValueError, match="source does not fit Dense: bias is missing"):
        pretrained.fill(net, {"weight": weight}, "source")
    assert net.weight.item() == 0
    pretrained.fill(net, {"weight": weight, "bias": Tensor([1.0])}, "source")
    assert (net(Tensor([[1.0]])).item(), net.weight.asnumpy().dtype) == (3, np.float32)


@pytest.mark.slow
def test_resnet50_matches_its_publishers_implementation():
    transformers = pytest.importorskip("transformers")
    theirs = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    images = torch.randn(4, 3, 224, 224)
    with torch.no_grad():
        expected = theirs(images).logits
    logits = models.resnet50(pretrained=True)(Tensor(images.numpy())).asnumpy()
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-4)
