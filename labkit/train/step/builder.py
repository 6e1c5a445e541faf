"""Assembling a training step from a network, a loss, an optimizer and a level of precision."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

import torch

from labkit.core.bridge import as_cell
from labkit.core.cell import Cell
from labkit.core.precision import Precision
from labkit.optim.torch_adapter import as_updater
from labkit.optim.updater import loss_scale_of
from labkit.runtime import checks, dtypes, parallel
from labkit.runtime.pitfalls import refuse
from labkit.runtime.settings import compute_device, get_context
from labkit.train.step import levels
from labkit.train.step.loss_cells import WithEvalCell, WithLossCell
from labkit.train.step.privacy import Privacy
from labkit.train.step.scale_managers import DynamicLossScaleManager, LossScaleManager
from labkit.train.step.scaled_step import TrainOneStepWithLossScaleCell
from labkit.train.step.train_step import TrainOneStepCell
from labkit.train.step.transforms import ClipGradNorm, GradientTransform

_AUTO_LEVELS = {"GPU": "O2", "Ascend": "O3", "CPU": "O0"}


BY_LEVEL: Any = checks.Default.BY_LEVEL


def build_train_network(
    network: torch.nn.Module,
    optimizer: Any,
    loss_fn: Callable[..., Any] | None = None,
    level: str = "O0",
    boost_level: str = "O0",
    *,
    cast_model_type: Any = BY_LEVEL,
    keep_batchnorm_fp32: bool = BY_LEVEL,
    loss_scale_manager: LossScaleManager | None = BY_LEVEL,
    **unknown: Any,
) -> TrainOneStepCell:
    """Return a training step in mixed precision, with training mode on.

    The step returns the loss, or with a manager that skips overflows (loss, overflow, scale).
    Weights and losses stay float32. The network itself is not changed: elsewhere it runs as before.

    Args:
        level: "O0" is float32. "O1" runs convolutions and matrix products in float16. "O2" runs
            all but BatchNorm and LayerNorm in float16, with a dynamic loss scale. "O3" runs those
            too, and has no scale. "auto" is O2 for a GPU, O3 for Ascend and O0 for the CPU.
        cast_model_type: The type of the whole network: float16, bfloat16 or float32.
        keep_batchnorm_fp32: Whether BatchNorm and LayerNorm are exempt from that type.
        loss_scale_manager: A `FixedLossScaleManager`, a `DynamicLossScaleManager` or None.

    >>> from labkit import Tensor, nn
    >>> net = nn.Dense(2, 1)
    >>> step = build_train_network(net, nn.SGD(net.trainable_params()), nn.MSELoss(), "O2")
    >>> loss, overflow, scale = step(Tensor([[1.0, 2.0]]), Tensor([[3.0]]))
    >>> overflow.item(), scale.item() == 2**23
    (True, True)
    """
    owner = "build_train_network"
    refuse_unknown(owner, unknown)
    cell, level = as_cell(network, owner, "network"), read_level(owner, "level", level)
    options = Options(level, boost_level, cast_model_type, keep_batchnorm_fp32, loss_scale_manager)
    return options.step(owner, cell, optimizer, loss_fn).set_train()


@dataclasses.dataclass(frozen=True)
class Options:
    """The arguments that `build_train_network` and `Model` share."""

    level: str
    boost_level: str = "O0"
    cast_model_type: Any = BY_LEVEL
    keep_batchnorm_fp32: Any = BY_LEVEL
    loss_scale_manager: Any = BY_LEVEL

    def step(self, owner: str, network: Cell, optimizer: Any, loss_fn: Any) -> TrainOneStepCell:
        if checks.one_of(owner, "boost_level", self.boost_level, ("O0", "O1", "O2")) != "O0":
            checks.unsupported(owner, boost_level=self.boost_level)
        precision, manager = self._precision(owner, network), self.loss_scale_manager
        if manager is BY_LEVEL:
            manager = DynamicLossScaleManager() if self.level == "O2" else None
        with_loss = network if loss_fn is None else WithLossCell(network, loss_fn)
        # A torch module has just been moved to the device; state made from it must follow.
        step = _scaled(owner, with_loss, as_updater(optimizer, owner).to(compute_device()), manager)
        step._level = None if precision is None else levels.Level(network, precision)
        return step

    def without_optimizer(self, network: Cell, loss_fn: Any) -> Cell:
        """Return what `Model` trains when the network is a whole step, or is only evaluated."""
        asks_nothing = (
            self._precision("Model", network) is None
            and (self.level, self.boost_level) == ("O0", "O0")
            and self.loss_scale_manager in (BY_LEVEL, None)
        )
        if not asks_nothing:
            raise ValueError(
                "Model: mixed precision and loss scales are part of the training step, which "
                "needs an 'optimizer'. Without one, use amp.auto_mixed_precision(network, level)."
            )
        return network if loss_fn is None else WithLossCell(network, loss_fn)

    def _precision(self, owner: str, network: Cell) -> Precision | None:
        cast_type, keeps_norms = self.cast_model_type, self.keep_batchnorm_fp32
        if cast_type is BY_LEVEL:
            cast_type = dtypes.float16 if self.level in ("O2", "O3") else dtypes.float32
        if cast_type not in (*levels.HALF_TYPES, dtypes.float32):
            expected = "labkit.float16, bfloat16 or float32"
            raise TypeError(checks.complaint(owner, "cast_model_type", expected, cast_type))
        if keeps_norms is BY_LEVEL:
            keeps_norms = self.level == "O2"
        checks.boolean(owner, "keep_batchnorm_fp32", keeps_norms)
        if cast_type in levels.HALF_TYPES:
            exempt = levels.get_black_list() if keeps_norms else ()
            return levels.half_except_in(network, exempt, cast_type.torch)
        if self.level == "O1":
            return levels.half_only_in(network, levels.get_white_list(), torch.float16, True)
        return None


def set_accumulation(owner: str, step: Cell, count: int) -> None:
    if checks.integer(owner, "accumulate_grad_batches", count, 1) > 1:
        _built_in(owner, "accumulate_grad_batches", step).accumulate_grad_batches = count
    elif isinstance(step, TrainOneStepCell):  # An earlier Model may have set it.
        vars(step).pop("accumulate_grad_batches", None)


def set_transforms(owner: str, step: Cell, max_norm: float | None, transforms: Any) -> None:
    """Checkpoints store a transform's parameters under its name here."""
    name, expected = "gradient_transforms", "a list of GradientTransform objects"
    named: dict[str, GradientTransform] = (
        {} if max_norm is None else {"clip": ClipGradNorm(max_norm)}
    )
    for at, each in enumerate(transforms if isinstance(transforms, list | tuple) else [transforms]):
        named[f"transform_{at}"] = checks.instance(owner, name, each, GradientTransform, expected)
    if named:
        _built_in(owner, name if max_norm is None else "clip_grad_norm", step)
    if isinstance(step, TrainOneStepCell) and not step._is_hand_written:
        step._set_transforms(named)


