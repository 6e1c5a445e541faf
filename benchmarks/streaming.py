"""Make each file-backed source and read one shuffled pass, with few rows and with ten times more.

Each measurement is a fresh fork, so that its peak memory is its own. Time includes the first check
of the files. A source that streams has a time ratio near 10 and a memory ratio near 1.
"""

import argparse
import io
import multiprocessing
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

import labkit
from benchmarks.report import interleaved, megabytes, print_table, ratios, reset_peak, spread
from labkit import dataset as ds

GROWTH = 10
BATCH = 64
FEATURES = 12


def write_csv(folder: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    with (folder / "rows.csv").open("w") as file:
        print(*(f"x{number}" for number in range(FEATURES)), sep=",", file=file)
        for _ in range(rows // 1000):
            np.savetxt(file, random.normal(size=(1000, FEATURES)), "%.6f", ",")


def write_text(folder: Path, rows: int) -> None:
    with (folder / "rows.txt").open("w") as file:
        file.writelines(f"{number} {'word ' * (20 + number % 40)}\n" for number in range(rows))


def write_cifar(folder: Path, rows: int) -> None:
    thousand = np.random.default_rng(0).integers(10, size=(1000, 3073), dtype=np.uint8).tobytes()
    with (folder / "data_batch_1.bin").open("wb") as file:
        file.writelines([thousand] * (rows // 1000))


def write_images(folder: Path, rows: int) -> None:
    encoded = io.BytesIO()
    pixels = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(encoded, "JPEG")
    for number in range(rows):
        path = folder / str(number % 10) / f"{number}.jpg"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(encoded.getvalue())


# The smaller number of rows, how to write them, and how to open them.
SOURCES = {
    "CSVDataset": (20_000, write_csv, lambda f: ds.CSVDataset(f / "*", None, [0.0] * FEATURES)),
    "TextFileDataset": (30_000, write_text, lambda f: ds.TextFileDataset(f / "*")),
    "Cifar10Dataset": (10_000, write_cifar, ds.Cifar10Dataset),
    "ImageFolderDataset": (1_500, write_images, lambda f: ds.ImageFolderDataset(f, decode=True)),
}


def measure(name: str, folder: Path, rows: int) -> tuple[float, float]:
    """Return the seconds, and the MiB by which the process grew at its peak."""
    before, began = reset_peak(), time.perf_counter()  # Without the parent's peak.
    batches = SOURCES[name][2](folder).batch(BATCH)
    assert sum(len(batch[0]) for batch in batches) == rows
    return time.perf_counter() - began, megabytes("VmHWM") - before


def compare(name: str, rounds: int) -> list[str]:
    few, write, _ = SOURCES[name]
    counts = {"few": few, "many": few * GROWTH}
    seconds, peaks = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as root:
        for size, rows in counts.items():
            Path(root, size).mkdir()
            write(Path(root, size), rows)
        files = [path for path in Path(root, "many").rglob("*") if path.is_file()]
        on_disk = sum(path.stat().st_size for path in files) / 2**20
        for size in interleaved(list(counts), rounds):
            at_rest = megabytes("VmRSS")
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                took, grew = pool.submit(measure, name, Path(root, size), counts[size]).result()
            seconds[size].append(took)
            peaks[size].append(at_rest + grew)
    return [
        name,
        f"{counts['many']:,}",
        f"{on_disk:.0f}",
        spread(seconds["many"]),
        spread(ratios(seconds["many"], seconds["few"]), 1),
        spread(peaks["many"], 0),
        spread(ratios(peaks["many"], peaks["few"])),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    labkit.set_context(device_target="CPU")
    tenth = "Over a tenth of the rows"
    print_table(
        ["", "Rows", "MiB on disk", "Seconds", tenth, "Peak MiB", tenth],
        [compare(name, rounds) for name in SOURCES],
    )


if __name__ == "__main__":
    main()
