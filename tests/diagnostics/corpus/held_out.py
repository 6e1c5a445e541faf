"""Planted bugs and healthy runs that were written blind to the inspector's rules and findings.

They measure how well the rules generalise. Tuning a rule to them, or them to a rule, ends that.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn as tn
from torch.optim import lr_scheduler

import labkit as lk
from labkit import nn
from tests.diagnostics.corpus import held_out_tasks as tasks
from tests.diagnostics.corpus.held_out_tasks import Loop, adam, floats, sgd
from tests.diagnostics.corpus.recipes import Outcome, Recipe, fault

BINARY = F.binary_cross_entropy_with_logits

# Through `Model`.
WAVES = Recipe(lambda: tasks.listener(4), tasks.waves, nn.CrossEntropyLoss(), rate=0.01, epochs=5)
CHORDS = WAVES.but(
    network=lambda: tasks.listener(5), data=tasks.chords, loss=nn.BCEWithLogitsLoss()
)
CLUSTERS = Recipe(lambda: tasks.ResidualCells(20, 6), tasks.clusters, nn.CrossEntropyLoss())
HOUSES = Recipe(lambda: tasks.ResidualCells(6, 1), tasks.houses, nn.MSELoss(), "sgd", 0.01)
AUTOENCODER = Recipe(tasks.autoencoder, tasks.clothes_twice, nn.MSELoss())
ROWS = Recipe(tasks.Patches, tasks.clothes, nn.CrossEntropyLoss(), rate=0.01)
MOTION = Recipe(lambda: tasks.RecurrentCell(3, 5), tasks.gestures, nn.CrossEntropyLoss(), rate=0.01)
CHURN = Recipe(tasks.Churn, tasks.customers, BINARY, "adamw", 0.01, epochs=4)
RESNET = Recipe(tasks.resnet, tasks.clothes, optimizer="sgd", rate=0.03)
WRITER = Recipe(tasks.Writer, tasks.chains, optimizer="adamw", decay=0.01, epochs=4)

# In watched loops.
RESNET_LOOP = Loop(tasks.resnet, tasks.clothes, optimizer=sgd(0.03, momentum=0.9), epochs=3)
UNET = Loop(tasks.UNet, tasks.discs, BINARY, adam(5e-3), epochs=3, batch=16)
FORECAST = Loop(lambda: tasks.Recurrent(1, 1), tasks.demand, F.mse_loss, adam(0.01))
GESTURES = Loop(lambda: tasks.Recurrent(3, 5), tasks.gestures, optimizer=adam(0.01))
REVIEWS = Loop(tasks.Critic, tasks.reviews, epochs=3)
CHURN_LOOP = Loop(tasks.Churn, tasks.customers, BINARY, adam(0.01))
FILMS = Loop(tasks.Factors, tasks.ratings, F.mse_loss, adam(0.03), batch=64)
WAVES_LOOP = Loop(lambda: tasks.listener(4), tasks.waves, optimizer=adam(0.01), epochs=5)
SQUASHED = Loop(
    lambda: tasks.Squashed(196, 128, 128, 10), tasks.clothes, optimizer=sgd(0.05, momentum=0.9)
)


def bug(kind, name, base, **changes):
    return fault(kind, name, base, "", **changes)


def on_inputs(change):
    return lambda x, y, valid, labels: (change(x), y, change(valid), labels)


def on_labels(change):
    return lambda x, y, valid, labels: (x, change(y), valid, change(labels))


def few_and_noisy(x, y, *valid):
    """As with real reviews, some ratings disagree with their words."""
    return x[:256], np.where(np.arange(256) % 12, y[:256], 1 - y[:256]), *valid


def with_salary(x):
    return floats(np.c_[x[:, :3], 52_000 + 18_000 * x[:, 3], x[:, 4:]])


def by_class(x, y, *valid):
    order = np.argsort(y.ravel(), kind="stable")
    return x[order], y[order], *valid


def reseeded(x, y, size):
    for _ in range(0, len(x), size):
        rows = np.random.default_rng(42).choice(len(x), size, replace=False)
        yield x[rows], y[rows]


def first_batch_again(loader):
    return [next(iter(loader))] * len(loader)


def overlapping(x, y, valid, labels):
    return np.r_[x, valid[:100]], np.r_[y, labels[:100]], valid, labels


def oversampled_before_split(x, y, *_):
    random = np.random.default_rng(0)
    rows = random.permutation(np.r_[: len(x), random.choice(np.flatnonzero(y == 1), len(x) // 2)])
    return x[rows[400:]], y[rows[400:]], x[rows[:400]], y[rows[:400]]


def inputs_shuffled_alone(x, y, *valid):
    return x[np.random.default_rng(0).permutation(len(x))], y, *valid


def labels_one_row_off(x, y, valid, labels):
    return x[1:], y[:-1], valid[1:], labels[:-1]


def rare_chirps(x, y, valid, labels):
    """Only chirps are to be found. Few are left, and the signal is faint."""
    random = np.random.default_rng(0)

    def thinned(x, y):
        kept = (y != 3) | (random.random(len(y)) < 0.12)
        return floats(x[kept] + random.normal(0, 0.6, x[kept].shape)), (y[kept] == 3).astype(
            np.int64
        )

    return *thinned(x, y), *thinned(valid, labels)


def weighted(rare):
    return lambda logits, y: F.cross_entropy(logits, y, torch.tensor([1.0, rare]))


def missing_as_a_number(x, y, *valid):
    y = y.copy()
    y[700] = -999
    return x, y, *valid


def clipped(limit):
    def update(network, optimizer, loss):
        optimizer.zero_grad()
        loss.backward()
        tn.utils.clip_grad_norm_(network.parameters(), limit)
        optimizer.step()

    return update


def optimizer_cleared(network, optimizer, loss):
    loss.backward()
    optimizer.zero_grad()
    optimizer.step()


def network_cleared(network, optimizer, loss):
    loss.backward()
    tn.utils.clip_grad_norm_(network.parameters(), 1.0)
    network.zero_grad(set_to_none=False)
    optimizer.step()


def step_decay(epochs):
    return lambda optimizer: lr_scheduler.StepLR(optimizer, epochs, 0.1)


def warm_cosine(warm, total):
    return lambda step: min((step + 1) / warm, (1 + math.cos(math.pi * step / total)) / 2)


FAULTS = [
    bug(
        "output_mismatch",
        "a U-Net ends in sigmoid",
        UNET,
        network=lambda: tasks.UNet(torch.sigmoid),
    ),
    bug(
        "output_mismatch",
        "1-D convolutions end in Softmax",
        WAVES,
        network=lambda: tasks.listener(4, nn.Softmax()),
    ),
    bug(
        "broadcast_loss",
        "a forecast's own loss has flat targets",
        FORECAST.but(loss=lambda out, y: ((out - y) ** 2).mean()),
        change=on_labels(np.ravel),
    ),
    bug(
        "broadcast_loss",
        "an absolute error of its own has flat prices",
        HOUSES.but(loss=lambda out, y: (out - y).abs().mean()),
        change=on_labels(np.ravel),
    ),
    bug("input_scale", "a table has a raw salary", CHURN, change=on_inputs(with_salary)),
    bug("input_scale", "a U-Net is fed 12-bit pixels", UNET, change=on_inputs(lambda x: x * 4095)),
    bug(
        "unshuffled",
        "a residual net reads folder by folder",
        RESNET.but(change=by_class),
        shuffles=False,
    ),
    bug(
        "unshuffled",
        "reviews come negative first",
        REVIEWS.but(change=by_class),
        batches=tasks.in_order,
    ),
    bug("repeated_batch", "the sampler is seeded at each step", GESTURES, batches=reseeded),
    bug("repeated_batch", "a loader's iterator is made anew", CHURN, batches=first_batch_again),
    bug("validation_leak", "the splits of signals overlap", WAVES, change=overlapping),
    bug(
        "validation_leak",
        "a table is oversampled before its split",
        CHURN_LOOP,
        change=oversampled_before_split,
    ),
    bug(
        "no_signal",
        "a table's inputs are shuffled alone",
        CLUSTERS.but(epochs=6),
        change=inputs_shuffled_alone,
    ),
    bug("no_signal", "gestures' labels are one row off", GESTURES, change=labels_one_row_off),
    bug(
        "one_class",
        "rare chirps have no weight",
        WAVES.but(
            network=lambda: tasks.listener(2), change=rare_chirps, loss=weighted(25.0), rate=3e-3
        ),
        loss=weighted(1.0),
    ),
    bug(
        "one_class",
        "rare frauds have no weight",
        Loop(
            lambda: tasks.Squashed(20, 32, 2),
            lambda: tasks.clusters((0.96,), 2, 0.6),
            weighted(24.0),
        ),
        loss=F.cross_entropy,
    ),
    bug(
        "overfitting",
        "a wide net stays long on few patients",
        HOUSES.but(
            network=lambda: tasks.ResidualCells(10, 1, 96),
            data=tasks.patients,
            optimizer="adam",
            rate=1e-3,
            epochs=4,
        ),
        epochs=40,
    ),
    bug(
        "overfitting",
        "a transformer stays long on few reviews",
        REVIEWS.but(change=few_and_noisy, epochs=5),
        epochs=28,
    ),
    bug(
        "loss_spike",
        "a missing reading is -999",
        FORECAST.but(epochs=2),
        change=missing_as_a_number,
    ),
    bug(
        "loss_spike",
        "the rate is multiplied, not divided, at a milestone",
        CLUSTERS.but(epochs=4, schedule=lambda step: 1 if step < 140 else 1 / 10, rate=0.01),
        schedule=lambda step: 1 if step < 140 else 10,
    ),
    bug("rate_too_high", "a transformer has Adam at 0.1", REVIEWS, optimizer=adam(0.1)),
    bug("rate_too_high", "an LSTM of cells has Adam at 0.5", MOTION, rate=0.5),
    bug("rate_too_low", "an autoencoder has a fine-tuning rate", AUTOENCODER, rate=1e-5),
    bug(
        "rate_too_low",
        "an LSTM has SGD at Adam's rate",
        GESTURES.but(optimizer=sgd(0.5), epochs=10),
        optimizer=sgd(1e-3),
    ),
    bug(
        "rate_collapsed",
        "StepLR is stepped each batch",
        UNET.but(scheduler=step_decay(3), epochs=4),
        schedules_each="batch",
    ),
    bug(
        "rate_collapsed",
        "an epoch's decay is listed by the step",
        CHORDS.but(schedule=lambda step: 0.8 ** (step // 32)),
        schedule=lambda step: 0.8**step,
    ),
    bug("decay_too_high", "Adam has AdamW's decay", WAVES.but(decay=1e-5), decay=0.1),
    bug(
        "decay_too_high",
        "a residual net's 5e-4 is typed 5e-1",
        RESNET_LOOP.but(optimizer=sgd(0.03, momentum=0.9, weight_decay=5e-4)),
        optimizer=sgd(0.03, momentum=0.9, weight_decay=5e-1),
    ),
    bug("always_clipped", "residual cells are clipped at 0.001", HOUSES.but(clip=5.0), clip=1e-3),
    bug(
        "always_clipped",
        "an LSTM is clipped at 0.005",
        GESTURES.but(optimizer=sgd(0.1, momentum=0.9), update=clipped(5.0)),
        update=clipped(5e-3),
    ),
    bug(
        "cleared_too_early",
        "a U-Net's optimizer clears before its step",
        UNET,
        update=optimizer_cleared,
    ),
    bug("cleared_too_early", "cells are zeroed after clipping", WAVES_LOOP, update=network_cleared),
    bug(
        "wrong_mode",
        "a residual net stays in eval after validating",
        RESNET_LOOP,
        before_epoch=lambda network: None,
    ),
    bug(
        "wrong_mode",
        "a table's dropout stays on in validation",
        CHURN_LOOP.but(network=lambda: tasks.Churn(drop=0.5)),
        before_validation=lambda network: None,
    ),
    bug(
        "symmetric_init",
        "1-D convolutions start at a constant",
        WAVES,
        network=lambda: tasks.listener(4, weight_init=0.05, bias_init="zeros"),
    ),
    bug("symmetric_init", "both factors start at zero", FILMS, network=lambda: tasks.Factors(0.0)),
    bug(
        "batch_mixing",
        "an LSTM lacks batch_first",
        GESTURES,
        network=lambda: tasks.Recurrent(3, 5, batch_first=False),
    ),
    bug(
        "batch_mixing",
        "a GRU's steps come from a reshape",
        ROWS,
        network=lambda: tasks.Patches(lambda x: x.reshape(14, -1, 14)),
    ),
    bug(
        "unregistered",
        "a table's embeddings are in a list",
        CHURN_LOOP,
        network=lambda: tasks.Churn(list),
    ),
    bug(
        "unregistered",
        "residual blocks are in a list",
        HOUSES,
        network=lambda: tasks.ResidualCells(6, 1, holder=list),
    ),
    bug(
        "dead_units",
        "tanh follows weights from randn",
        SQUASHED,
        network=lambda: tasks.Squashed(196, 128, 128, 10, spread=1.0),
    ),
    bug(
        "dead_units",
        "sigmoid follows weights from rand",
        Recipe(lambda: tasks.Squashed(196, 64, 10, act=torch.sigmoid), tasks.clothes),
        start=lambda network: network.layers[0].weight.uniform_(),
    ),
    bug(
        "vanishing",
        "a plain RNN must recall its first token",
        Loop(lambda: tasks.Recurrent(8, 4, tn.RNN, 20), lambda: tasks.first_token(4)),
        data=lambda: tasks.first_token(80),
    ),
    bug(
        "vanishing",
        "an LSTM of cells answers after long padding",
        MOTION,
        data=lambda: tasks.padded_gestures(60),
    ),
]


def pretrained():
    """A residual net that has learned the clothes upside down, and is frozen."""
    network, (x, y, *_) = tasks.resnet(), tasks.clothes()
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for inputs, labels in tasks.shuffled(torch.tensor(x).flip(2), torch.tensor(y), 32):
        tasks.update(network, optimizer, F.cross_entropy(network(inputs), labels))
    return network.requires_grad_(False)


def with_new_head():
    network = pretrained()
    network[-1] = tn.Linear(108, 10)
    return network


def with_adapter():
    network = pretrained()
    network[-1] = tasks.LowRank(network[-1])
    return network


def train_head_only(network):
    network.eval()
    network[-1].train()


def dice_and_entropy(logits, mask):
    chance = logits.sigmoid()
    return BINARY(logits, mask) + 1 - (2 * (chance * mask).sum() + 1) / ((chance + mask).sum() + 1)


def padded_text(x, y, valid, labels):
    def cut(x, y):
        real = np.arange(12) < np.random.default_rng(0).integers(4, 13, (len(x), 1))
        return x * real, np.where(real, y, -100)

    return *cut(x, y), *cut(valid, labels)


def accumulated(seed):
    """Logs every micro-batch, and updates on every fourth."""
    lk.set_seed(seed)
    network, (x, y, *valid) = tasks.Recurrent(3, 5, tn.GRU), tasks.gestures()
    optimizer = torch.optim.AdamW(network.parameters(), 0.02)
    with lk.watch(network, optimizer) as run:
        for _ in range(3):
            batches = tasks.shuffled(torch.tensor(x), torch.tensor(y), 16)
            for count, (inputs, labels) in enumerate(batches, 1):
                loss = F.cross_entropy(network(inputs), labels)
                (loss / 4).backward()
                if count % 4 == 0:
                    optimizer.step()
                    optimizer.zero_grad()
                run.log(loss=loss)
    return Outcome(run.gradients.verdict, run.history, network, *valid)


def adversarial(seed):
    """Learns to draw from a tilted cloud. `gap` is how far the two clouds' centres lie apart."""
    lk.set_seed(seed)
    maker = tasks.Squashed(4, 32, 32, 2, act=F.leaky_relu)
    judge = tasks.Squashed(2, 32, 32, 1, act=F.leaky_relu)
    optimizers = [adam(1e-3, betas=(0.5, 0.999))(each) for each in (maker, judge)]
    network, true = tn.ModuleDict({"maker": maker, "judge": judge}), torch.ones(64, 1)
    with lk.watch(network, optimizers) as run:
        for _ in range(600):
            real = torch.randn(64, 2) @ torch.tensor([[0.6, 0.3], [0, 0.4]]) + 1.5
            fake = maker(torch.randn(64, 4))
            d_loss = BINARY(judge(real), true) + BINARY(judge(fake.detach()), 1 - true)
            optimizers[1].zero_grad()
            d_loss.backward()
            optimizers[1].step()
            g_loss = BINARY(judge(fake), true)
            optimizers[0].zero_grad()
            g_loss.backward()
            optimizers[0].step()
            run.log(d_loss=d_loss, g_loss=g_loss, gap=(fake - real).mean(0).norm().item())
    return Outcome(run.gradients.verdict, run.history, network, None, None)


