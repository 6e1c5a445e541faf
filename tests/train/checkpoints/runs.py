"""A run with everything that resuming has to get right. As a program, it is killed often."""

import json
import os
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np

import labkit as lk
from labkit import nn
from labkit.dataset import NumpySlicesDataset, vision

IMAGES = np.random.default_rng(0).standard_normal((60, 4, 4, 1), np.float32)
LABELS = (IMAGES[:, 0, 0, 0] > 0).astype(np.int32)
STEPS_PER_EPOCH = 8


def jitter(image):
    return image + np.random.normal(0, 0.1, image.shape).astype(np.float32)


def dataset():
    rows = NumpySlicesDataset((IMAGES, LABELS)).map([vision.RandomHorizontalFlip(), jitter])
    return rows.batch(8)


def network():
    hidden = nn.Dense(16, 12), nn.BatchNorm1d(12), nn.ReLU(), nn.Dropout(p=0.3)
    return nn.SequentialCell(nn.Flatten(), *hidden, nn.Dense(12, 2))


def model(epochs=4):
    """Its loss scale is so high that some steps overflow."""
    net, steps = network(), epochs * STEPS_PER_EPOCH
    optimizer = nn.Adam(net.trainable_params(), np.linspace(0.02, 0.001, steps))
    manager = lk.DynamicLossScaleManager(2**20, 4, 3)
    options = {"amp_level": "O2", "loss_scale_manager": manager}
    return lk.Model(net, nn.CrossEntropyLoss(), optimizer, {"acc"}, **options)


def outcome(trained):
    weights = {p.name: p.asnumpy().tobytes().hex() for p in trained.train_network.get_parameters()}
    return weights, trained.history.drop(columns="seconds").to_json(double_precision=15)


def _train(folder, epochs, resume):
    lk.set_seed(0)
    trained = model(epochs)
    saver = lk.ModelCheckpoint("run", folder, lk.CheckpointConfig(3, keep_checkpoint_max=1))
    trained.fit(epochs, dataset(), (IMAGES, LABELS), callbacks=saver, resume=resume)
    return outcome(trained)


def _child(folder, epochs):
    """Fork, since starting Python each time would take seconds."""
    if pid := os.fork():
        return pid
    try:
        (folder / "outcome.json").write_text(json.dumps(_train(folder, epochs, folder)))
    finally:
        os._exit(0)


def _wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline


def main(root, rounds):
    epochs, draws, in_a_save = 3, random.Random(0), 0
    _train(root / "warm-up", epochs, None)
    began = time.perf_counter()
    unbroken = list(_train(root / "unbroken", epochs, None))
    seconds, matches = time.perf_counter() - began, 0
    for number in range(rounds):
        (folder := root / str(number)).mkdir()
        while True:
            pid = _child(folder, epochs)
            time.sleep(draws.uniform(0, seconds))
            if number % 2:
                _wait_for(lambda at=folder: any(at.glob("*.partial")) or any(at.glob("*.json")))
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            missed_its_save = number % 2 and not any(folder.glob("*.partial"))
            if not (missed_its_save or any(folder.glob("*.json"))):
                break
            for path in folder.iterdir():  # It was too late.
                path.unlink()
        in_a_save += any(folder.glob("*.partial"))
        os.waitpid(_child(folder, epochs), 0)
        matches += json.loads((folder / "outcome.json").read_text()) == unbroken
    print(matches, in_a_save, len(list(root.glob("*/*.partial"))))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