def set_privacy(owner: str, step: Cell, privacy: Any) -> None:
    if privacy is None:
        return
    if not isinstance(privacy, Privacy):
        expected = "a privacy.DifferentialPrivacy"
        raise TypeError(checks.complaint(owner, "privacy", expected, privacy))
    step = _built_in(owner, "privacy", step)
    if step._is_scaled:
        raise ValueError(
            f"{owner}: private training cannot use a loss scale, because one row could then decide "
            "whether a step is skipped. Pass loss_scale_manager=None, with "
            "cast_model_type=labkit.bfloat16, which needs none."
        )
    if parallel.is_shared(owner):
        raise ValueError(
            f"{owner}: private training runs in one process. For a batch that does not fit, use "
            "'accumulate_grad_batches'."
        )
    vars(step)["_private"] = privacy._training(step)


def _built_in(owner: str, name: str, step: Cell) -> TrainOneStepCell:
    if not isinstance(step, TrainOneStepCell) or step._is_hand_written:
        raise ValueError(
            f"{owner}: '{name}' needs an 'optimizer', or one of labkit's own training steps, but "
            f"the step is a {type(step).__name__}."
        )
    return step


def evaluated(network: Cell, loss_fn: Any, level: str) -> Cell:
    return WithEvalCell(network, loss_fn, add_cast_fp32=level in ("O2", "O3"))


def read_indexes(indexes: Any) -> tuple[int, ...] | None:
    if indexes is None:
        return None
    if not (isinstance(indexes, list | tuple) and len(indexes) == 3):
        raise ValueError(checks.complaint("Model", "eval_indexes", "three ints", indexes))
    return checks.int_tuple("Model", "eval_indexes", indexes, 3, 0)


def read_level(owner: str, name: str, level: Any) -> str:
    checks.one_of(owner, name, checks.instance(owner, name, level, str), levels.LEVELS)
    return _AUTO_LEVELS[get_context("device_target")] if level == "auto" else level


def check_overrides(kind: type) -> None:
    """A subclass of `Model` may override private steps of MindSpore's, which labkit never takes."""
    for name in vars(kind):
        if re.fullmatch(
            r"_(build_(train|predict)_network|exec_preprocess|(train|eval)(\w*_process)?)", name
        ):
            refuse(f"labkit's Model never calls {kind.__name__}.{name}.")


def refuse_unknown(owner: str, arguments: dict[str, Any]) -> None:
    """Raise ValueError, as MindSpore does, where Python would raise TypeError."""
    known: tuple[str, ...] = (
        "cast_model_type",
        "keep_batchnorm_fp32",
        "loss_scale_manager",
        "amp_level",
        "level",
    )
    if owner == "Model":
        known += ("accumulate_grad_batches", "clip_grad_norm", "gradient_transforms", "privacy")
        known += ("scheduler", "scheduler_interval", "collate_fn")
    for name in arguments:
        hint = checks.suggestion(name, (each for each in known if each != name))
        raise ValueError(f"{owner} has no argument {name!r}.{hint}")


def _scaled(owner: str, network: Cell, updater: Cell, manager: Any) -> TrainOneStepCell:
    if manager is None:
        return TrainOneStepCell(network, updater)
    checks.instance(owner, "loss_scale_manager", manager, LossScaleManager)
    if (update_cell := manager.get_update_cell()) is not None:
        return TrainOneStepWithLossScaleCell(network, updater, update_cell)
    scale = manager.get_loss_scale()
    if scale != 1 and loss_scale_of(updater) == 1:
        refuse(
            f"With drop_overflow_update=False gradients stay multiplied by {scale:g}, but the "
            "optimizer's loss_scale is 1. Give both the same value."
        )
    return TrainOneStepCell(network, updater, scale)
