"""Schedulers for optimizers with `param_groups`. Torch's compute the rates.

How far one has come is held in Parameters of its optimizer, so that resuming and rewinding bring
the schedule back together with the rate.
"""

import bisect
import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch.optim import lr_scheduler

from labkit.compat.served.experimental.optimizer import Optimizer
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor
from labkit.optim.rates import as_written
from labkit.runtime import checks, dtypes, strictness

# fmt: off
__all__ = [
    "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts", "CyclicLR", "ExponentialLR",
    "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR", "MultiplicativeLR", "PolynomialLR",
    "ReduceLROnPlateau", "SequentialLR", "StepLR",
]
# fmt: on

_COUNTS = {"step_size": 1, "T_max": 1, "total_iters": 0, "last_epoch": -1}  # With the least value.
_NUMBERS = {"gamma", "power", "eta_min", "factor", "start_factor", "end_factor", "threshold"}
_ONLY_FLOATS = {("StepLR", "gamma"), ("ExponentialLR", "gamma"), ("PolynomialLR", "power")}
_NOT_IN_MINDSPORE = {"cycle_momentum", "base_momentum", "max_momentum"}


class LRScheduler:
    """Base class of schedulers. A subclass defines `get_lr`, which returns a rate for each group.

    It may read `last_epoch`, which counts the calls of `step`, and `base_lrs`.
    """

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer, last_epoch)
        self.step()

    def get_lr(self) -> Sequence[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define 'get_lr'.")

    def get_last_lr(self) -> list[Tensor]:
        """Return each group's present rate."""
        return [rate.value() for rate in self._last_lr]

    def step(self, epoch: Any = None) -> None:
        """Go on by one epoch, or to the given one."""
        self.last_epoch.set_data(self.last_epoch + 1 if epoch is None else float(epoch))
        self._assign(self.get_lr() if epoch is None else self._get_closed_form_lr())

    def _get_closed_form_lr(self) -> Sequence[Any]:
        """Return the rates after a jump to `last_epoch`."""
        return self.get_lr()

    def _attach(self, optimizer: Optimizer, last_epoch: int) -> None:
        owner, expected = type(self).__name__, "from experimental.optim or mint.optim"
        self.optimizer = checks.instance(owner, "optimizer", optimizer, Optimizer, expected)
        checks.integer(owner, "last_epoch", last_epoch, -1)
        self._last_lr, self.groups_num = optimizer.lrs, len(optimizer.lrs)
        for group, rate in zip(optimizer.param_groups, self._rates(), strict=True):
            if last_epoch >= 0 and "initial_lr" not in group:
                raise KeyError(f"{owner}: with a 'last_epoch', each group needs an 'initial_lr'.")
            group.setdefault("initial_lr", Tensor(rate))
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = self._kept("last_epoch", last_epoch)

    def _kept(self, name: str, value: float) -> Parameter:
        stem = f"{name}_{type(self).__name__}"
        count = sum(key.startswith(stem) for key in self.optimizer._params)
        kept = Parameter(Tensor(value, dtypes.float32), f"{stem}_{count}" if count else stem, False)
        kept._is_only_for_runs = True
        self.optimizer.insert_param_to_cell(kept.name, kept)
        return kept

    def _rates(self) -> list[float]:
        self.optimizer._plan()  # It takes up numbers that have been put into the groups.
        return [as_written(rate) for rate in self._last_lr]

    def _assign(self, rates: Sequence[Any]) -> None:
        for group, parameter, rate in zip(
            self.optimizer.param_groups, self._last_lr, rates, strict=True
        ):
            group["lr"] = parameter.set_data(rate if isinstance(rate, Tensor) else float(rate))


class _OverTorch(LRScheduler):
    """Asks torch's scheduler of the same name. That is made anew each time, from the attributes."""

    _kind: ClassVar[type[Any]]
    _settings: ClassVar[inspect.Signature]
    _progress: ClassVar[tuple[str, ...]] = ()  # What torch's changes, besides `last_epoch`.
    _fixed: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls._kind = getattr(lr_scheduler, cls.__name__)
            parameters = inspect.signature(cls._kind).parameters.values()
            kept = (each for each in parameters if each.name not in _NOT_IN_MINDSPORE)
            cls._settings = inspect.Signature([e.replace(annotation=e.empty) for e in kept])
            cls.__signature__ = cls._settings  # type: ignore[attr-defined]
            cls.__doc__ = f"Torch's `{cls.__name__}`."

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        bound = self._settings.bind(*args, **kwargs)
        bound.apply_defaults()
        settings = _checked(type(self).__name__, bound.arguments)
        optimizer, last_epoch = settings.pop("optimizer"), settings.pop("last_epoch", -1)
        vars(self).update(settings)
        self._names = tuple(settings)
        self._attach(optimizer, last_epoch)
        fresh = self._torchs(is_fresh=True)
        vars(self).update({key: self._kept(key, getattr(fresh, key)) for key in self._progress})
        self._start(last_epoch)

    def get_lr(self) -> list[Tensor]:
        if epoch := _number(self.last_epoch):
            torchs = self._torchs()
            torchs.last_epoch = epoch - 1
            return _rates_of(_stepped(torchs))
        return _rates_of(self._torchs(is_fresh=True))

    def _get_closed_form_lr(self) -> Sequence[Any]:
        return _rates_of(_stepped(self._torchs(), _number(self.last_epoch)))

    def _start(self, last_epoch: int) -> None:
        self.step()

    def _torchs(self, is_fresh: bool = False) -> Any:
        """Return torch's, at the present rates; if it is fresh, just after its own first step."""
        rates, settings = self._rates(), {name: getattr(self, name) for name in self._names}
        groups = [
            {"params": [torch.empty(0, device="cpu")], "lr": rate, "initial_lr": float(first)}
            for rate, first in zip(rates, self.base_lrs, strict=True)
        ]
        if "lr_lambda" in settings:
            functions = [_on_tensors(each) for each in checks.as_list(settings["lr_lambda"])]
            settings["lr_lambda"] = functions[0] if callable(settings["lr_lambda"]) else functions
        torchs = self._kind(torch.optim.SGD(groups), **settings, **self._fixed)
        if not is_fresh:
            for group, rate in zip(groups, rates, strict=True):
                group["lr"] = rate
            for name in ("last_epoch", *self._progress):
                setattr(torchs, name, _number(getattr(self, name)))
        return torchs

    def _advance(self, argument: float | None) -> Any:
        """Take a step of torch's, and keep how far it has come."""
        torchs = _stepped(self._torchs(), argument)
        for name in ("last_epoch", *self._progress):
            getattr(self, name).set_data(float(getattr(torchs, name)))
        return torchs


class ConstantLR(_OverTorch): ...


class CosineAnnealingLR(_OverTorch): ...


class CosineAnnealingWarmRestarts(_OverTorch):
    _progress = "T_cur", "T_i"

    def get_lr(self) -> list[Tensor]:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return [Tensor(float(rate)) for rate in self._torchs().get_lr()]

    def step(self, epoch: Any = None) -> None:
        self._advance(None if epoch is None else _number(epoch))
        self._assign(self.get_lr())

    def _start(self, last_epoch: int) -> None:
        vars(self)["T_cur"].set_data(last_epoch)
        self.step()


class CyclicLR(_OverTorch):
    _fixed: ClassVar[dict[str, Any]] = {"cycle_momentum": False}

    def _start(self, last_epoch: int) -> None:
        lowest = checks.as_list(vars(self)["base_lr"])
        self.base_lrs = [Tensor(float(each)) for each in lowest * (self.groups_num // len(lowest))]
        self.step()


class ExponentialLR(_OverTorch): ...


class LambdaLR(_OverTorch): ...


class LinearLR(_OverTorch): ...


class MultiStepLR(_OverTorch): ...


class MultiplicativeLR(_OverTorch):
    _get_closed_form_lr = LRScheduler._get_closed_form_lr  # It has none.


class PolynomialLR(_OverTorch): ...


class StepLR(_OverTorch): ...


class ReduceLROnPlateau(_OverTorch):
    _progress = "best", "num_bad_epochs", "cooldown_counter"

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        """Note the latest figure, and lower the rates if it has not improved for too long."""
        # Rounded as `best` is, or an equal figure could beat it.
        figure = float(np.float32(float(metrics)))
        self._assign(_rates_of(self._advance(figure)))

    def in_cooldown(self) -> bool:
        return float(vars(self)["cooldown_counter"]) > 0

    def _start(self, last_epoch: int) -> None:
        self.last_epoch.set_data(0)


class SequentialLR(LRScheduler):
    """Hands over from one scheduler to the next at each of the `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        if any(each.optimizer is not optimizer for each in schedulers):
            raise ValueError("SequentialLR: all 'schedulers' must be for this optimizer.")
        if len(milestones) != len(schedulers) - 1:
            expected = "one fewer than the schedulers"
            raise ValueError(checks.complaint("SequentialLR", "milestones", expected, milestones))
        self._schedulers, self.milestones = schedulers, milestones
        self._attach(optimizer, last_epoch)
        self._assign(self.base_lrs)  # Each has taken its first step already.
        self.last_epoch.set_data(last_epoch + 1)
        for each in schedulers:
            each.last_epoch.set_data(each.last_epoch - 1)
        schedulers[0].step()

    def step(self) -> None:  # type: ignore[override]
        """Go on by one epoch."""
        epoch = int(self.last_epoch.set_data(self.last_epoch + 1))
        scheduler = self._schedulers[bisect.bisect_right(self.milestones, epoch)]
        scheduler.step(0 if epoch in self.milestones else None)


def _checked(owner: str, settings: dict[str, Any]) -> dict[str, Any]:
    for name, value in settings.items():
        if name in _COUNTS:
            checks.integer(owner, name, value, _COUNTS[name])
        elif name in _NUMBERS:
            if (owner, name) in _ONLY_FLOATS:
                strictness.floats(owner, **{name: value})
            checks.number(owner, name, value, minimum=0)
        elif name in ("mode", "threshold_mode") and not isinstance(value, str):
            raise ValueError(checks.complaint(owner, name, "one of its words", value))
        elif name == "milestones":
            strictness.insist(isinstance(value, list), owner, name, "a list", value, TypeError)
            for each in value:
                checks.integer(owner, "each of milestones", each)
    return dict(settings)


def _stepped(torchs: Any, argument: float | None = None) -> Any:
    # Its optimizer takes no steps, and torch means to drop `epoch`: it warns of both.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        torchs.step(argument)
    return torchs


def _rates_of(torchs: Any) -> list[Tensor]:
    return [Tensor(float(group["lr"])) for group in torchs.optimizer.param_groups]


def _on_tensors(function: Callable[[Tensor], Any]) -> Callable[[int], float]:
    """MindSpore gives the epoch as a tensor."""
    return lambda epoch: float(function(Tensor(epoch, dtypes.float32)))


def _number(value: Any) -> float:
    number = float(value)
    return int(number) if number.is_integer() else number
