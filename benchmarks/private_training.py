"""Private training beside Opacus: ε, accuracy at ε = 3, and the time and memory of an epoch.

python -m benchmarks.private_training [epsilon] [accuracy] [cost] [--device cuda]
"""

import argparse
import functools
import logging
import multiprocessing
import time
import warnings

import numpy as np
import opacus
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import labkit as lk
from benchmarks.report import interleaved, megabytes, print_table, ratios, reset_peak, spread
from benchmarks.training.tasks import MEAN, STD
from labkit.dataset import fashion_mnist
from labkit.privacy import DifferentialPrivacy

BATCH_SIZE, DELTA, RATE, MOMENTUM = 250, 1e-5, 0.05, 0.9
FEW_ROWS, EPOCHS = 2500, 5
MODES = ("hooks", "ghost", "ew", "functorch")


def perceptron() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))


def lenet() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
    )


NETWORKS = {"MLP": perceptron, "LeNet-5": lenet}


def fashion(split: str, rows: int):
    data = fashion_mnist(split, full=True, shuffle=False).batch(rows)
    images, labels = next(data.create_tuple_iterator(output_numpy=True))
    images = (images.reshape(-1, 1, 28, 28).astype(np.float32) / 255 - MEAN) / STD
    return images, labels.astype(np.int64)


def with_labkit(net, data, device, **privacy):
    """Return the function that trains so many epochs, and the one that tells ε."""
    optimizer = torch.optim.SGD(net.to(device).parameters(), RATE, MOMENTUM)
    privacy = DifferentialPrivacy(delta=DELTA, **privacy)
    model = lk.Model(net, nn.CrossEntropyLoss(), optimizer, privacy=privacy)
    train = functools.partial(
        model.train, train_dataset=data, batch_size=BATCH_SIZE, progress=False
    )
    return train, lambda: privacy.epsilon


def without_privacy(net, data, device, **_privacy):
    """For the memory that is any run's: its history, its checks and its snapshots."""
    optimizer = torch.optim.SGD(net.to(device).parameters(), RATE, MOMENTUM)
    model = lk.Model(net, nn.CrossEntropyLoss(), optimizer)
    return lambda n: model.train(n, data, batch_size=BATCH_SIZE, progress=False), lambda: None


def with_opacus(net, data, device, mode="hooks", noise=None, epsilon=None, uses_its_loader=False):
    """Its loader joins the rows one by one. Without it, batches are cut from tensors."""
    x, y = map(torch.from_numpy, data)
    engine, loss_fn = opacus.PrivacyEngine(), nn.CrossEntropyLoss()
    settings = {
        "module": net.to(device),
        "optimizer": torch.optim.SGD(net.parameters(), RATE, MOMENTUM),
        "data_loader": DataLoader(TensorDataset(x, y), BATCH_SIZE),
        "criterion": loss_fn,
        "max_grad_norm": 1.0,
        "grad_sample_mode": mode,
    }
    if noise is None:
        budget = {"target_epsilon": epsilon, "target_delta": DELTA, "epochs": EPOCHS}
        module, optimizer, *rest = engine.make_private_with_epsilon(**settings, **budget)
    else:
        module, optimizer, *rest = engine.make_private(**settings, noise_multiplier=noise)
    loader, loss_fn = rest[-1], rest[0] if mode == "ghost" else loss_fn

    def train(epochs: int) -> None:
        for _ in range(epochs):
            drawn = map(torch.tensor, loader.batch_sampler)
            for inputs, labels in loader if uses_its_loader else ((x[at], y[at]) for at in drawn):
                optimizer.zero_grad()
                loss_fn(module(inputs.to(device)), labels.to(device)).backward()
                optimizer.step()

    return train, lambda: engine.get_epsilon(DELTA)


CONTENDERS = {
    "labkit": with_labkit,
    "labkit, not private": without_privacy,
    **{f"Opacus, {mode}": functools.partial(with_opacus, mode=mode) for mode in MODES},
}


