"""Time elementwise operators on small tensors, against the torch calls that they make."""

import timeit
from collections import defaultdict

import torch

import labkit as lk
from benchmarks.report import interleaved, print_table, spread
from labkit import ops

ROUNDS = 41
CALLS_IN_A_TURN = 2000
PEERS = {
    "Add(x, y)": "torch.add(a, b)",
    "Mul(x, 2.0)": "torch.mul(a, 2.0)",
    "Maximum(x, y)": "torch.maximum(a, b)",
    "Maximum(x, 0.0)": "torch.clamp_min(a, 0.0)",
    "Greater(x, y)": "torch.gt(a, b)",
    "RealDiv(x, y)": "torch.div(a, b)",
    "ReLU(x)": "torch.relu(a)",
    "Sigmoid(x)": "torch.sigmoid(a)",
    "ops.exp(x)": "torch.exp(a)",
    "ops.sub(1.0, x)": "torch.rsub(a, 1.0)",
    "Add(w, x)": "torch.add(a, b)",
    "ops.relu(x)": "torch.relu(a)",
    "Elu(x)": "torch.nn.functional.elu(a)",
    "Cast(x, half)": "a.to(torch.float16)",
    "Select(mask, x, y)": "torch.where(m, a, b)",
    "ops.clip_by_value(x, 0.0, 0.5)": "torch.clamp(a, 0.0, 0.5)",
    "x + y": "a + b",
    "x * 2.0": "a * 2.0",
    "1.0 - x": "1.0 - a",
    "x.tanh()": "a.tanh()",
}


def main() -> None:
    x, y = lk.Tensor(torch.rand(16)), lk.Tensor(torch.rand(16))
    names = {"torch": torch, "ops": ops, "x": x, "y": y, "a": x.astorch(), "b": y.astorch()}
    names |= {"w": lk.Parameter(x), "half": lk.float16, "mask": x > y, "m": (x > y).astorch()}
    classes = {call.partition("(")[0] for call in PEERS if call[0].isupper()}
    names |= {name: getattr(ops, name)() for name in classes}
    timers = {call: timeit.Timer(call, globals=names) for call in (*PEERS, *PEERS.values())}
    times = defaultdict(list)
    for call in interleaved(list(timers), ROUNDS):
        times[call].append(1e6 * timers[call].timeit(CALLS_IN_A_TURN) / CALLS_IN_A_TURN)
    rows = []
    for call, peer in PEERS.items():
        extra = [ours - theirs for ours, theirs in zip(times[call], times[peer], strict=True)]
        rows.append([f"`{call}`", spread(times[peer]), spread(extra)])
    print_table(["", "torch's µs", "µs more"], rows)


if __name__ == "__main__":
    main()
