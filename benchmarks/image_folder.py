"""Time a pass over a folder of JPEGs: decode, random crop to 224, flip, normalise, batch by 32.

Each contender is a process of its own on the CPU, and they take turns, a pass at a time. labkit
and MindSpore run the same code. MindSpore takes part if `--mindspore` names a Python that has it.
"""

import argparse
import importlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.report import interleaved, print_table, ratios, spread

IMAGES = 640
SIZE = (500, 375)  # ImageNet's commonest.
CROP = 224
BATCH = 32
WORKERS = 2
MEAN, DEVIATION = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]
BASELINE = "torch DataLoader, 2 workers"


def write_images(folder: Path) -> None:
    """Write smooth shapes with some grain, which compress about as photographs do."""
    generator = np.random.default_rng(0)
    grain = generator.normal(0, 10, (SIZE[1], SIZE[0], 3)).astype(np.int16)
    for number in range(IMAGES):
        coarse = Image.fromarray(generator.integers(256, size=(12, 16, 3), dtype=np.uint8))
        pixels = np.asarray(coarse.resize(SIZE, Image.Resampling.BICUBIC)) + grain
        path = folder / f"class_{number % 10}" / f"{number}.jpg"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)


def pipeline(package: str, folder: str, workers: int | None):
    ds = importlib.import_module(f"{package}.dataset")
    vision = importlib.import_module(f"{package}.dataset.vision")
    steps = [
        vision.Decode(),
        vision.RandomCrop(CROP),
        vision.RandomHorizontalFlip(),
        vision.Normalize(MEAN, DEVIATION),
        vision.HWC2CHW(),
    ]
    images = ds.ImageFolderDataset(folder, num_parallel_workers=workers)
    batches = images.map(steps, "image", num_parallel_workers=workers).batch(BATCH)
    return batches.create_tuple_iterator()


def data_loader(folder: str):
    import torch

    paths = sorted(Path(folder).glob("*/*.jpg"))
    mean, deviation = (torch.tensor(values)[:, None, None] for values in (MEAN, DEVIATION))

    class Images(torch.utils.data.Dataset):
        def __len__(self):
            return len(paths)

        def __getitem__(self, index):
            with Image.open(paths[index]) as file:
                image = file.convert("RGB")
            left, top = (random.randint(0, extent - CROP) for extent in image.size)
            image = image.crop((left, top, left + CROP, top + CROP))
            if random.random() < 0.5:
                image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous().float()
            return pixels.sub_(mean).div_(deviation), int(paths[index].parent.name[-1])

    return torch.utils.data.DataLoader(
        Images(), BATCH, shuffle=True, num_workers=WORKERS, persistent_workers=True
    )


CONTENDERS = {
    BASELINE: data_loader,
    "labkit": lambda folder: pipeline("labkit", folder, None),
    "labkit, 2 workers": lambda folder: pipeline("labkit", folder, WORKERS),
    "MindSpore": lambda folder: pipeline("mindspore", folder, None),
    "MindSpore, 2 workers": lambda folder: pipeline("mindspore", folder, WORKERS),
}


def contend(name: str, folder: str) -> None:
    """For each line on stdin, make a pass and print its seconds."""
    batches = CONTENDERS[name](folder)
    for _ in sys.stdin:
        began = time.perf_counter()
        shapes = [tuple(images.shape) for images, _ in batches]
        seconds = time.perf_counter() - began
        assert shapes == [(BATCH, 3, CROP, CROP)] * (IMAGES // BATCH)
        print(seconds, flush=True)


def timed_pass(process: subprocess.Popen) -> float:
    process.stdin.write(b"\n")
    process.send_signal(signal.SIGCONT)
    seconds = float(process.stdout.readline())
    process.send_signal(signal.SIGSTOP)  # Or it would read its next pass ahead, off the clock.
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--mindspore", metavar="PYTHON")
    parser.add_argument("--contend", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.contend:
        contend(*arguments.contend)
        return
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        write_images(Path(folder))
        processes = {}
        for name in CONTENDERS:
            if python := arguments.mindspore if name.startswith("MindSpore") else sys.executable:
                process = subprocess.Popen(
                    [python, "-m", "benchmarks.image_folder", "--contend", name, folder],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    bufsize=0,
                    env=os.environ | {"LABKIT_DEVICE": "cpu"},
                )
                processes[name] = stack.enter_context(process)
                stack.callback(process.send_signal, signal.SIGCONT)
                timed_pass(process)
        seconds: dict[str, list[float]] = {name: [] for name in processes}
        for name in interleaved(list(processes), arguments.rounds):
            seconds[name].append(timed_pass(processes[name]))
    peers = [name for name in (BASELINE, "MindSpore") if name in seconds]
    print_table(
        ["", "Images a second", *(f"Time over that of {peer}" for peer in peers)],
        [
            [
                name,
                spread([IMAGES / each for each in own], 0),
                *(spread(ratios(own, seconds[peer])) for peer in peers),
            ]
            for name, own in seconds.items()
        ],
    )


if __name__ == "__main__":
    main()
