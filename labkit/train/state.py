"""The parts of a run's `TrainState`. Checkpoints store them under these names."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.core.state import Attribute, Copier, Generators, TrainState, uncopied
from labkit.core.tensor import Tensor, wrap
from labkit.kernels.random_draws import counts_of_calls
from labkit.ops.random.seeded import Seeded
from labkit.optim.optimizer import Optimizer
from labkit.optim.rates import RateTable
from labkit.optim.torch_adapter import TorchUpdater
from labkit.runs.events import Resumed
from labkit.runs.writer import RunWriter
from labkit.runtime import checks
from labkit.runtime.devices import sent
from labkit.runtime.settings import compute_device
from labkit.runtime.torch_internals import pytree
from labkit.train.callbacks.base import CallbackParams
from labkit.train.checkpoints.parameters import assign, named_parameters
from labkit.train.course import Course
from labkit.train.data.epochs import Epochs
from labkit.train.frozen_base import Checksum, FrozenBase, check_is_unchanged
from labkit.train.step.train_step import Step, parts_of

_DRAWING = frozenset({Seeded, torch.Generator})


def state_of_a_run(
    params: CallbackParams,
    writer: RunWriter,
    step: Step,
    epochs: Epochs,
    course: Course,
    manager: Any,
) -> TrainState:
    """Return all that a run needs to go on exactly."""
    optimizers = [each.optimizer for each in step.optimizers if isinstance(each, TorchUpdater)]
    private = {} if step.private is None else {"privacy": step.private.privacy}
    course.base.note(step.cell, changing_parameters(step.cell))
    return TrainState(
        **private,
        parameters=StepWeights(step.cell, course.base),
        requires_grad=Trainable(step.cell),
        holders=StateDicts([*optimizers, manager], params.list_callback),
        step=Attribute(params, "cur_step_num"),
        log=History(writer, params),
        position=epochs.position,
        data_seed=Attribute(epochs.feed, "seed"),
        history_offset=Attribute(course, "epochs_before"),
        passes_before=Attribute(course, "passes"),
        steps_undone=Attribute(course, "steps_undone"),
        batch_size=Attribute(course, "batch_size"),
        generators=Draws(step.cell, epochs.feed.generators),
    )


def changing_parameters(step: Cell, saved: Collection[str] = ()) -> dict[str, Parameter]:
    """Leave out lists of rates: they are settings, and a longer run needs a longer one."""
    tables = {id(table.learning_rate) for table in parts_of(step, RateTable)}
    named = named_parameters("resume", "network", step, saved, is_for_a_run=True)
    return {name: each for name, each in named.items() if id(each) not in tables}


def check_names(step: Cell, saved: Any) -> None:
    if strange := sorted(changing_parameters(step, saved).keys() ^ saved):
        raise RuntimeError(
            "resume: the checkpoint is from another network or optimizer: only one of the two has "
            f"{checks.describe(strange)}."
        )


class StepWeights:
    """The parameters of the network, of labkit's optimizers and of the loss scale, by name."""

    def __init__(self, step: Cell, base: FrozenBase) -> None:
        self._step, self._base = step, base

    def capture(self, copier: Copier) -> dict[str, torch.Tensor | Checksum]:
        left_out = self._base.left_out(named := changing_parameters(self._step))
        kept = [name for name in named if name not in left_out]
        copies = copier([named[name]._stored for name in kept])
        return {**dict(zip(kept, copies, strict=True)), **left_out}

    def restore(self, state: dict[str, Any]) -> None:
        check_is_unchanged(named := changing_parameters(self._step, state), state)
        kept = (name for name in named if not isinstance(state[name], tuple))
        assign("resume", [(named[name], state[name], name) for name in kept], is_strict=True)
        for optimizer in parts_of(self._step, Optimizer):
            optimizer._steps_counted = int(optimizer.global_step)


class Draws(Generators):
    """Beside the generators, how far all that has a `seed` of its own has drawn."""

    def __init__(self, step: Cell, others: Sequence[torch.Generator]) -> None:
        super().__init__(others)
        self._step = step._module_that_runs

    def capture(self, copier: Copier) -> dict[str, Any]:
        own = [
            each._calls if isinstance(each, Seeded) else each.get_state() for each in self._held()
        ]
        return super().capture(copier) | {"functions": dict(counts_of_calls()), "operators": own}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        counts_of_calls().clear()
        counts_of_calls().update(state.get("functions", {}))  # The first checkpoints lack these.
        for each, saved in zip(self._held(), state.get("operators", ()), strict=False):
            if isinstance(each, Seeded) and isinstance(saved, int):
                each._calls = saved
            elif isinstance(each, torch.Generator) and isinstance(saved, torch.Tensor):
                each.set_state(saved)

    def _held(self) -> list[Seeded | torch.Generator]:
        members = (each for m in torch.nn.Module.modules(self._step) for each in vars(m).values())
        return [each for each in members if not _DRAWING.isdisjoint(type(each).__mro__)]


class Trainable:
    def __init__(self, step: Cell) -> None:
        self._step = step

    def capture(self, copier: Copier) -> dict[str, bool]:
        return {name: each.requires_grad for name, each in changing_parameters(self._step).items()}

    def restore(self, state: dict[str, bool]) -> None:
        for name, parameter in changing_parameters(self._step, state).items():
            parameter.requires_grad = state[name]


class StateDicts:
    """Whatever has a `state_dict`, under a name that holds when other callbacks come or go."""

    def __init__(self, *lists: list[Any]) -> None:
        self._lists = lists

    def capture(self, copier: Copier) -> dict[str, Any]:
        states = {name: holder.state_dict() for name, holder in self._holders()}
        return _with_copies(states, copier)

    def restore(self, state: dict[str, Any]) -> None:
        # A torch optimizer would take over the snapshot's own tensors, and go on to change them.
        state = _with_copies(state, lambda tensors: [each.clone() for each in tensors], True)
        for name, holder in self._holders():
            try:
                if name in state:
                    holder.load_state_dict(state[name])
            except ValueError as error:
                error.add_note(
                    f"Raised for the saved {name.split()[0]}. If the run had added parameter "
                    "groups to an optimizer, add them before resuming."
                )
                raise

    def _holders(self) -> Iterator[tuple[str, Any]]:
        seen: list[str] = []
        for holder in (each for listed in self._lists for each in listed):
            if hasattr(holder, "state_dict") and hasattr(holder, "load_state_dict"):
                seen.append(kind := type(holder).__name__)
                yield f"{kind} {seen.count(kind)}", holder


def _with_copies(tree: Any, copier: Copier, is_for_use: bool = False) -> Any:
    def copied(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            (data,) = copier([leaf._stored.detach()])
            return wrap(sent(data, compute_device()) if is_for_use else data)
        if isinstance(leaf, np.ndarray) and copier is not uncopied:
            return leaf.copy()
        return copier([leaf])[0] if isinstance(leaf, torch.Tensor) else leaf

    return pytree.tree_map(copied, tree, is_leaf=lambda each: isinstance(each, Tensor))


class History:
    """Its rows never change, so they need no copy."""

    def __init__(self, writer: RunWriter, params: CallbackParams) -> None:
        self._writer, self._params = writer, params

    def capture(self, copier: Copier) -> dict[str, Any]:
        run = self._writer.run
        return run.table.state() | {"settings": run.settings, "changes": run.changes}

    def restore(self, state: dict[str, Any]) -> None:
        self._writer.write(Resumed(state, self._params.cur_step_num))
