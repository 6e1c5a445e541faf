"""Cutting the weights of split operators, and the optimizer's state with them.

Which weight an operator takes shows only when it runs. So the first step has whole weights, and
they are cut after it. A weight stays whole if its update needs all of it; its product is split all
the same.
"""

import warnings
from collections.abc import Sequence
from typing import Any

from labkit.core import slices
from labkit.core.cell import Cell
from labkit.core.parameter import Parameter, ParameterTuple
from labkit.core.slices import Layout, SlicedParameter
from labkit.ops.distributed.sharding import noted_splits
from labkit.optim import adam, adaptive, lazy, sgd
from labkit.runtime import barrier, parallel
from labkit.train.step.train_step import TrainOneStepCell

# Those whose rule treats each element by itself.
_ELEMENTWISE = (
    *(sgd.SGD, sgd.Momentum, sgd.ASGD, adam.Adam, adam.AdamWeightDecay, adam.AdamOffload),
    *(adam.AdaMax, adaptive.RMSProp, adaptive.Adagrad, adaptive.Adadelta, adaptive.Rprop),
    *(lazy.LazyAdam, lazy.FTRL, lazy.ProximalAdagrad),
)
# Kept alive, so that a rank which has finished can still give its slices to one that saves.
_latest: list[Parameter] = []


def cut_what_operators_want(step: TrainOneStepCell) -> bool:
    """Return whether any weight was cut."""
    wanted = [each for each in step.get_parameters() if "_wanted_layout" in vars(each)]
    is_cut = False
    for weight in wanted:
        layout = vars(weight).pop("_wanted_layout")
        if reason := _why_whole(step, weight, layout):
            vars(weight)["_stays_whole"] = True
            warnings.warn(
                f"Each rank keeps all of '{weight.name}', because {reason}. Its product is split.",
                stacklevel=2,
            )
            continue
        for each in (*_states_of(step.optimizer, weight), weight):
            slices.cut(each, layout)
        is_cut = True
    if is_cut:
        _latest[:] = [each for each in step.get_parameters() if each.sliced]
    return is_cut


def follow_cut_weights(step: TrainOneStepCell) -> None:
    """A new optimizer for weights that are cut already has made its state like their slices."""
    for weight in step.network.get_parameters():
        if isinstance(weight, SlicedParameter):
            if reason := _why_whole(step, weight, weight._layout):
                raise NotImplementedError(
                    f"'{weight.name}' is cut among the ranks, but {reason}. "
                    "copy.deepcopy(network) has whole weights."
                )
            for state in _states_of(step.optimizer, weight):
                if not state.sliced:
                    slices.cut(state, weight._layout)


def infer_layout(network: Cell, inputs: Sequence[Any], step: Any) -> dict[str, Any]:
    """Cut the weights now, and not after the first step."""
    if not parallel.is_automatic():
        raise RuntimeError("Model: weights have a layout only in the mode 'semi_auto_parallel'.")
    with noted_splits() as splits:
        network.compile(*inputs)
    layouts = {name: layout for split in splits for name, layout in split.layouts.items()}
    if parallel.is_shared("Model") and parallel.mode() == parallel.ParallelMode.SEMI_AUTO_PARALLEL:
        barrier.meet(f"cutting {sorted(layouts)}")
        is_trained = isinstance(step, TrainOneStepCell) and step._reduce.is_shared
        for weight in network.get_parameters():
            if weight.name in layouts and not weight.sliced:
                if not is_trained:
                    slices.cut(weight, layouts[weight.name])
                else:
                    vars(weight)["_wanted_layout"] = layouts[weight.name]
        if is_trained:
            cut_what_operators_want(step)
    return {name: layout.described() for name, layout in layouts.items()}


def _why_whole(step: TrainOneStepCell, weight: Parameter, layout: Layout) -> str:
    optimizer, position = step.optimizer, _position(step.optimizer, weight)
    if position is None:
        return ""
    if step._is_hand_written or not getattr(vars(step).get("_reduce"), "is_in_charge", True):
        return "a step of your own may need whole gradients"
    if step._added:
        return "clipping and other transforms need whole gradients"
    if type(optimizer) not in _ELEMENTWISE:
        kind = type(getattr(optimizer, "optimizer", optimizer)).__name__
        return f"labkit does not run {kind} on slices"
    is_lazy = vars(weight).get("_is_sparse") and getattr(optimizer, "_is_lazy", False)
    if (is_lazy or position in optimizer._to_centralize) and max(layout.cuts[1:], default=1) > 1:
        return "its update looks at whole rows"
    return ""


def _position(optimizer: Any, weight: Parameter) -> int | None:
    leaves = (each._leaf for each in optimizer.parameters)
    return next((at for at, leaf in enumerate(leaves) if leaf is weight._leaf), None)


def _states_of(optimizer: Any, weight: Parameter) -> list[Parameter]:
    if (position := _position(optimizer, weight)) is None:
        return []
    count, leaf = len(optimizer.parameters), weight._leaf
    tuples = (each for each in vars(optimizer).values() if isinstance(each, ParameterTuple))
    found = {id(each[position]): each[position] for each in tuples if len(each) == count}
    return [e for e in found.values() if e._leaf is not leaf and e._leaf.shape == leaf.shape]
