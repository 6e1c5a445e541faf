import functools

from tests.parity.table import Table, arrays, normal

CASES = Table()


def optimizer_case(grouped, name, arguments, options, ms, random):
    """The weights after each of three steps. Small gradients let eps matter."""
    shapes = {"fc.weight": (3, 2), "fc.bias": (3,), "bn.gamma": (3,)}
    weights = [ms.Parameter(ms.Tensor(normal(random, *s)), name=n) for n, s in shapes.items()]
    groups = [
        {"params": weights[2:], "lr": 0.3, "weight_decay": 0.2},
        {"params": weights[:2]},
        {"order_params": weights},
    ]
    optimizer = getattr(ms.nn, name)(groups if grouped else weights, *arguments, **options)
    trail = []
    for _ in range(3):
        optimizer(tuple(ms.Tensor(0.1 * normal(random, *shape)) for shape in shapes.values()))
        trail += arrays(weights)
    return trail


def optimizer(name, *arguments, grouped=False, **options):
    run = functools.partial(optimizer_case, grouped)
    CASES.add("optimizer" + " in groups" * grouped, name, run, *arguments, **options)


optimizer("Momentum", 0.1, 0.9)
optimizer("Momentum", [0.3, 0.2, 0.1], 0.5, 0.1, 4.0)
optimizer("Momentum", 0.1, 0.9, 0.05, grouped=True)
optimizer("SGD")
optimizer("SGD", 0.1, 0.9, 0.3, 0.1)
optimizer("SGD", 0.1, 0.9, nesterov=True, loss_scale=2.0)
optimizer("Adam")
optimizer("Adam", 0.1, 0.8, 0.9, 1e-2, weight_decay=0.1, loss_scale=2.0)
optimizer("Adam", 0.1, eps=1e-3, use_nesterov=True)
optimizer("Adam", 0.1, 0.5, 0.5, use_amsgrad=True)
optimizer("Adam", 0.1, grouped=True)
optimizer("AdamWeightDecay")
optimizer("AdamWeightDecay", [0.1, 0.2, 0.05], 0.8, 0.9, 1e-2, 0.3)
optimizer("AdamWeightDecay", 0.1, weight_decay=0.1, grouped=True)
optimizer("RMSProp")
optimizer("RMSProp", 0.05, 0.5, 0.7, 1e-2, centered=True, loss_scale=2.0, weight_decay=0.1)
optimizer("Adagrad")
optimizer("Adagrad", 0.01, 0.1, loss_scale=2.0, weight_decay=0.1)
optimizer("FTRL")
optimizer("FTRL", 0.2, 0.1, -0.7, 0.0, 0.3, loss_scale=2.0, weight_decay=0.1)
optimizer("LazyAdam", 0.1, 0.8, 0.9, 1e-2, weight_decay=0.1)
optimizer("AdamOffload", 0.1, 0.8, 0.9, 1e-2, weight_decay=0.1)
optimizer("ProximalAdagrad", 0.2, 0.3, 0.1, 0.2, weight_decay=0.1)
optimizer("Adadelta", 0.5, 0.8, 1e-3, 2.0, 0.1)
optimizer("AdaMax", 0.1, 0.8, 0.9, 1e-2, 0.1, 2.0)
optimizer("AdaMax", 0.1, grouped=True)
optimizer("ASGD", 0.3, 0.1, 0.5, 1.0, 0.1)
optimizer("Rprop", 0.2, (0.4, 1.5), (0.05, 0.4), 0.01)
optimizer("AdaFactor")
optimizer("AdaFactor", 0.1, (1e-3, 1e-2), 0.5, 0.6, 0.5, 0.1, relative_step=False)
optimizer("AdaFactor", 0.1, beta1=0.0, scale_parameter=False, relative_step=False)


def schedule_case(name, arguments, options, ms, random):
    schedule = getattr(ms.nn, name)(*arguments)
    if isinstance(schedule, list):
        return [schedule]
    return arrays(schedule(ms.Tensor(step, ms.int32)) for step in (0, 1, 3, 4, 7, 9))


for variant in (False, True):
    for cell in ("ExponentialDecayLR", "NaturalExpDecayLR", "InverseDecayLR"):
        CASES.add("schedule", cell, schedule_case, 0.1, 0.7, 3, variant)
    for function in ("exponential_decay_lr", "natural_exp_decay_lr", "inverse_decay_lr"):
        CASES.add("schedule", function, schedule_case, 0.1, 0.7, 15, 2, 3, variant)
    CASES.add("schedule", "PolynomialDecayLR", schedule_case, 0.1, 0.01, 3, 0.5, variant)
    CASES.add("schedule", "polynomial_decay_lr", schedule_case, 0.1, 0.01, 15, 2, 3, 0.5, variant)
CASES.add("schedule", "CosineDecayLR", schedule_case, 0.01, 0.1, 4)
CASES.add("schedule", "cosine_decay_lr", schedule_case, 0.01, 0.1, 15, 2, 4)
CASES.add("schedule", "WarmUpLR", schedule_case, 0.1, 4)
CASES.add("schedule", "warmup_lr", schedule_case, 0.1, 15, 2, 4)
CASES.add("schedule", "piecewise_constant_lr", schedule_case, [2, 5, 6], [0.1, 0.05, 0.01])
