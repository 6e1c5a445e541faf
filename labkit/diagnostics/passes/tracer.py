"""Following one step's passes function by function, from the inputs to the loss."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn.modules import module as torch_modules

from labkit.diagnostics.facts import MADE_IN_A_CALL, Entry, Mode, Pass, Place
from labkit.diagnostics.layers import LayerMap
from labkit.diagnostics.measures import tensors_of
from labkit.diagnostics.passes.functions import DROPOUTS, NORMS, FunctionCall, FunctionTap
from labkit.diagnostics.passes.loss_calls import LossCalls, Scored
from labkit.diagnostics.passes.tape import Tape
from labkit.diagnostics.rows.scores import scores_in
from labkit.diagnostics.taps import Args, Module, NestingTap
from labkit.kernels.tracing import is_possible_to_read, tensors_in

RECURRENCES = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_WEIGHTED = (
    *("linear", "matmul", "mm", "addmm", "conv1d", "conv2d", "conv3d", "convolution"),
    *("multi_head_attention_forward", *RECURRENCES, *(f"{each}_cell" for each in RECURRENCES)),
)
_MOST_COLUMNS = 256


class Tracer(NestingTap):
    """It starts with the network's first call. `finish` returns what it saw."""

    def __init__(self, layers: LayerMap, step: int, strangers: dict[int, str]) -> None:
        super().__init__(layers)
        self.listeners: list[Callable[[FunctionCall], None]] = []
        self.sees_only_the_loss = False  # That is quicker.
        # Of a loss within the network: the id of the last module to return before it, or else 0.
        self.loss_follows: int | None = None
        self._latest = 0
        self.tape: Tape | None = None  # If it is set, it gets the first call of the network.
        self.outputs: torch.Tensor | None = None  # Of the latest call of the network.
        self._seen = Pass(step)
        self._strangers = dict(strangers)  # For each unregistered weight's id, its attribute.
        self._losses = LossCalls(self._seen)
        self._functions = FunctionTap(self._see)
        self.has_run: set[int] = set()  # The modules' ids.
        self._has_entered = self._has_looked_up = False
        self._inputs: list[torch.Tensor] = []
        self._handles.append(
            torch_modules.register_module_parameter_registration_hook(self._see_new)
        )
        self._new: list[torch.Tensor] = []  # Kept, so that no other tensor gets their ids.

    @property
    def scored(self) -> Scored | None:
        return self._losses.scored

    def remove(self) -> None:
        super().remove()
        self._functions.stop()
        self._losses.clear()

    def let_go(self) -> None:
        """Free the outputs now: a cycle keeps a tracer alive for a while, and logits are large."""
        self.outputs = self._losses.scored = None
        self._inputs = []

    def pause(self) -> None:
        """An update calls many functions, and none of them tells anything."""
        self._functions.stop()

    def finish(self) -> Pass | None:
        """Return None if the network has not run."""
        self.remove()
        if self._functions.failure is not None:
            raise self._functions.failure
        return self._seen if self.has_run else None

    def entered(self, module: Module, args: Args, kwargs: dict[str, Any] | None) -> None:
        if not self._open:
            self._seen.is_training = module.training or bool(
                self.has_run and self._seen.is_training
            )
            self._inputs = self._inputs or list(tensors_of((args, kwargs)))
            self._losses.begin_call()
            if not self.sees_only_the_loss or self.loss_follows == 0:
                self._functions.start(module, args)
        self.has_run.add(id(module))
        super().entered(module, args, kwargs)

    def left(self, module: Module, output: Any) -> None:
        super().left(module, output)
        if self.tape is not None and self.tape.module is None:
            self.tape.see_output(module, output)
            self.tape.module = None if self._open else module
        if self.scored is None:
            self._latest = id(module) if self._open else 0
        if not self._open:
            self.outputs = scores_in(output)
            if self.scored is not None and self.loss_follows is None:
                self.loss_follows = self._latest
        if not self._open or id(module) == self.loss_follows:
            self._functions.start()

    def _see(self, call: FunctionCall) -> None:
        name, result = call.name, call.result
        if self._open and self.tape is not None and self.tape.module is None:
            self.tape.see(call)
        first = result[0] if isinstance(result, tuple | list) and result else result
        if not (isinstance(first, torch.Tensor) and is_possible_to_read(first)):
            return
        place = self._layers.place_of(self._open[-1]) if self._open else Place("", "the loop")
        if name == "broadcast_tensors" and len(call.args) == 2:
            self._losses.see_broadcast(*call.args)
        self._losses.see(call, place, bool(self._open))
        if self._strangers and first.requires_grad and first.grad_fn is not None:
            for each in tensors_in((call.args, call.kwargs)):
                if attribute := self._strangers.pop(id(each), ""):
                    found = self._seen.unregistered
                    found[attribute] = found.get(attribute, 0) + each.numel()
        if not self._open:
            return
        if name in _WEIGHTED:
            self._seen.broadcast = None  # It was no loss, then.
        if name in (*_WEIGHTED, *NORMS) and not self._has_entered:
            self._see_entry(call, first, place)
        self._has_looked_up |= name.startswith("embedding")
        if name in (*DROPOUTS, "batch_norm") and first.requires_grad:
            self._see_mode(call, place)
        for listener in self.listeners:
            listener(call)

    def _see_new(self, module: Module, name: str, weight: torch.Tensor | None) -> None:
        if self._open and weight is not None and id(weight) not in self._layers.weights:
            self._strangers[id(weight)] = MADE_IN_A_CALL
            self._new.append(weight)

    def _see_entry(self, call: FunctionCall, result: torch.Tensor, place: Place) -> None:
        self._has_entered = True
        given = call.argument(call.name == "addmm", "input")
        if call.name in NORMS or not (result.requires_grad and isinstance(given, torch.Tensor)):
            return
        self._seen.entry = _entry_of(given, place, not call.name.startswith("conv"))
        self._seen.inputs = [
            _entry_of(each, Place(), each.dim() < 4)
            for each in self._inputs
            if each.numel() and (each.is_floating_point() or not self._has_looked_up)
        ]

    def _see_mode(self, call: FunctionCall, place: Place) -> None:
        if call.name == "batch_norm":
            mean = call.running_mean
            is_singled_out = not call.is_in_training and mean is not None and not mean.any()
            self._seen.modes.append(Mode("BatchNorm", place, call.is_in_training, is_singled_out))
        elif call.argument(1, "p"):
            # Beside parts in evaluation mode it may belong to a backbone that is meant to be so.
            is_singled_out = all(each.training for each in self._open[:-1] or self._open)
            is_a_part = len(self._open) > 1 and any(True for _ in self._open[-1].children())
            is_singled_out &= self._open[-1].training or not is_a_part
            self._seen.modes.append(Mode("dropout", place, call.is_in_training, is_singled_out))


