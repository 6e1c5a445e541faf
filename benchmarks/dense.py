"""Time a dense layer's passes with oneDNN's product, as a ratio to torch's `F.linear`.

The shapes lie around the limits within which `kernels/dense.py` chooses oneDNN. On a processor
for which it never does, all ratios are 1.
"""

import argparse
import time
from collections import defaultdict

import labkit as lk
from benchmarks.report import interleaved, print_table, ratios, spread
from labkit import nn, ops
from labkit.kernels import dense
from labkit.runtime.allocator import retain_freed_memory

IS_CHOSEN = dense.IS_MKL_SLOW
SHAPES = [(32, 512, 512), (64, 784, 256), (4096, 64, 32), (256, 512, 512), (1024, 256, 1024)]


def compare(rows: int, inputs: int, outputs: int, rounds: int) -> str:
    layer, x, seconds = nn.Dense(inputs, outputs), ops.randn(rows, inputs), defaultdict(list)
    passes = lk.grad(lambda x: layer(x).square().sum(), 0, layer.trainable_params())
    for way in interleaved(["labkit", "torch"], rounds + 1):
        dense.IS_MKL_SLOW = IS_CHOSEN and way == "labkit"
        began = time.perf_counter()
        for _ in range(10):
            passes(x)
        seconds[way].append(time.perf_counter() - began)
    return spread(ratios(seconds["labkit"][1:], seconds["torch"][1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=31)
    rounds = parser.parse_args().rounds
    lk.set_context(device_target="CPU")
    retain_freed_memory()
    rows = [[*map(str, shape), compare(*shape, rounds)] for shape in SHAPES]
    print_table(["Rows", "Inputs", "Outputs", "Ratio"], rows)


if __name__ == "__main__":
    main()
