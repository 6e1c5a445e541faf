"""Evaluating a network that is given its labels and returns its loss, as transformers' do."""

from collections.abc import Mapping
from typing import Any

import torch

from labkit.core.calls import Keywords
from labkit.core.cell import Cell
from labkit.core.tensor import Tensor, to_torch
from labkit.train.data.arguments import LABEL_KEYS, Receiver
from labkit.train.data.features import call_network
from labkit.train.data.labels import USUALLY_IGNORED
from labkit.train.metrics.basic import Loss, Metric
from labkit.train.step.outputs import check_has_a_loss, logits_in, loss_in


def takes_its_labels(network: Cell) -> bool:
    """The second name is that of a model which answers questions."""
    takes_them = not {"labels", "start_positions"}.isdisjoint(Receiver(network).names)
    return takes_them and not network._updates_weights


class OwnLossEvalCell(Cell):
    """Return (loss, logits, labels). Without metrics to use them, the last two are None."""

    _only_passes_inputs_on, _takes_the_label = True, False

    def __init__(self, network: Cell, metrics: Mapping[str, Metric]) -> None:
        super().__init__(auto_prefix=False)
        self._network = network
        self._has_metrics = not all(isinstance(each, Loss) for each in metrics.values())
        self._names = Receiver(network).names

    @property
    def _inner_network(self) -> Cell:
        return self._network

    def construct(self, *inputs: Any) -> tuple[Any, Any, Any]:
        outputs = call_network(self._network, inputs)
        check_has_a_loss(outputs)
        loss = loss_in(outputs)
        if not self._has_metrics:
            return loss, None, None
        named = dict(zip(self._names, inputs, strict=False))
        named |= inputs[-1] if type(inputs[-1]) is Keywords else {}
        labels = [each for name, each in named.items() if name in LABEL_KEYS]
        labels = [each for each in labels if isinstance(each, Tensor)]
        is_listed = isinstance(outputs, tuple | list) and len(outputs) > 1
        logits = outputs[1] if is_listed else logits_in(outputs)
        if not (labels and isinstance(logits, Tensor) and logits is not loss):
            raise ValueError(
                "Model: the metrics need 'labels' in each batch, and 'logits' beside the loss in "
                "what the network returns. Leave 'metrics' out, or pass an 'eval_network'."
            )
        if logits.ndim == 3 and labels[0].ndim == 2:  # Prompt tuning puts tokens in front.
            logits = logits[:, -labels[0].shape[1] :]
        if _predicts_the_next(logits._data, labels[0]._data, to_torch(loss)):
            return loss, logits[:, :-1], labels[0][:, 1:]
        return loss, logits, labels[0]


def _predicts_the_next(logits: torch.Tensor, labels: torch.Tensor, loss: torch.Tensor) -> bool:
    """A language model shifts its labels by itself. Its loss tells, whatever its class."""
    if logits.dim() != 3 or logits.shape[:2] != labels.shape or labels.is_floating_point():
        return False
    chances = logits.float().log_softmax(2)

    def gap(scores: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        own = scores.gather(2, classes.long().clamp(0, scores.shape[2] - 1)[..., None])[..., 0]
        counts = classes != USUALLY_IGNORED
        return (loss.mean() + own.where(counts, 0).sum() / counts.sum()).abs()

    return bool(gap(chances[:, :-1], labels[:, 1:]) < gap(chances, labels))
