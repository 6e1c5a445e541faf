"""What a loss is given: from which activation, in which shape, and beside which labels."""

import math
from typing import NamedTuple

import torch

from labkit.diagnostics.facts import Broadcast, Fit, Mismatch, Pass, Place
from labkit.diagnostics.measures import readable
from labkit.diagnostics.passes.functions import DROPOUTS, FunctionCall
from labkit.diagnostics.rows.scores import Reading

RANGES = {"softmax": (0, 1), "sigmoid": (0, 1), "relu": (0, math.inf), "tanh": (-1, 1)}
ONE_OUTPUT, HALVED = "one output", "relu and sigmoid"  # In place of an activation.
DISTANCES = ("mse_loss", "l1_loss", "huber_loss", "smooth_l1_loss", "sub", "rsub", "subtract")
_OF_CLASSES = ("cross_entropy", "nll_loss")
_OF_FLAGS = ("binary_cross_entropy_with_logits", "binary_cross_entropy")
# For each function that wants raw scores, the activations that must not come before it.
_REFUSED = {
    **dict.fromkeys(("cross_entropy", "log_softmax", _OF_FLAGS[0]), tuple(RANGES)),
    "softmax": ("softmax",),
    **dict.fromkeys(("sigmoid", "log_sigmoid"), ("sigmoid", "softmax")),
}
_PASSING_ON = (
    *("view", "view_as", "reshape", "reshape_as", "flatten", "squeeze", "unsqueeze", "permute"),
    *("transpose", "movedim", "contiguous", "clone", "to", "float", "type_as", "getitem"),
    *("cpu", "cuda", *DROPOUTS),
)
_PRODUCTS = ("mul", "rmul", "multiply", "div", "truediv", "divide")
_MOST_LABELS, _MOST_SCORES = 4096, 2**22


class Scored(NamedTuple):
    """Outputs with their labels, and what their loss says of them, as `Reading.of` takes it."""

    outputs: torch.Tensor
    labels: torch.Tensor
    classifies: bool | None = None
    threshold: float | None = None


