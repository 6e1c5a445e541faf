"""What a subclass of `Optimizer` reads from it, and weight decays that follow a schedule."""

from tests.parity.expressions import BOTH, CURRENT
from tests.parity.table import Table, arrays, flattened, normal

CASES = Table(is_served=True)
SHAPES = {"fc.weight": (3, 2), "fc.bias": (3,), "bn.gamma": (3,)}


def weights_and_groups(ms, random, group):
    weights = [ms.Parameter(ms.Tensor(normal(random, *s)), name=n) for n, s in SHAPES.items()]
    return weights, [
        {"params": weights[:1], **group},
        {"params": weights[1:]},
    ] if group else weights


def trail(ms, random, optimizer, weights):
    found = []
    for _ in range(3):
        optimizer(tuple(ms.Tensor(normal(random, *shape)) for shape in SHAPES.values()))
        found += arrays([*weights, optimizer.global_step])
    return found


def subclass_case(name, arguments, group, ms, random):
    class Averaged(ms.nn.Optimizer):
        """It looks its rates up by itself, and its update depends on the step."""

        def __init__(self, params, rate):
            super().__init__(rate, params, 0.1)
            self.sums = self._parameters.clone("sum", "zeros")

        def construct(self, gradients):
            rates = self.learning_rate if self.is_group_lr else [self.learning_rate] * 3
            if self.dynamic_lr:
                rates = [rate(self.global_step).reshape(()) for rate in rates]
            if self._is_dynamic_lr_or_weight_decay():
                self.assignadd(self.global_step, self.global_step_increase_tensor)
            count = self.global_step.astype(ms.float32) + 1
            for w, total, g, rate in zip(  # noqa: B905
                self._parameters, self.sums, self.decay_weight(gradients), rates
            ):
                ms.ops.assign(total, total + g)
                ms.ops.assign(w, w - rate * total / count)

    weights, params = weights_and_groups(ms, random, group)
    return trail(ms, random, Averaged(params, *arguments), weights)


for rate in (0.1, [0.1, 0.2, 0.3]):
    for group in ({}, {"lr": 0.3}, {"lr": [0.3, 0.1, 0.2], "weight_decay": 0.3}):
        CASES.add("subclass", "Averaged", subclass_case, rate, profiles=BOTH, **group)


def override_case(name, arguments, group, ms, random):
    class Tempered(getattr(ms.nn, name)):
        def get_lr(self):
            rate = super().get_lr()
            return (rate[0], rate[1] * 0.5, rate[2] * 0.25) if self.is_group_lr else rate * 0.5

        def scale_grad(self, gradients):
            return tuple(each * each for each in gradients)

    weights, params = weights_and_groups(ms, random, group)
    return trail(ms, random, Tempered(params, *arguments, weight_decay=0.1), weights)


CASES.add("override", "Momentum", override_case, 0.1, 0.9)
CASES.add("override", "Momentum", override_case, 0.1, 0.9, lr=0.3)
CASES.add("override", "Adam", override_case, [0.1, 0.2, 0.3])


def centralization_case(name, arguments, options, ms, random):
    """MindSpore passes over a weight unless its inputs are a multiple of 16."""
    weights, params = weights_and_groups(ms, random, {"grad_centralization": True})
    return trail(ms, random, ms.nn.Momentum(params, 0.1, 0.9), weights)


CASES.add("centralization", "Momentum", centralization_case)


def decay_case(name, arguments, options, ms, random):
    schedule = ms.nn.ExponentialDecayLR(0.5, 0.5, 1)
    is_grouped = options["grouped"]
    weights, params = weights_and_groups(
        ms, random, {"weight_decay": schedule} if is_grouped else {}
    )
    scale = {"loss_scale": 2.0} if name != "AdamWeightDecay" else {}
    kind = getattr(ms.nn, name)
    optimizer = kind(params, *arguments, weight_decay=0.1 if is_grouped else schedule, **scale)
    found = trail(ms, random, optimizer, weights)
    decays = optimizer.get_weight_decay()
    return found + [float(each) for each in (decays if is_grouped else [decays])]


for grouped in (False, True):
    CASES.add("scheduled decay", "Momentum", decay_case, 0.1, 0.9, grouped=grouped)
    CASES.add("scheduled decay", "AdamWeightDecay", decay_case, 0.1, grouped=grouped)


def reading_case(text, arguments, group, ms, random):
    weights, params = weights_and_groups(ms, random, group)
    optimizer = getattr(ms.nn, arguments[0])(params, [0.1, 0.2], weight_decay=0.5)
    return flattened(eval(text, {"o": optimizer, "w": weights, "nn": ms.nn}))


for kind in ("Adam", "AdamWeightDecay"):
    CASES.add("reading", "o.beta1, o.eps, o.weight_decay", reading_case, kind, profiles=CURRENT)
for text in (
    "o.weight_decay, o.dynamic_decay_flags, o.group_weight_decay, o.grad_centralization_flags",
    "o.get_lr_parameter(w), [p.name for p in o._parameters], len(o.opt)",
    "isinstance(o.learning_rate, nn.CellList), o.learning_rate[1](o.global_step + 1)",
    "[p.name for p in o.learning_rate.get_parameters() if p.ndim]",
):
    CASES.add("reading", text, reading_case, "SGD", lr=0.5, grad_centralization=True)
