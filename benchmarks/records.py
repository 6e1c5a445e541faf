"""Read one shuffled pass over record files, with few rows and with ten times more.

With `--mindspore PYTHON`, that interpreter's MindSpore reads the larger files too, as a peer.
"""

import argparse
import gzip
import statistics
import struct
import subprocess
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

import labkit
from benchmarks import streaming
from benchmarks.report import interleaved, print_table, ratios, spread
from labkit import dataset as ds
from labkit.formats import tfrecord
from labkit.mindrecord import FileWriter

IMAGES = [
    row.tobytes() for row in np.random.default_rng(0).integers(16, size=(1000, 3072), dtype="u1")
]
PEER = """
import sys, time
import mindspore.dataset as ds
began = time.perf_counter()
data = getattr(ds, sys.argv[1])(sys.argv[2], num_parallel_workers=2, **eval(sys.argv[3]))
rows = sum(len(b[0]) for b in data.batch(int(sys.argv[4])).create_tuple_iterator(None, 1, True))
print(rows, time.perf_counter() - began)
"""


def write_mindrecord(folder: Path, rows: int) -> None:
    writer = FileWriter(folder / "rows")
    writer.add_schema({"image": {"type": "bytes"}, "label": {"type": "int32"}})
    for _ in range(rows // len(IMAGES)):
        writer.write_raw_data([{"image": image, "label": n} for n, image in enumerate(IMAGES)])
    writer.commit()


def write_tfrecord(folder: Path, rows: int, compresses: bool = False) -> None:
    def checked(data: bytes) -> bytes:
        return data + struct.pack("<I", tfrecord._checksum(data))

    records = []
    for label, image in enumerate(IMAGES):
        example = tfrecord._protobuf()[0]()
        example.features.entries.add(key=b"image").value.bytes_list.values.append(image)
        example.features.entries.add(key=b"label").value.int64_list.values.append(label)
        data = example.SerializeToString()
        records += [checked(struct.pack("<Q", len(data))), checked(data)]
    with (partial(gzip.open, compresslevel=1) if compresses else open)(
        folder / "rows", "wb"
    ) as file:
        file.writelines(records * (rows // len(IMAGES)))


# The class, how to write its file, and its further arguments.
FORMATS = {
    "MindDataset": ("MindDataset", write_mindrecord, {}),
    "TFRecordDataset": ("TFRecordDataset", write_tfrecord, {}),
    "TFRecordDataset, GZIP": (
        "TFRecordDataset",
        partial(write_tfrecord, compresses=True),
        {"compression_type": "GZIP"},
    ),
}
FEW = 10_000


def opened(name: str, folder: Path) -> ds.Dataset:
    kind, _, options = FORMATS[name]
    return getattr(ds, kind)(folder / "rows", **options)


def against_mindspore(name: str, python: str, rounds: int) -> list[str]:
    (kind, write, options), rows = FORMATS[name], FEW * streaming.GROWTH
    seconds = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), rows)
        for reader in interleaved(["labkit", "MindSpore"], rounds):
            if reader == "labkit":
                began = time.perf_counter()
                batches = opened(name, Path(folder)).batch(streaming.BATCH)
                count = sum(len(batch[0]) for batch in batches.create_tuple_iterator(None, 1, True))
                took = time.perf_counter() - began
            else:
                arguments = [kind, f"{folder}/rows", repr(options), str(streaming.BATCH)]
                output = subprocess.check_output([python, "-c", PEER, *arguments], cwd=folder)
                count, took = map(float, output.split()[-2:])
            assert count == rows
            seconds[reader].append(took)
    medians = [f"{statistics.median(values):.2f}" for values in seconds.values()]
    return [name, *medians, spread(ratios(seconds["labkit"], seconds["MindSpore"]))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--mindspore", metavar="PYTHON")
    arguments = parser.parse_args()
    labkit.set_context(device_target="CPU")
    streaming.SOURCES |= {name: (FEW, FORMATS[name][1], partial(opened, name)) for name in FORMATS}
    tenth = "Over a tenth of the rows"
    print_table(
        ["", "Rows", "MiB on disk", "Seconds", tenth, "Peak MiB", tenth],
        [streaming.compare(name, arguments.rounds) for name in FORMATS],
    )
    if arguments.mindspore:
        print_table(
            ["", "labkit, seconds", "MindSpore, seconds", "Ratio"],
            [against_mindspore(name, arguments.mindspore, arguments.rounds) for name in FORMATS],
        )


if __name__ == "__main__":
    main()
