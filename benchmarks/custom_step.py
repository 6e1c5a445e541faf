"""Time a hand-written GradOperation step on LeNet-5, against TrainOneStepCell."""

import time
from collections import defaultdict

import torch

import labkit as lk
from benchmarks.report import interleaved, print_table, ratios, spread
from benchmarks.training.with_cells import LeNet5
from labkit import nn, ops

ROUNDS = 41
STEPS_IN_A_TURN = 20
BASELINE = "TrainOneStepCell"


class HandWrittenStep(nn.Cell):
    def __init__(self, network, optimizer) -> None:
        super().__init__(auto_prefix=False)
        self.network = network.set_grad()
        self.optimizer = optimizer
        self.grad = ops.GradOperation(get_by_list=True)

    def construct(self, *inputs):
        loss = self.network(*inputs)
        self.optimizer(self.grad(self.network, self.optimizer.parameters)(*inputs))
        return loss


def build(kind) -> nn.Cell:
    net = LeNet5()
    with_loss = nn.WithLossCell(net, nn.SoftmaxCrossEntropyWithLogits(True, "mean"))
    return kind(with_loss, nn.Momentum(net.trainable_params(), 0.001, 0.9)).set_train()


def main() -> None:
    steps = {BASELINE: build(nn.TrainOneStepCell), "Hand-written": build(HandWrittenStep)}
    batch = lk.Tensor(torch.randn(32, 1, 32, 32)), lk.Tensor(torch.randint(10, (32,)))
    times = defaultdict(list)
    for name in interleaved(list(steps), ROUNDS):
        began = time.perf_counter()
        losses = [steps[name](*batch) for _ in range(STEPS_IN_A_TURN)]
        losses[-1].item()  # Wait for the device.
        times[name].append(1000 * (time.perf_counter() - began) / STEPS_IN_A_TURN)
    rows = [[name, spread(ms), spread(ratios(ms, times[BASELINE]))] for name, ms in times.items()]
    print_table(["", "ms for a step", "Ratio"], rows)


if __name__ == "__main__":
    main()
