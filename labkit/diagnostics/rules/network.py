"""Faults in how the network is built, or in the mode that it runs in."""

from collections.abc import Iterator

from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.facts import MADE_IN_A_CALL, Mode
from labkit.diagnostics.rules.base import (
    NEEDS_THE_INSPECTOR,
    NOT_LEARNING,
    UNSTEADY,
    Unchecked,
    rule,
)
from labkit.runs.findings import Finding


@rule(needs=["passes"], stays=True, explains=["no_gradient", *NOT_LEARNING])
def unregistered(evidence: Evidence) -> Iterator[Finding]:
    container = (
        "torch.nn.ModuleList, ModuleDict or ParameterList"
        if evidence.setup.is_torch
        else "nn.CellList or ParameterTuple"
    )
    for seen in evidence.passes:
        for attribute, count in seen.unregistered.items():
            message = (
                f"The network computes with {count:,} weights that stand in the plain list or dict "
                f"'{attribute}'. They are not among its parameters, so they never train, and are "
                f"not saved. Hold them in a {container}, and build the optimizer again."
            )
            if attribute == MADE_IN_A_CALL:
                message = (
                    f"The network makes {count:,} new weights while it runs, so no optimizer holds "
                    "them, and they never train. Make those layers once, in __init__."
                )
            yield Finding(
                "unregistered", attribute.rpartition(".")[0], evidence.first_step, message
            )
        if seen.unregistered:
            return


@rule(explains=["dead_units", "no_gradient", "exploding", *NOT_LEARNING], stays=True)
def symmetric_init(evidence: Evidence) -> Iterator[Finding]:
    if evidence.equal_units is None:
        raise Unchecked(NEEDS_THE_INSPECTOR)
    if found := evidence.equal_units:
        first, more = found[0], len({each.place for each in found}) - 1
        alike = "the same weights" if first.value is None else f"all their weights {first.value:g}"
        lasting = f", and are still alike after {first.steps:,} steps" if first.steps else ""
        others = f" So do those of {more} more layer{'s' * (more > 1)}." if more else ""
        message = (
            f"The {first.units:,} units of {first.place.label} start with {alike}{lasting}, so "
            f"they compute what one unit would.{others} Start from random weights, as the layers "
            "do by default."
        )
        yield Finding("symmetric_init", first.place.path, evidence.first_step, message)


@rule(needs=["mixing"], explains=NOT_LEARNING)
def batch_mixing(evidence: Evidence) -> Iterator[Finding]:
    found = evidence.mixing
    assert found is not None
    if found.why_untried:
        raise Unchecked(found.why_untried)
    if found.place is not None and not evidence.batches.has_varied:
        raise Unchecked("there is only one batch, whose rows may be meant to meet")
    if found.place is not None:
        cure = (
            "That layer takes its first axis for time, so give it batch_first=True."
            if found.is_time_first
            else "Look there, and just before, for a view or a reshape in place of a transpose, or "
            "for a softmax, a mean or a sum over axis 0."
        )
        message = (
            "With training off, replacing some rows of a batch changes the outputs of the others, "
            f"by up to {found.change:.0%} as much as their own. It begins in "
            f"{found.place.label}. {cure}"
        )
        yield Finding("batch_mixing", found.place.path, evidence.first_step, message)


@rule(needs=["passes"], stays=True, explains=[*UNSTEADY, *NOT_LEARNING])
def wrong_mode(evidence: Evidence) -> Iterator[Finding]:
    is_torch = evidence.setup.is_torch
    for seen in evidence.passes:
        on = {each.place for each in seen.modes if each.is_on}
        off = [each for each in seen.modes if not each.is_on and each.place not in on]
        if seen.is_training or on:
            off = [each for each in off if each.is_singled_out]
        # One network of a GAN may be put in evaluation mode while the other trains.
        if off and not (evidence.setup.optimizers > 1 and on):
            call = "network.train()" if is_torch else "network.set_train()"
            cure = (
                "Leave it to follow the network's mode."
                if seen.is_training
                else f"Call {call} before the training steps, and again after each validation."
            )
            message = f"{_named(off)} in evaluation mode during a training step. {cure}"
            yield Finding("wrong_mode", off[0].place.path, seen.step, message)
            return
    if on_in_validation := evidence.validation_modes:
        cure = (
            "It is on whatever the mode, so give that call training=self.training."
            if on_in_validation[0].is_singled_out
            else f"Call network.{'eval()' if is_torch else 'set_train(False)'} before you validate."
        )
        message = (
            f"{_named(on_in_validation)} in training mode during validation, which makes its "
            f"figures noisy. {cure}"
        )
        yield Finding("wrong_mode", on_in_validation[0].place.path, evidence.step, message)


def _named(modes: list[Mode]) -> str:
    more = len({each.place for each in modes}) - 1
    others = f", like {more} more layer{'s' * (more > 1)}," if more else ""
    return f"The {modes[0].kind} in {modes[0].place.label}{others} runs"