class LossCalls:
    def __init__(self, seen: Pass) -> None:
        self.scored: Scored | None = None
        self._seen = seen
        # By id. The tensor is kept, so that no other gets that id.
        self._activations: dict[int, tuple[torch.Tensor, str, Place]] = {}

    def see(self, call: FunctionCall, place: Place, is_in_the_network: bool) -> None:
        name, given, result = call.name, call.argument(0, "input"), call.result
        if not (isinstance(given, torch.Tensor) and isinstance(result, torch.Tensor)):
            return
        _, activation, source = self._activations.get(id(given), (None, "", place))
        if activation in _REFUSED.get(name, ()):
            self._note_mismatch(name, activation, source, given)
        is_normalised = name in ("cross_entropy", "log_softmax") and given.requires_grad
        if is_normalised and given.dim() == 2 and given.shape[1] == 1 and not result.any():
            self._note_mismatch(name, ONE_OUTPUT, place, given)
        if name == "kl_div" and given.requires_grad and given.detach().max() > 1e-3:
            self._note_mismatch(name, activation, source, given)
        if name in (*_OF_CLASSES, *_OF_FLAGS) and given.requires_grad:
            self._see_classes(call, given, activation, source)
        elif name in (*DISTANCES, "broadcast_tensors") or (
            name in _PRODUCTS and not is_in_the_network
        ):
            self._see_pair(call, given, is_in_the_network)
        if name == "sigmoid" and activation == "relu":  # It gives nothing below a half.
            self._activations[id(result)] = result, HALVED, source
        elif name in RANGES and result.requires_grad:
            self._activations[id(result)] = result, name, place
        elif name in _PASSING_ON and activation:
            self._activations[id(result)] = result, activation, source
        elif result is given and name not in _PASSING_ON:  # It was changed in place.
            self._activations.pop(id(given), None)

    def see_broadcast(self, first: torch.Tensor, second: torch.Tensor) -> None:
        """Tell (N, 1) against (N,) from pairs that are meant: those are (N, 1) against (1, N)."""
        outputs, targets = (first, second) if first.requires_grad else (second, first)
        one, other = tuple(outputs.shape), tuple(targets.shape)
        if outputs.grad_fn is None or targets.requires_grad or len(one) == len(other):
            return
        if [each for each in one if each > 1] == [each for each in other if each > 1]:
            result = tuple(torch.broadcast_shapes(one, other))
            if math.prod(result) > outputs.numel():
                self._seen.broadcast = self._seen.broadcast or Broadcast(one, other, result)

    def begin_call(self) -> None:
        """Only the latest call's loss is read, and its tensors kept."""
        self.scored = None
        self._activations.clear()

    def clear(self) -> None:
        self._activations.clear()

    def _see_classes(
        self, call: FunctionCall, given: torch.Tensor, activation: str, source: Place
    ) -> None:
        name, labels = call.name, call.argument(1, "target")
        self._seen.losses.append(name)
        is_reduced = not call.result.dim()  # Unreduced, it also serves to pick scores.
        if name == "nll_loss" and is_reduced and given.detach().max() > 1e-3:
            self._note_mismatch(name, activation, source, given)
        if name == "binary_cross_entropy" and activation == "softmax" and (given == 1).all():
            self._note_mismatch(name, activation, source, given)
        if name in _OF_FLAGS and activation == HALVED:
            self._note_mismatch(name, activation, source, given)
        if self.scored is not None:
            return
        given, labels = given.detach(), labels.detach()
        if name in _OF_FLAGS:
            self.scored = Scored(given, labels, True, 0.5 * (name == "binary_cross_entropy"))
        elif given.dim() > 2 and given.numel() <= _MOST_SCORES and not labels.is_floating_point():
            self.scored = Scored(given.movedim(1, -1).flatten(0, -2), labels.flatten(), True)
        elif given.dim() == 2:
            self.scored = Scored(given, labels, True)

    def _see_pair(self, call: FunctionCall, first: torch.Tensor, is_in_the_network: bool) -> None:
        second = call.argument(1, "target", "other")
        if not isinstance(second, torch.Tensor):
            return
        self.see_broadcast(first, second)
        outputs, targets = (first, second) if first.requires_grad else (second, first)
        is_a_loss = call.name.endswith("_loss") or (
            call.name in DISTANCES and not is_in_the_network
        )
        if not is_a_loss or outputs.grad_fn is None or targets.requires_grad:
            return
        if outputs.numel() != targets.numel() or not targets.dim():
            return
        self._seen.losses.append(call.name)
        _, activation, source = self._activations.get(id(outputs), (None, "", Place()))
        if activation in RANGES:
            low, high = RANGES[activation]
            slack = 0.1 * targets.abs().max()
            if ((targets < low - slack) | (targets > high + slack)).float().mean() >= 0.1:
                self._note_mismatch(call.name, activation, source, targets)
        if self.scored is None and outputs.shape == targets.shape:
            self.scored = Scored(outputs.detach(), targets, False)

    def _note_mismatch(self, loss: str, activation: str, place: Place, of: torch.Tensor) -> None:
        if self._seen.mismatch is None:
            low, high = (each.item() for each in readable(of).aminmax())
            self._seen.mismatch = Mismatch(loss, activation, place, low, high)


def fit_of(scored: Scored) -> tuple[Reading, Fit | None]:
    """Measure a batch by the usual loss of its task, for which the level of guessing is known."""
    outputs, labels = readable(scored.outputs), scored.labels
    reading = Reading.of(outputs, labels, scored.classifies, scored.threshold)
    if reading.kind == "classes":
        most = max(min(_MOST_LABELS, _MOST_SCORES * len(outputs) // outputs.numel()), 1)
        numbers = reading.labels(labels)
        classes = max(outputs.numel() // len(outputs), 2)
        kept = ((numbers >= 0) & (numbers < classes)).nonzero()[:, 0]
        kept = kept[:: math.ceil(len(kept) / most) or 1]
        if not len(kept):
            return reading, None
        scores, numbers = reading.log_probabilities(outputs[kept]), numbers[kept]
        loss = -scores.gather(1, numbers[:, None]).mean().item()
        return reading, Fit(
            loss, math.nan, *(e.numpy(force=True) for e in (scores.argmax(1), numbers))
        )
    if outputs.numel() != labels.numel() or len(labels) < 4 or len(labels) != len(outputs):
        return reading, None
    targets = labels.reshape(outputs.shape).float()
    outputs = outputs.sigmoid() if scored.threshold == 0 else outputs
    return reading, Fit((outputs - targets).square().mean().item(), targets.var(0).mean().item())
