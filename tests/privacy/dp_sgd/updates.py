"""Checking a private step against a loop that takes each row's gradient with plain autograd."""

import copy

import torch
import torch.nn.functional as F
from torch import nn as tn
from torch.utils.data import DataLoader

from labkit import Model
from labkit.privacy import DifferentialPrivacy

ROWS = 12


class Net(tn.Module):
    def __init__(self, run, **parts):
        super().__init__()
        self.run = run
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.run(self, x)


def leaves(net):
    return [each for each in tn.Module.parameters(net) if each.requires_grad]


def flat(tensors):
    return torch.cat([each.detach().flatten().cpu() for each in tensors])


def by_row(net, loss_of, rows):
    """Return each row's gradient, as (rows, weights), from a copy of the network."""
    net, found = copy.deepcopy(net), []
    for row in rows:
        row = [each[None].to(leaves(net)[0].device) for each in row]
        gradients = torch.autograd.grad(loss_of(net, *row), leaves(net), materialize_grads=True)
        found.append(flat(gradients))
    return torch.stack(found)


def check_update(net, loss, data, loss_of, is_summed=False, tolerance=2e-4, **options):
    """All rows take part, the noise is next to nothing, and about half of the rows are clipped."""
    Model(net)  # It moves a torch module to the device.
    rows = data.dataset if isinstance(data, DataLoader) else list(zip(*data, strict=True))
    gradients = by_row(net, loss_of, rows)
    clip = gradients.norm(dim=1).median().item()
    expected = (gradients * (clip / gradients.norm(dim=1, keepdim=True)).clamp(max=1)).sum(0)
    before, privacy = flat(leaves(net)), DifferentialPrivacy(noise=1e-7, clip=clip)
    model = Model(net, loss, torch.optim.SGD(leaves(net), 1.0), privacy=privacy, **options)
    size = (
        None
        if isinstance(data, DataLoader)
        else len(rows) // options.get("accumulate_grad_batches", 1)
    )
    model.train(1, data, batch_size=size)
    moved = (before - flat(leaves(net))) * (1 if is_summed else len(rows))
    assert (moved - expected).norm() < tolerance * expected.norm()
    assert privacy.steps == 1


def cross_entropy(net, x, y):
    return F.cross_entropy(net(x), y)