def epsilon(device: str) -> None:
    table = []
    for rows, noise, epochs in ((60_000, 0.8, 5), (10_000, 1.1, 10), (2_000, 4.0, 40)):
        data, spent = (np.zeros((rows, 1), np.float32), np.zeros(rows, np.int64)), []
        for setup in (with_labkit, with_opacus):
            train, told = setup(nn.Linear(1, 2), data, device, noise=noise)
            train(epochs)
            spent.append(told())
        steps = epochs * rows // BATCH_SIZE
        table.append(
            [f"{BATCH_SIZE / rows:.4f}", f"{noise}", f"{steps}", *map("{:.4f}".format, spent)]
        )
    print_table(["Rate", "Noise", "Steps", "labkit's ε", "Opacus's ε"], table)


def accuracy(device: str) -> None:
    data, (x, y), table = fashion("train", 60_000), fashion("test", 10_000), []
    for name, network in NETWORKS.items():
        for who in ("labkit", "Opacus, ghost"):
            percents = []
            for seed in range(3):
                torch.manual_seed(seed)
                train, told = CONTENDERS[who](net := network(), data, device, epsilon=3)
                train(EPOCHS)
                with torch.no_grad():
                    predicted = net.eval()(torch.from_numpy(x).to(device)).argmax(1).cpu().numpy()
                percents.append(100 * (predicted == y).mean())
            table.append([name, who, f"{told():.2f}", spread(percents, 1)])
    print_table(["Model", "", "ε", "Accuracy, %"], table)


def memory_of(name: str, who: str, device: str) -> float:
    """Return the megabytes that an epoch adds at its peak, once all code is loaded."""
    quiet(device)
    data = fashion("train", FEW_ROWS)
    train, told = CONTENDERS[who](
        nn.Linear(1, 2), (data[0][:500, 0, 0, :1], data[1][:500] % 2), device, noise=1.0
    )
    train(1), told()
    before = reset_peak()
    CONTENDERS[who](NETWORKS[name](), data, device, noise=1.0)[0](1)
    return (
        megabytes("VmHWM") - before
        if device == "cpu"
        else torch.cuda.max_memory_allocated() / 2**20
    )


def timed(trains: dict, rounds: int, device: str) -> dict[str, list[float]]:
    """Return the seconds of each epoch but the first."""
    seconds = {who: [] for who in trains}
    for who in interleaved(list(trains), rounds + 1):
        began = time.perf_counter()
        trains[who](1)
        torch.ones((), device=device).item()  # Waits for a GPU.
        seconds[who].append(time.perf_counter() - began)
    return {who: each[1:] for who, each in seconds.items()}


def cost(device: str) -> None:
    """An epoch is a call of its own, so labkit's time includes its checks and its accountant."""
    data, few, times, memories = fashion("train", 60_000), fashion("train", FEW_ROWS), [], []
    for name, network in NETWORKS.items():
        modes = {m: with_opacus(network(), few, device, m, noise=1.0)[0] for m in MODES}
        trial = timed(modes, 3, device)
        mode = min(trial, key=lambda each: np.median(trial[each]))
        setups = {
            f"Opacus, {mode}": functools.partial(with_opacus, mode=mode),
            "The same with its loader": functools.partial(
                with_opacus, mode=mode, uses_its_loader=True
            ),
            "labkit": with_labkit,
        }
        trains = {who: make(network(), data, device, noise=1.0)[0] for who, make in setups.items()}
        seconds = timed(trains, 7, device)
        for who, each in seconds.items():
            times.append([name, who, spread(each), spread(ratios(seconds["labkit"], each))])
        for who in CONTENDERS:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                memories.append([name, who, f"{pool.apply(memory_of, (name, who, device)):.0f}"])
    print_table(["Model", "", "Seconds an epoch", "labkit's time over it"], times)
    print_table(["Model", "", "Added MiB"], memories)


def quiet(device: str) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    lk.set_context(device_target="CPU" if device == "cpu" else "GPU", runs=False)


def main() -> None:
    parts = {each.__name__: each for each in (epsilon, accuracy, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    quiet(options.device)
    for name in options.parts:
        parts[name](options.device)


if __name__ == "__main__":
    main()
