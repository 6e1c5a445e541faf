"""One run, made eagerly and with capture."""

import numpy as np
import pandas as pd
import torch

import labkit as lk
from labkit import nn

RNG = np.random.default_rng(0)
# Twelve batches of 8 and a short one.
DATA = RNG.normal(size=(99, 1, 6, 6)).astype("f"), RNG.integers(0, 3, 99)


def network():
    return nn.SequentialCell(
        nn.Conv2d(1, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, "same"),
        nn.Flatten(),
        nn.Dropout(p=0.2),
        nn.Dense(36, 3),
    )


def model_of(net, optimizer=nn.Adam, **options):
    weights = net.trainable_params() if isinstance(net, nn.Cell) else net.parameters()
    return lk.Model(net, nn.CrossEntropyLoss(), optimizer(weights), **options)


def trained(capture, build, epochs=3, callbacks=lambda: (), data=DATA):
    lk.set_context(capture=capture)
    lk.set_seed(0)
    model = build()
    model.train(epochs, data, list(callbacks()), batch_size=8, progress=False)
    return model


def explained(build, *options, capture="on", tolerance=0, **named):
    """Check that capture changes nothing, and return what it says that it has done."""
    eager, captured = (trained(mode, build, *options, **named) for mode in ("off", capture))
    histories = (model.history.drop(columns="seconds") for model in (captured, eager))
    pd.testing.assert_frame_equal(*histories, rtol=tolerance, atol=tolerance)
    states = (model.train_network.state_dict() for model in (captured, eager))
    torch.testing.assert_close(*states, rtol=tolerance, atol=tolerance)
    return captured.explain()


class AtStep(lk.Callback):
    """Calls a function with the network and the run, after each of some steps."""

    def __init__(self, steps, action):
        self.steps, self.action = steps, action

    def step_end(self, run_context):
        params = run_context.original_args()
        if params.cur_step_num in self.steps:
            self.action(params.network, run_context)