class ValidationTracer(NestingTap):
    """Notes the dropout and BatchNorm that act as in training, in one call without gradients."""

    _sees_evaluation = True

    def __init__(self, layers: LayerMap) -> None:
        super().__init__(layers)
        self.modes: list[Mode] = []
        self._functions = FunctionTap(self._see)

    def remove(self) -> None:
        super().remove()
        self._functions.stop()

    def entered(self, module: Module, args: Args, kwargs: dict[str, Any] | None) -> None:
        self._functions.start(module, args)
        super().entered(module, args, kwargs)

    def _see(self, call: FunctionCall) -> None:
        if self._open and call.name in (*DROPOUTS, "batch_norm") and call.is_in_training:
            module = self._open[-1]
            place = self._layers.place_of(module)
            if call.name != "batch_norm" and call.argument(1, "p"):
                self.modes.append(Mode("dropout", place, True, not module.training))
            elif call.name == "batch_norm" and module.training and call.running_mean is not None:
                self.modes.append(Mode("BatchNorm", place, True))


def _entry_of(given: torch.Tensor, place: Place, may_be_a_table: bool) -> Entry:
    if given.layout is not torch.strided or given.is_complex() or not given.numel():
        return Entry(place, 1.0, 1.0, None)
    sizes = torch.atleast_2d(given.detach().float().abs())
    size = sizes.flatten(1).square().mean(1).sqrt().nanmedian().item()
    columns = None
    if (
        may_be_a_table
        and 1 < sizes.shape[-1] <= _MOST_COLUMNS
        and sizes.numel() >= 8 * sizes.shape[-1]
    ):
        table = sizes.flatten(0, -2)
        columns = torch.stack([table.nanmedian(0).values, table.amax(0)]).numpy(force=True)
    return Entry(place, size, sizes.max().item(), columns)
