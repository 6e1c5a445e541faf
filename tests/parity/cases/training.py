"""What programs can see of training: names, flags, callbacks' events and the loss scale."""

import numpy as np

from tests.parity.table import Table, arrays, flattened, normal

CASES = Table()
BOTH = ("classic", "current")


def names(cell):
    return [parameter.name for parameter in cell.get_parameters()]


def naming_case(name, arguments, options, ms, random):
    nn = ms.nn

    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.named = ms.Parameter(ms.Tensor([1.0]), name="given")
            self.unnamed = ms.Parameter(ms.Tensor([1.0]))
            self.seq = nn.SequentialCell([nn.ReLU(), nn.BatchNorm2d(2)])
            self.listed = nn.CellList([nn.Dense(2, 2)])
            self.plain = [nn.Dense(2, 2)]

    class Wrapper(nn.Cell):
        def __init__(self, network, auto_prefix=True):
            super().__init__(auto_prefix=auto_prefix)
            self.network = network

    net = Net()
    cell = {
        "bare": lambda: net,
        "norm": lambda: nn.BatchNorm2d(2),
        "with loss": lambda: nn.WithLossCell(net, nn.MSELoss()),
        "with eval": lambda: nn.WithEvalCell(net, nn.MSELoss()),
        "wrapped": lambda: Wrapper(net),
        "wrapped twice": lambda: Wrapper(nn.WithLossCell(net, nn.MSELoss())),
        "without prefix": lambda: Wrapper(net, False),
    }[name]()
    return [names(cell), [path for path, _ in cell.parameters_and_names()], cell.training]


for form in (
    "bare",
    "norm",
    "with loss",
    "with eval",
    "wrapped",
    "wrapped twice",
    "without prefix",
):
    CASES.add("names", form, naming_case, profiles=BOTH)


def weights_of(ms, random):
    return [ms.Parameter(ms.Tensor(normal(random, 2)), name=n) for n in ("fc.bias", "bn.gamma")]


def state_case(name, arguments, options, ms, random):
    """The names and values of an optimizer's own parameters after a step."""
    weights = weights_of(ms, random)
    optimizer = getattr(ms.nn, name)(weights, *arguments, **options)
    optimizer(tuple(ms.Tensor(normal(random, 2)) for _ in weights))
    state = {p.name: p for p in optimizer.get_parameters() if all(p is not w for w in weights)}
    return [sorted(state), *arrays(state[key] for key in sorted(state))]


CASES.add("state", "Momentum", state_case, 0.1, 0.9)
CASES.add("state", "SGD", state_case, 0.1, 0.9)
CASES.add("state", "SGD", state_case, 0.1, 0.9, 0.5)
for plain in ("Adam", "AdamWeightDecay", "RMSProp", "Adagrad"):
    CASES.add("state", plain, state_case)


def flags_case(name, arguments, options, ms, random):
    bias, gamma = weights = weights_of(ms, random)
    params = {
        "flat": weights,
        "groups": [
            {"params": [gamma], "weight_decay": 0.5},
            {"params": [bias], "weight_decay": 0.0},
        ],
        "ordered": [{"params": [gamma], "lr": 0.2}, {"params": [bias]}, {"order_params": weights}],
        "dynamic": [{"params": [gamma], "lr": [0.2, 0.1]}, {"params": [bias]}],
    }[name]
    optimizer = ms.nn.Momentum(params, 0.1, 0.9, 0.25, 4.0)
    flags = ("is_group", "is_group_lr", "is_group_params_ordered", "dynamic_lr", "decay_flags")
    decay = optimizer.weight_decay
    decays = [float(each) for each in (decay if isinstance(decay, tuple) else [decay])]
    order = [parameter.name for parameter in optimizer.parameters]
    return [*(getattr(optimizer, flag) for flag in flags), decays, order]


for form in ("flat", "groups", "ordered", "dynamic"):
    CASES.add("flags", form, flags_case, profiles=BOTH)


def decay_case(name, arguments, options, ms, random):
    weights = weights_of(ms, random)
    getattr(ms.nn, name)(weights, *arguments, weight_decay=0.5)((ms.Tensor([0.0, 0.0]),) * 2)
    return arrays(weights)


CASES.add("decay", "SGD", decay_case, 0.1, profiles=BOTH)
CASES.add("decay", "Momentum", decay_case, 0.1, 0.9, profiles=BOTH)


