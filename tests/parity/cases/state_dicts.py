"""A cell's buffers and its `state_dict`, and the smaller methods of cells and containers."""

from tests.parity.table import Table, flattened

CASES = Table(is_served=True)


def evaluate(text, arguments, options, ms, random):
    class Inner(ms.nn.Cell):
        def __init__(self, start):
            super().__init__()
            self.w = ms.Parameter(ms.Tensor([start]), name="other")
            self.register_buffer("mask", ms.Tensor([start + 1]))
            self.register_buffer("cache", ms.Tensor([start + 2]), persistent=False)
            self.register_buffer("unset", None)

        def construct(self, x):
            return x * self.w * self.mask.sum(axis=0) + self.cache

    net, twin = (ms.nn.SequentialCell(ms.nn.ReLU(), Inner(start)) for start in (2.0, 7.0))
    scope = {"ms": ms, "nn": ms.nn, "net": net, "twin": twin, "x": ms.Tensor([1.0])}
    try:
        return flattened(eval(text, scope))
    except (TypeError, KeyError, IndexError, RuntimeError) as error:
        assert options == {"fails": True}, error
        return [type(error).__name__]


for text in [
    "sorted(net.state_dict(prefix='p.').items()), net.state_dict()['1.w'] is net[1].w",
    "list(net.named_buffers()), list(net.buffers()), net.get_buffer('1.cache'), ms.grad(net)(x)",
    "tuple(twin.load_state_dict(net.state_dict())), twin(x)",
    "tuple(twin.load_state_dict({'1.mask': x, 'extra': x}, strict=False)), twin(x)",
    "sorted(nn.Momentum(net.trainable_params(), 0.1, 0.9).state_dict())",
    "net.get_sub_cell('1') is net.cell_list[1], len(nn.CellList([net]).extend([twin]))",
    "net[1].register_forward_hook(hook_fn=lambda cell, inputs, y: y * 2) and net(x)",
]:
    CASES.add("value", text, evaluate)
for text in [
    *("twin.load_state_dict({'1.w': x})", "net[1].register_buffer('w', x)"),
    *("twin.load_state_dict({'1.mask': ms.ops.ones(3)}, False)", "net.register_buffer('a', 1)"),
    *("nn.SequentialCell((net,))", "nn.SequentialCell({'a': net})", "nn.CellList().insert(3, net)"),
    "net[1].insert_child_to_cell('w', twin)",
]:
    CASES.add("refusal", text, evaluate, fails=True)
