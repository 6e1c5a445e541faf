"""Finding where a step's NaN or infinity came from, by running its batch again."""

import contextlib
from typing import Any

import torch
from torch.utils import _pytree as pytree

from labkit.core.cell import Cell
from labkit.core.gradients import record_pass
from labkit.runtime import meetings, parallel
from labkit.runtime.seeds import generators_restored
from labkit.train.step.accumulation import batches_in
from labkit.train.step.levels import applied
from labkit.train.step.train_step import TrainOneStepCell

_ADVICE = "Try a lower learning rate, or find more with a GradientRecorder."


def cause_of(step: Cell, batch: list[Any]) -> str:
    """Return a sentence or two. This changes running statistics, and nothing else."""
    batches = batches_in(batch)
    if found := _on_any_rank(_in_the_inputs(step, batches)):
        return found
    if not isinstance(step, TrainOneStepCell):
        return f"The inputs are finite. {_ADVICE}"
    found = ""
    for each in batches:  # All ranks run the same batches: the network may call collectives.
        found = found or _on_any_rank(_in_the_network(step, each))
    return f"The inputs are finite{found}. {_ADVICE}"


def _on_any_rank(finding: str) -> str:
    """One rank's bad row stops them all."""
    if not parallel.is_shared("Model") or meetings.meet_if_all_come("tracing a NaN") is None:
        return finding
    found = ((rank, each) for rank, each in enumerate(meetings.gathered(finding)) if each)
    rank, finding = next(found, (0, ""))
    is_sentence = finding.endswith(".")
    return f"On rank {rank}: {finding}" if is_sentence else finding and f"{finding}, on rank {rank}"


def _in_the_inputs(step: Cell, batches: list[list[Any]]) -> str:
    for number, each in enumerate(batches, 1):
        if (place := first_bad_input(each)) is not None:
            which = "the batch" if len(batches) == 1 else f"the step's batch {number}"
            return (
                f"Row {place[0]} of {which} holds NaN or infinity {place[1]}. "
                "Remove or fill such values in the data."
            )
    for parameter in step.get_parameters():
        if any(not each.isfinite().all() for each in _floats_in(parameter._leaf)):
            return f"'{parameter.name}' was not finite even before this step."
    return ""


def first_bad_input(batch: list[Any]) -> tuple[int, str] | None:
    """Return the row, and where in it."""
    for number, value in enumerate(batch):
        for tensor in _floats_in(value):
            is_bad = (~tensor.isfinite()).reshape(len(tensor) if tensor.dim() else 1, -1)
            if len(places := is_bad.nonzero()):
                row, feature = places[0].tolist()
                return row, f"in input {number}" + f", at feature {feature}" * (tensor.dim() == 2)
    return None


def _in_the_network(step: TrainOneStepCell, batch: list[Any]) -> str:
    broken: list[str] = []

    def watch(label: str) -> Any:
        def hook(module: Any, inputs: Any, output: Any) -> None:
            if any(not each.isfinite().all() for each in _floats_in(output)):
                broken.append(label)

        return hook

    with generators_restored(), contextlib.ExitStack() as stack:
        for _, cell in step.network.cells_and_names():
            label = "the loss" if cell._only_passes_inputs_on else cell._label
            stack.enter_context(cell.register_forward_hook(watch(label)))
        with applied(step._level):
            forward = record_pass(step.network, tuple(batch), {}, track_inputs=False)
        stack.close()
        weights = Cell.trainable_params(step.network)
        gradients = forward.gradients((), weights, step.sens)
    if broken:
        return f"; the first output that is not comes from {broken[0]}"
    for weight, gradient in zip(reversed(weights), reversed(gradients), strict=True):
        if gradient is not None and not gradient.to_dense().isfinite().all():
            return f", and so is each layer's output, but not the gradient of '{weight.name}'"
    return ""


def _floats_in(nest: Any) -> list[torch.Tensor]:
    leaves = (leaf for leaf in pytree.tree_leaves(nest) if isinstance(leaf, torch.Tensor))
    return [leaf.detach() for leaf in leaves if leaf.is_floating_point() and leaf.numel()]