def events_case(name, arguments, options, ms, random):
    """Each event with its counters, then the losses and the metrics."""
    seen, losses = [], []

    def noting(event):
        def note(self, context):
            run = context.original_args()
            counters = [run.get(key) for key in ("mode", "epoch_num", "batch_num", "cur_step_num")]
            if "epoch" in event or "step" in event:
                counters.append(run.cur_epoch_num)
            seen.append(f"{event} {counters} {run.parallel_mode} {run.device_number}")
            if event == "step_end":
                losses.append(run.net_outputs.asnumpy().copy())
                seen.append(f"{run.train_dataset_element[0].shape} {run.dataset_sink_mode}")

        return note

    events = ("begin", "epoch_begin", "step_begin", "step_end", "epoch_end", "end")
    diary = type("Diary", (ms.train.Callback,), {f"on_train_{e}": noting(e) for e in events})()
    net = ms.nn.Dense(2, 3, ms.Tensor(normal(random, 3, 2)), "zeros")
    loss = ms.nn.SoftmaxCrossEntropyWithLogits(True, "mean")
    optimizer = ms.nn.Momentum(net.trainable_params(), 0.1, 0.9)
    model = ms.Model(net, loss, optimizer, {"acc", "loss"})
    rows = normal(random, 5, 2), np.int32([0, 1, 2, 1, 0])
    data = ms.dataset.NumpySlicesDataset(rows, ["x", "y"], shuffle=False).batch(3)
    model.train(3, data, diary, **options)
    metrics = model.eval(data, dataset_sink_mode=False)
    return [seen, losses, [float(metrics[key]) for key in ("acc", "loss")]]


CASES.add("events", "train", events_case, dataset_sink_mode=False, profiles=BOTH)
CASES.add("events", "train", events_case, dataset_sink_mode=True, profiles=BOTH)
CASES.add("events", "train", events_case, dataset_sink_mode=False, initial_epoch=1, profiles=BOTH)


def scale_case(name, arguments, options, ms, random):
    cell = ms.nn.DynamicLossScaleUpdateCell(*arguments)
    manager = ms.DynamicLossScaleManager(*arguments)
    scale, trail = ms.Parameter(ms.Tensor(float(arguments[0])), name="scale"), []
    for overflow in random.uniform(size=30) < 0.35:
        cell(scale, ms.Tensor(bool(overflow)))
        manager.update_loss_scale(overflow)
        trail.append([float(scale.asnumpy()), manager.get_loss_scale()])
    return [np.float64(trail), names(cell), *arrays(cell.get_parameters())]


CASES.add("scale", "dynamic", scale_case, 4, 2, 3, profiles=BOTH)


def level_case(name, arguments, options, ms, random):
    """The losses and weights of the forms of mixed precision that MindSpore runs on a CPU."""
    net = ms.nn.Dense(4, 3, ms.Tensor(normal(random, 3, 4)), "zeros")
    (scale,) = arguments
    optimizer = ms.nn.Momentum(net.trainable_params(), 0.1, 0.9, loss_scale=scale)
    manager = ms.FixedLossScaleManager(scale, False)
    step = ms.amp.build_train_network(
        net, optimizer, ms.nn.MSELoss(), name, loss_scale_manager=manager
    )
    losses = [
        step(ms.Tensor(normal(random, 2, 4)), ms.Tensor(normal(random, 2, 3))) for _ in range(3)
    ]
    found = arrays([*losses, *net.get_parameters()])
    kinds = [str(each.dtype) for each in found]
    return [kinds, step.training, *(each if name == "O0" else np.float16(each) for each in found)]


for level in ("O0", "O3"):
    CASES.add("level", level, level_case, 64.0)


def backward_hook_case(name, arguments, options, ms, random):
    """The two sides come in the opposite order in the two profiles."""
    shown = []
    net = ms.nn.Dense(2, 3, ms.Tensor(normal(random, 3, 2)), has_bias=False)
    net.register_backward_hook(lambda cell, first, second: shown.append((first[0], second[0])))
    ms.grad(lambda x: net(x) * 2)(ms.Tensor(normal(random, 1, 2)))
    return flattened(shown)


CASES.add("hook", "sides", backward_hook_case, profiles=BOTH)
