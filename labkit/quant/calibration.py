"""Finding the ranges of activations without training."""

from typing import Any

from labkit.core.cell import Cell
from labkit.core.modes import modes_kept
from labkit.quant.observer import FakeQuantWithMinMaxObserver
from labkit.runtime import checks
from labkit.train.data.arguments import Receiver
from labkit.train.data.feeds import as_feed, check_batch_size_is_used


def calibrate(network: Cell, data: Any, *, batch_size: int | None = None) -> None:
    """Let a quantised network's observers see one pass of the data. No weight or statistic moves.

    The data is what `Model.train` takes: its last column, if it has several, is a label.

    >>> import numpy as np
    >>> from labkit import nn, quant
    >>> net = quant.convert_quant_network(nn.DenseBnAct(1, 1, weight_init="ones"))
    >>> calibrate(net, (np.array([[-2.0], [50.0]]),))
    >>> print(net.activation.fake_quant_act.maxq.value())
    [50.]
    """
    owner = "calibrate"
    cells = [cell for _, cell in checks.instance(owner, "network", network, Cell).cells_and_names()]
    observers = [cell for cell in cells if isinstance(cell, FakeQuantWithMinMaxObserver)]
    if not observers:
        raise ValueError(f"{owner}: the network has no observers. Quantise it first.")
    check_batch_size_is_used(owner, batch_size, data)
    feed = as_feed(owner, "data", data, Receiver(network, has_label=None), batch_size, shuffle=True)
    if feed.is_endless:
        raise ValueError(f"{owner}: 'data' repeats without end. Leave out its repeat().")
    with modes_kept(network):
        network.set_train(False)
        for observer in observers:
            observer.set_train()
        for batch in feed.batches(0):
            network(*(batch[:-1] or batch))
