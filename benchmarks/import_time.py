"""Time `import labkit` in processes that have just imported torch."""

import os
import subprocess
import sys

from benchmarks.report import print_table, spread

ROUNDS = 9
MEASURE = """
from time import perf_counter as now
start = now(); import torch
middle = now(); import labkit
print(middle - start, now() - middle)
"""


def main() -> None:
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # An installed package has bytecode.
    command = [sys.executable, "-c", MEASURE]
    outputs = [subprocess.check_output(command, env=environment) for _ in range(ROUNDS + 1)]
    # The first round compiles bytecode and fills the disk cache.
    torch, labkit = zip(*(map(float, output.split()) for output in outputs[1:]), strict=True)
    rows = [["import torch", spread(torch)], ["then import labkit", spread(labkit, 3)]]
    print_table(["", "Seconds"], rows)


if __name__ == "__main__":
    main()
