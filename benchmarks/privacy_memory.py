"""The memory that an audit of a million rows takes beyond its data. Linux only."""

import time

import numpy as np

import labkit as lk
from benchmarks.report import megabytes, reset_peak
from labkit import nn
from labkit.privacy import audit

ROWS, FEATURES, CLASSES = 1_000_000, 100, 100


def build() -> lk.Model:
    net = nn.SequentialCell(nn.Dense(FEATURES, 128, activation="relu"), nn.Dense(128, CLASSES))
    return lk.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params()))


def main() -> None:
    lk.set_seed(0)
    x = np.random.default_rng(0).standard_normal((ROWS, FEATURES), np.float32)
    y = x[:, :CLASSES].argmax(axis=1)
    members, others = ((x[half], y[half]) for half in (slice(ROWS // 2), slice(ROWS // 2, None)))
    model = build()
    model.train(1, members, batch_size=1024, progress=False)
    before = reset_peak()
    for name, options in {
        "a quick look": {"references": 0},
        "8 references": {"workers": 0},
    }.items():
        began = time.perf_counter()
        audit(model, members, others, progress=False, **options)._repr_html_()
        seconds, peak = time.perf_counter() - began, megabytes("VmHWM") - before
        print(f"{ROWS:,} rows, {name}: {peak:.0f} MB at the peak, {seconds:.0f} s")


if __name__ == "__main__":
    main()
