"""`experimental.optim` and its schedulers, and the accumulation of `boost`."""

import importlib
import re

from tests.parity.table import Table, arrays, normal

CASES = Table(is_served=True)


def optim_of(ms):
    return importlib.import_module(f"{ms.__name__}.experimental.optim")


def weights_of(ms, random):
    return [ms.Parameter(ms.Tensor(normal(random, 2, 3)), name=name) for name in ("w", "beta", "v")]


def update(name, arguments, options, ms, random):
    """Two groups, and a rate that is replaced by a number after four of the seven steps."""
    weights = weights_of(ms, random)
    own = {} if name == "Rprop" else {"weight_decay": 0.2}
    groups = [{"params": weights[:2]}, {"params": weights[2:], "lr": 0.03, **own}]
    optimizer = getattr(optim_of(ms), name)(groups, lr=0.1, **options)
    for step in range(7):
        if step == 4:
            optimizer.param_groups[0]["lr"] = 0.05
        optimizer(tuple(ms.Tensor(normal(random, 2, 3)) for _ in weights))
    return arrays(weights)


for name, options in [
    ("SGD", {"weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "maximize": True}),
    ("SGD", {"momentum": 0.8, "nesterov": True}),
    ("Adam", {"eps": 0.01, "weight_decay": 0.1}),
    ("AdamW", {"eps": 0.01, "betas": (0.8, 0.5), "amsgrad": True}),
    ("Adamax", {"maximize": True}),
    ("NAdam", {"momentum_decay": 0.1}),
    ("RAdam", {"betas": (0.9, 0.9)}),
    ("ASGD", {"lambd": 0.1, "t0": 2.0}),
    ("Adadelta", {"rho": 0.8, "eps": 0.01}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "eps": 0.1}),
    ("RMSprop", {"alpha": 0.8}),
    ("RMSprop", {"alpha": 0.8, "momentum": 0.5, "centered": True}),
    ("Rprop", {"step_sizes": (0.02, 0.11)}),
]:
    CASES.add("update", name, update, **options)


def floored(kind):
    class Floored(kind):
        def get_lr(self):
            return [rate.clip(0.04, 1.0) for rate in super().get_lr()]

    return Floored


def changed(scheduler, **settings):
    vars(scheduler).update(settings)
    return scheduler


def schedule(text, arguments, options, ms, random):
    weights = weights_of(ms, random)
    optimizer = optim_of(ms).SGD([{"params": weights[:1]}, {"params": weights[1:], "lr": 0.5}], 0.1)
    module = importlib.import_module(f"{optim_of(ms).__name__}.lr_scheduler")
    names = {name: getattr(module, name) for name in module.__all__}
    scheduler, rates = eval(text, {**globals(), **names, "o": optimizer, "ms": ms}), []
    for step in range(12):
        rates += arrays(scheduler.get_last_lr()) + arrays([optimizer.param_groups[1]["lr"]])
        scheduler.step(*([min(abs(step - 3), 1) * 0.7] if "Plateau" in text else []))
    return rates


SCHEDULES = """
    StepLR(o, 3, 0.5)  MultiStepLR(o, [2, 5, 5], 0.5)  ExponentialLR(o, 0.9)  ConstantLR(o, 0.2, 3)
    LinearLR(o, 0.25, 0.9, 4)  PolynomialLR(o, 8, 2.0)  CosineAnnealingLR(o, 4, 0.01)
    LambdaLR(o, [lambda e: 0.9**e, lambda e: 1 / (1 + ms.ops.sqrt(e))])
    MultiplicativeLR(o, lambda e: 0.9)  CosineAnnealingWarmRestarts(o, 2, 2, 0.01)
    CyclicLR(o, 0.1, [0.3, 0.9], 2, 3, 'triangular2')
    CyclicLR(o, 0.1, 0.5, 2, mode='exp_range', gamma=0.9)
    ReduceLROnPlateau(o, 'min', 0.5, 1, cooldown=1, min_lr=0.03)
    SequentialLR(o, [LinearLR(o, 0.1, 1.0, 3), CosineAnnealingLR(o, 6), StepLR(o, 2)], [3, 8])
    SequentialLR(o, [ExponentialLR(o, 0.5), MultiplicativeLR(o, lambda e: 0.8)], [4])
    floored(ExponentialLR)(o, 0.5)  changed(StepLR(o, 1, 0.5), gamma=0.8)
    ReduceLROnPlateau(o, 'max', 0.5, 0, threshold=0.0)
"""
for text in re.split(r"\s{2,}", SCHEDULES.strip()):
    CASES.add("schedule", text, schedule)


def refusal(text, arguments, options, ms, random):
    optim, weights = optim_of(ms), weights_of(ms, random)
    schedulers = importlib.import_module(f"{optim.__name__}.lr_scheduler")
    names = {"optim": optim, "s": schedulers, "w": weights, "o": optim.SGD(weights, 0.1), "ms": ms}
    try:
        eval(text, names)
    except (TypeError, ValueError, KeyError) as error:
        return [type(error).__name__]
    raise AssertionError(f"{text} was accepted.")


for text in [
    *("optim.SGD([], 0.1)", "optim.SGD(None, 0.1)", "optim.SGD(3, 0.1)", "optim.SGD(w, -0.1)"),
    *("optim.SGD(w, [0.1])", "optim.SGD(w, 0.1, nesterov=True)", "optim.SGD(w, 0.1, maximize=1)"),
    *("optim.SGD([{'params': w}, {'params': w}], 0.1)", "optim.SGD([{'params': set(w)}], 0.1)"),
    *("optim.Adam(w, betas=(0.9, 1.0))", "optim.Adam(w, eps=-1.0)", "optim.Adam([1.0])"),
    *("optim.AdamW(w, weight_decay=-1.0)", "optim.Rprop(w, etas=(0.5, 1.0))"),
    *("optim.Adadelta(w, rho=1.5)", "s.StepLR(o, 2.0)", "s.StepLR(o, 2, last_epoch=3)"),
    *("s.StepLR(ms.nn.SGD(w), 2)", "s.LinearLR(o, 1.5)", "s.MultiStepLR(o, [1.5])"),
    *("s.ReduceLROnPlateau(o, 'best')", "s.LambdaLR(o, [abs, abs])", "s.StepLR(o, 2, 1)"),
    *("s.SequentialLR(o, [s.StepLR(o, 2)], [1])", "s.CosineAnnealingWarmRestarts(o, 0)"),
    *("optim.RAdam(w, 0.0)", "optim.ASGD(w, t0=5)", "s.MultiStepLR(o, (1, 2))"),
]:
    CASES.add("refusal", text, refusal)


def accumulate(name, arguments, options, ms, random):
    weights, found = weights_of(ms, random), []
    boost = importlib.import_module(f"{ms.__name__}.boost")
    cell = boost.GradientAccumulation(3, ms.nn.Momentum(weights, 0.1, 0.9))
    for _ in range(7):
        cell(ms.Tensor(1.0), tuple(ms.Tensor(normal(random, 2, 3)) for _ in weights))
        found += arrays(weights)
    return found


CASES.add("boost", "GradientAccumulation", accumulate)
