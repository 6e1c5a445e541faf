"""Time one update of ResNet-50-shaped parameters, against torch.optim's foreach optimizers."""

import time
from collections import defaultdict

import torch

import labkit as lk
from benchmarks.report import interleaved, print_table, ratios, spread
from labkit import nn
from labkit.runtime.allocator import retain_freed_memory

ROUNDS = 51
PAIRS = {
    "Momentum": (
        lambda p: nn.Momentum(p, 0.1, 0.9, weight_decay=1e-4),
        lambda p: torch.optim.SGD(p, 0.1, 0.9, weight_decay=1e-4, foreach=True),
    ),
    "SGD": (nn.SGD, lambda p: torch.optim.SGD(p, 0.1, foreach=True)),
    "Adam": (nn.Adam, lambda p: torch.optim.Adam(p, foreach=True)),
    "AdamWeightDecay": (
        lambda p: nn.AdamWeightDecay(p, weight_decay=0.01),
        lambda p: torch.optim.AdamW(p, foreach=True),
    ),
    "RMSProp": (
        lambda p: nn.RMSProp(p, momentum=0.9),
        lambda p: torch.optim.RMSprop(p, momentum=0.9, foreach=True),
    ),
    "Adagrad": (nn.Adagrad, lambda p: torch.optim.Adagrad(p, foreach=True)),
}


def resnet50_shapes() -> list[tuple[int, ...]]:
    kernels, channels = [(64, 3, 7, 7)], 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        kernels.append((4 * width, channels, 1, 1))  # The shortcut.
        for _ in range(blocks):
            kernels += [(width, channels, 1, 1), (width, width, 3, 3), (4 * width, width, 1, 1)]
            channels = 4 * width
    with_norms = [shape for kernel in kernels for shape in (kernel, kernel[:1], kernel[:1])]
    return [*with_norms, (1000, 2048), (1000,)]


def compare(build_ours, build_theirs) -> list[str]:
    # Both update the very same tensors: where memory lies can change a time by a tenth.
    parameters = [lk.Parameter(torch.randn(s), f"w{i}") for i, s in enumerate(resnet50_shapes())]
    weights = [parameter.astorch() for parameter in parameters]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    ours, gradients = build_ours(parameters), [weight.grad for weight in weights]
    wrapped = tuple(map(lk.Tensor, gradients))
    steps = {"labkit": lambda: ours(wrapped), "torch": build_theirs(weights).step}
    times = defaultdict(list)
    for name in interleaved(list(steps), ROUNDS + 1):
        began = time.perf_counter()
        steps[name]()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times[name].append(1000 * (time.perf_counter() - began))
    mine, theirs = times["labkit"][1:], times["torch"][1:]  # The first step creates state.
    return [spread(mine, 0), spread(theirs, 0), spread(ratios(mine, theirs))]


def main() -> None:
    retain_freed_memory()  # As in labkit's training; it spares torch's temporaries page faults.
    rows = [[name, *compare(*pair)] for name, pair in PAIRS.items()]
    print_table(["", "labkit, ms", "torch, ms", "Ratio"], rows)


if __name__ == "__main__":
    main()