def contrastive(seed):
    """Two noisy views of a picture must find each other in the batch."""
    lk.set_seed(seed)
    network, x = tasks.Squashed(196, 96, 24, act=F.gelu), torch.tensor(tasks.clothes()[0])
    optimizer = torch.optim.Adam(network.parameters(), 2e-3)
    with lk.watch(network, optimizer) as run:
        for _ in range(160):
            rows = x[torch.randperm(len(x))[:64]]
            one, other = (F.normalize(network(rows + 0.3 * torch.randn_like(rows))) for _ in "12")
            loss = F.cross_entropy(one @ other.T / 0.2, torch.arange(64))
            tasks.update(network, optimizer, loss)
            run.log(loss=loss)
    return Outcome(run.gradients.verdict, run.history, network, None, None)


RUNS = {
    "1-D convolutions of cells": WAVES.run,
    "multi-label tones with a decaying rate": CHORDS.but(
        schedule=lambda step: 0.8 ** (step // 32)
    ).run,
    "residual cells with label smoothing": CLUSTERS.but(
        loss=nn.CrossEntropyLoss(label_smoothing=0.1)
    ).run,
    "an autoencoder that ends in sigmoid": AUTOENCODER.run,
    "a GRU of cells with its steps first": ROWS.run,
    "an LSTM of cells, clipped at 1": MOTION.but(clip=1.0).run,
    "embeddings for a table, with AdamW's decay": CHURN.but(decay=0.1).run,
    "a residual net with accumulation": RESNET.but(batch=16, accumulate=4, decay=5e-4).run,
    "a causal transformer with warm-up": WRITER.but(schedule=warm_cosine(30, 96), rate=0.01).run,
    "padded text with ignored labels": WRITER.but(change=padded_text).run,
    "a frozen backbone": RESNET.but(network=with_new_head, rate=0.01).run,
    "prices in thousands": HOUSES.but(
        change=on_labels(lambda y: 320 + 90 * y), optimizer="adam", epochs=6
    ).run,
    "log-probabilities into NLL": WAVES.but(
        network=lambda: tasks.listener(4, nn.LogSoftmax()), loss=nn.NLLLoss()
    ).run,
    "a full batch of wines": CLUSTERS.but(
        network=lambda: tasks.ResidualCells(13, 3, 16),
        data=tasks.wines,
        batch=128,
        epochs=80,
        validates=False,
    ).run,
    "a loss that has long converged": HOUSES.but(epochs=12, schedule=warm_cosine(1, 500)).run,
    "a U-Net with Dice": UNET.but(loss=dice_and_entropy).run,
    "a U-Net's probabilities into BCE": UNET.but(
        network=lambda: tasks.UNet(torch.sigmoid), loss=F.binary_cross_entropy
    ).run,
    "a forecast in the order of time": FORECAST.but(
        batches=tasks.in_order, loss=F.smooth_l1_loss
    ).run,
    "a transformer with masked padding": REVIEWS.but(update=clipped(1.0), optimizer=adam(2e-3)).run,
    "sparse embeddings for stars": FILMS.but(
        network=lambda: tasks.Factors(sparse=True),
        optimizer=lambda network: torch.optim.SparseAdam(list(network.parameters()), 0.03),
    ).run,
    "a residual net in one cycle": RESNET_LOOP.but(
        scheduler=lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=121),
        schedules_each="batch",
    ).run,
    "LoRA on a frozen net": RESNET_LOOP.but(
        network=with_adapter, optimizer=adam(3e-3), before_epoch=train_head_only
    ).run,
    "a frozen backbone kept in eval": RESNET_LOOP.but(
        network=with_new_head, optimizer=adam(5e-3), before_epoch=train_head_only
    ).run,
    "a full batch of houses": Loop(
        lambda: tasks.Squashed(6, 32, 1),
        tasks.houses,
        F.mse_loss,
        adam(0.02),
        epochs=150,
        batch=1280,
        batches=tasks.in_order,
    ).run,
    "a variational autoencoder": Loop(
        tasks.Variational, tasks.clothes_twice, tasks.evidence_bound
    ).run,
    "a rare class with its weight": Loop(
        lambda: tasks.Squashed(20, 32, 2), lambda: tasks.clusters((0.9,), 2), weighted(9.0)
    ).run,
    "cells in a loop with StepLR": WAVES_LOOP.but(scheduler=step_decay(4), epochs=6).run,
    "accumulation logged by the micro-batch": accumulated,
    "a GAN": adversarial,
    "a contrastive loss": contrastive,
}
HEALTHY = {name: lambda seed, run=run: run(seed).verdict for name, run in RUNS.items()}
