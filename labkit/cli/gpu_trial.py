"""A few seconds of training on the GPU, for `labkit doctor`."""

import numpy as np

from labkit import nn
from labkit.runtime.dtypes import Array
from labkit.runtime.seeds import temporary_seed
from labkit.runtime.settings import compute_device, set_context, settings
from labkit.train.model import Model

_STEPS, _ROWS, _WORDS = 24, 8, 12


def faults_in_training() -> tuple[list[str], str]:
    """Return what went wrong, and how the steps were replayed."""
    ids = np.random.default_rng(0).integers(_WORDS, size=(_STEPS * _ROWS, 1, 6))
    expected, _ = _trained(ids, "CPU")
    found, model = _trained(ids, "GPU")
    faults = []
    if not np.allclose(found, expected, rtol=0.02):
        faults.append(f"the last loss is {found[-1]:.4f}, where the CPU's is {expected[-1]:.4f}")
    how = model.explain().splitlines()[1]
    if "replayed whole" not in how:
        faults.append(f"no step was replayed. {how}")
    ids[-1] = _WORDS
    try:
        _trained(ids, "GPU")
        faults.append("an id out of range went unnoticed")
    except ValueError:
        model.predict(ids[:1])  # This fails if the bad id has reached a kernel.
    return faults, f"losses on {compute_device()} match the CPU's. Of {_STEPS} steps, {how}"


def _trained(ids: Array, target: str) -> tuple[Array, Model]:
    before = settings.device_target, settings.capture, settings.runs
    try:
        set_context(device_target=target, capture="on", runs=False)
        with temporary_seed(0):
            features = nn.Embedding(_WORDS, 6), nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU()
            net = nn.SequentialCell(*features, nn.Flatten(), nn.Dense(144, 2))
            model = Model(
                net, nn.CrossEntropyLoss(), nn.Momentum(net.trainable_params(), 0.01, 0.9)
            )
            batches = list(
                zip(np.split(ids, _STEPS), np.split(ids[:, 0, 0] % 2, _STEPS), strict=True)
            )
            model.train(1, batches, progress=False)
        return model.history.loss.to_numpy(), model
    finally:
        settings.device_target, settings.capture, settings.runs = before
