"""What the guard against NaN adds to a LeNet epoch. Short epochs take turns, many times."""

import time
from collections import defaultdict

import numpy as np
from scipy import stats

from benchmarks.lenet import model_and_data
from benchmarks.report import interleaved, print_table, ratios
from labkit.dataset import fashion_mnist

ROUNDS, ROWS = 401, 960


def main() -> None:
    rows = fashion_mnist(shuffle=False).batch(ROWS).create_tuple_iterator(output_numpy=True)
    model, data = model_and_data(*next(rows))
    seconds = defaultdict(list)
    for name in interleaved(["on", "off"], ROUNDS):
        began = time.perf_counter()
        model.train(1, data, progress=False, stop_on_nan=name == "on")
        seconds[name].append(time.perf_counter() - began)
    added = 100 * (np.array(ratios(seconds["on"], seconds["off"])) - 1)
    low, high = stats.quantile_test(added).confidence_interval()
    print_table(
        ["Added time", "95% interval"], [[f"{np.median(added):.1f}%", f"{low:.1f} to {high:.1f}"]]
    )


if __name__ == "__main__":
    main()
