"""Runs with nothing wrong, among them all that people do on purpose and that may look wrong."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from sklearn import datasets

import labkit as lk
from labkit import nn
from labkit.analysis import GradientRecorder
from tests.diagnostics.corpus import recipes
from tests.diagnostics.corpus.faults import first_rows, inputs_times, rare, sorted_by_class
from tests.diagnostics.corpus.recipes import (
    ATTENTION,
    CONVOLUTIONS,
    CURVE,
    CURVE_OF_CELLS,
    DIGITS,
    NORMED,
    PIXELS,
    TUMOURS,
    WORDS,
    Attention,
    Perceptron,
    Reader,
    cells,
    convolutional,
    digits,
    fashion,
    friedman,
    sentences,
)

layers = torch.nn


def tensors(data):
    return [torch.tensor(each) for each in data()]


def watched(network, steps, loss_of, rate=3e-3, optimizer=None, after=lambda run, step: None):
    """`loss_of` is given the step, from 0."""
    trainable = [each for each in network.parameters() if each.requires_grad]
    optimizer = optimizer or torch.optim.Adam(trainable, rate)
    with lk.watch(network, optimizer) as run:
        for step in range(steps):
            optimizer.zero_grad()
            (loss := loss_of(step)).backward()
            optimizer.step()
            run.log(loss=loss)
            after(run, step)
    return run.gradients.verdict


def drawn(*columns, size=32):
    rows = torch.randint(len(columns[0]), (size,))
    return [each[rows] for each in columns]


def supervised(network, data, steps=150, loss=F.cross_entropy, **options):
    x, y, *_ = tensors(data)

    def loss_of(_):
        inputs, labels = drawn(x, y)
        return loss(network(inputs), labels)

    return watched(network, steps, loss_of, **options)


class Frozen(layers.Module):
    """A backbone that stays in evaluation mode, with its dropout and its BatchNorm."""

    def __init__(self, backbone, width, classes):
        super().__init__()
        self.backbone, self.head = backbone.requires_grad_(False), layers.Linear(width, classes)

    def forward(self, x):
        return self.head(self.backbone.eval()(x))


class Lora(layers.Module):
    def __init__(self, base):
        super().__init__()
        self.base = base.requires_grad_(False)
        self.down = layers.Linear(base.in_features, 4, bias=False)
        self.up = layers.Linear(4, base.out_features, bias=False)
        layers.init.zeros_(self.up.weight)

    def forward(self, x):
        return self.base(x) + self.up(self.down(x))


def with_lora():
    network = Perceptron(64, 48, 32, 10)
    network.hidden, network.head = layers.ModuleList(map(Lora, network.hidden)), Lora(network.head)
    return network


class Rescaling(Perceptron):
    def forward(self, x):
        return super().forward(x / 255)


def in_dollars(x, y, vx, vy):
    return x, 2e5 + 6e4 * y, vx, 2e5 + 6e4 * vy


def converged():
    network = Perceptron(64, 48, 10)
    supervised(network, digits, 1200, rate=0.01)
    return supervised(network, digits, 200, rate=1e-6)


def converged_on_noise():
    """It is at its best, and that is little better than guessing."""
    x = torch.randn(2000, 5)
    data, network = (
        lambda: (x.numpy(), (x[:, :1] + 3 * torch.randn(2000, 1)).numpy()),
        layers.Linear(5, 1),
    )
    arrays = data()
    supervised(network, lambda: arrays, 400, F.mse_loss, rate=0.02)
    return supervised(network, lambda: arrays, 200, F.mse_loss, rate=1e-5)


def whole_data():
    (x, y, *_), network = tensors(digits), Perceptron(64, 32, 10)
    return watched(network, 100, lambda _: F.cross_entropy(network(x[:500]), y[:500]), 0.01)


def exclusive_or():
    x, network = (
        torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]),
        Perceptron(2, 16, 1, act=torch.tanh),
    )

    def validate(run, step):
        with torch.no_grad():
            run.log(val_loss=loss_of(step))

    def loss_of(_):
        return F.binary_cross_entropy_with_logits(network(x), x.sum(1, keepdim=True) % 2)

    return watched(network, 300, loss_of, 0.03, after=validate)


def coarse_rows():
    """Validation rows equal training rows by chance."""
    x = np.random.randint(3, size=(1500, 6)).astype(np.float32)
    y = (x[:, :3].sum(1) > 3).astype(np.int64)
    return PIXELS.but(
        network=lambda: cells(6, 16, 2), data=lambda: recipes.split(x, y, 300), epochs=5
    )


def adversarial():
    generator, critic = Perceptron(4, 32, 2), Perceptron(2, 32, 1, drop=0.1)
    first, second = (torch.optim.Adam(each.parameters(), 1e-3) for each in (critic, generator))
    real_label = torch.ones(64, 1)
    with lk.watch(layers.ModuleList([generator, critic]), [first, second]) as run:
        for _ in range(300):
            real, fake = torch.randn(64, 2) / 3 + 1, generator(torch.randn(64, 4))
            critic.train()
            loss = F.binary_cross_entropy_with_logits(critic(real), real_label)
            loss += F.binary_cross_entropy_with_logits(critic(fake.detach()), 0 * real_label)
            first.zero_grad(), loss.backward(), first.step()
            fooling = F.binary_cross_entropy_with_logits(critic.eval()(fake), real_label)
            second.zero_grad(), fooling.backward(), second.step()
            run.log(d_loss=loss, g_loss=fooling)
    return run.gradients.verdict


def contrastive():
    (x, *_), network = tensors(fashion), Perceptron(196, 64, 16)

    def loss_of(_):
        (images,) = drawn(x)
        one, other = (F.normalize(network(images + 0.1 * torch.randn_like(images))) for _ in "ab")
        return F.cross_entropy(one @ other.T / 0.2, torch.arange(32))

    return watched(network, 150, loss_of)


def ranking():
    def loss(scores, y):
        return (F.softplus(scores.T - scores) * (y > y.T)).mean()

    return supervised(Perceptron(8, 32, 1), friedman, loss=loss)


def triplets():
    """Each batch holds eight rows of each of four classes."""
    (x, y, *_), network = tensors(digits), Perceptron(64, 32, 8)

    def loss_of(_):
        rows = torch.cat(
            [drawn((y == e).nonzero()[:, 0], size=8)[0] for e in torch.randperm(10)[:4]]
        )
        points = network(x[rows])
        return F.triplet_margin_loss(
            points, points.view(4, 8, -1).roll(1, 1).flatten(0, 1), points.roll(8, 0)
        )

    return watched(network, 150, loss_of)


def variational():
    (x, *_) = tensors(fashion)
    network = layers.ModuleDict(
        {"enc": Perceptron(196, 64, 16), "dec": Perceptron(8, 64, 196, last=torch.sigmoid)}
    )

    def loss_of(_):
        images = drawn(x)[0].flatten(1)
        mean, log_variance = network.enc(images).chunk(2, 1)
        again = network.dec(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum() / 2
        return (F.binary_cross_entropy(again, images, reduction="sum") + divergence) / 32

    return watched(network, 250, loss_of)


class Predictor(layers.Module):
    """A language model that takes time first."""

    def __init__(self):
        super().__init__()
        self.embed, self.rnn = layers.Embedding(181, 16, 0), layers.LSTM(16, 32)
        self.head = layers.Linear(32, 181)

    def forward(self, tokens):
        return self.head(self.rnn(self.embed(tokens))[0]).flatten(0, 1)


def next_word():
    (x, _, valid, _), network = tensors(sentences), Predictor()

    def loss_on(rows):
        return F.cross_entropy(network(rows.T[:-1]), rows.T[1:].flatten(), ignore_index=0)

    def validate(run, step):
        if step % 50 == 49:
            with torch.no_grad():
                run.log(val_loss=sum(map(loss_on, valid.split(32))) / 16)

    return watched(network, 300, lambda _: loss_on(*drawn(x)), 0.01, after=validate)


def sparse_embedding():
    network = layers.Sequential(layers.EmbeddingBag(20_000, 4, sparse=True))
    return supervised(
        network, sentences, optimizer=torch.optim.SparseAdam(network.parameters(), 0.05)
    )


class Graph(layers.Module):
    def __init__(self, neighbours):
        super().__init__()
        self.neighbours, self.inner = neighbours, Perceptron(64, 32, 10)

    def forward(self, x):
        return self.inner(x[self.neighbours].mean(1))


def graph():
    x, y = (each[:400] for each in tensors(digits)[:2])
    network = Graph(torch.cdist(x, x).topk(4, largest=False).indices)
    return watched(network, 80, lambda _: F.cross_entropy(network(x), y), 0.01)


def measuring_its_training_rows_too():
    (x, y, vx, vy), network = tensors(digits), Perceptron(64, 48, 10, drop=0.2)

    def validate(run, step):
        if step % 50 == 49:
            with torch.no_grad():
                network.eval()
                figures = (
                    F.cross_entropy(network(x[:300]), y[:300]),
                    F.cross_entropy(network(vx), vy),
                )
                run.log(train_loss=figures[0], val_loss=figures[1])
                network.train()

    return supervised(network, digits, 300, after=validate)


def self_taught():
    """Its own outputs without gradients are its targets for a part of the loss."""
    (x, y, *_), network = tensors(digits), Perceptron(64, 48, 10, drop=0.1)

    def loss_of(_):
        (inputs, labels), (unlabelled,) = drawn(x, y), drawn(x)
        with torch.no_grad():
            guesses = network(unlabelled).softmax(1)
        return F.cross_entropy(network(inputs), labels) + 0.1 * F.mse_loss(
            network(unlabelled).softmax(1), guesses
        )

    return watched(network, 200, loss_of)


def focal(logits, labels):
    scores = logits.log_softmax(1)
    return F.nll_loss((1 - scores.exp()) ** 2 * scores, labels)


def spirals():
    x, y = datasets.make_moons(600, noise=0.1, random_state=0)
    return recipes.split(np.float32(x), y, 100)


def accumulated_with_a_log_for_each_batch():
    (x, y, *_), network = tensors(digits), Perceptron(64, 48, 10)
    optimizer, scaler = torch.optim.AdamW(network.parameters(), 0.01), torch.amp.GradScaler("cpu")
    with lk.watch(network, optimizer) as run:
        for step in range(1, 401):
            inputs, labels = drawn(x, y, size=8)
            with torch.autocast("cpu", torch.bfloat16):
                run.log(loss=(loss := F.cross_entropy(network(inputs), labels)))
            scaler.scale(loss / 4).backward()
            if step % 4 == 0:
                scaler.unscale_(optimizer)
                layers.utils.clip_grad_norm_(network.parameters(), 0.5)
                scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
    return run.gradients.verdict


def trained_on(network, loss, data, epochs, optimizer):
    lk.Model(network, loss, optimizer).train(epochs, data, recorder := GradientRecorder())
    return recorder.verdict


def line_from_zero():
    x, network = np.random.randn(256, 3), nn.Dense(3, 4, "zeros", "zeros")
    data = x, x @ np.random.randn(3, 4)
    return trained_on(network, nn.MSELoss(), data, 30, nn.SGD(network.trainable_params(), 0.2))


def on_a_plateau_schedule():
    x, network = torch.randn(640, 4), layers.Linear(4, 1)
    y, optimizer = x[:, :1] + 0.5 * torch.randn(640, 1), torch.optim.SGD(network.parameters(), 0.05)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=2)

    def loss_of(step):
        if step % 20 == 19:
            scheduler.step(F.mse_loss(network(x).detach(), y))
        inputs, targets = drawn(x, y)
        return F.mse_loss(network(inputs), targets)

    return watched(network, 900, loss_of, optimizer=optimizer)


def nodes_held_out_by_a_mask():
    x, y = (each[:400] for each in tensors(digits)[:2])
    network = Graph(torch.cdist(x, x).topk(4, largest=False).indices)

    def validate(run, step):
        with torch.no_grad():
            run.log(val_loss=F.cross_entropy(network(x)[300:], y[300:]))

    return watched(
        network, 40, lambda _: F.cross_entropy(network(x)[:300], y[:300]), after=validate
    )


def a_curve_beside_a_finer_grid():
    grid, network = torch.linspace(-3, 3, 641)[:, None], Perceptron(1, 32, 1, act=torch.tanh)
    x = grid[::16].clone()
    return watched(network, 200, lambda _: F.mse_loss(network(x), x.sin()), 0.02)


def bags_with_offsets():
    (x, y, *_), network = tensors(sentences), layers.EmbeddingBag(181, 4)

    def loss_of(_):
        tokens, labels = drawn(x, y)
        return F.cross_entropy(network(tokens.flatten(), torch.arange(32) * 16), labels)

    return watched(network, 100, loss_of, 0.05)


def as_prices(x, y, vx, vy):
    return (
        x,
        np.exp(1.5 * y + np.random.randn(*y.shape).astype(np.float32) / 2),
        vx,
        np.exp(1.5 * vy),
    )


RECIPES = recipes.HEALTHY_BASES | {
    "a frozen backbone": NORMED.but(
        network=lambda: Frozen(convolutional()[:-1], 256, 10), rate=0.02
    ),
    "a frozen transformer": ATTENTION.but(network=lambda: Frozen(Attention(), 4, 4), rate=0.03),
    "LoRA": DIGITS.but(network=with_lora, optimizer="adam", rate=0.01),
    "full batches": PIXELS.but(batch=512, epochs=60, change=first_rows(512), validates=False),
    "full batches that are sorted": DIGITS.but(
        batch=2000, epochs=60, change=sorted_by_class, shuffles=False
    ),
    "a long warm-up": PIXELS.but(schedule=lambda step: step / 190),
    "warm-up and cosine": ATTENTION.but(
        schedule=lambda step: min(step / 20, math.cos(step / 92) ** 2)
    ),
    "warm restarts": DIGITS.but(schedule=lambda step: math.cos(step % 44 / 28) ** 2),
    "steps of a tenth": CONVOLUTIONS.but(schedule=lambda step: 0.1 ** (step // 80), epochs=5),
    "accumulation": DIGITS.but(accumulate=4),
    "accumulation in a Model": PIXELS.but(accumulate=2, batch=16),
    "targets in dollars": CURVE.but(change=in_dollars, optimizer="adam", rate=0.05, epochs=8),
    "dollars, clipped": CURVE_OF_CELLS.but(
        change=in_dollars, clip=1.0, loss=nn.L1Loss(), network=lambda: cells(8, 32, 1)
    ),
    "prices with a long tail": CURVE_OF_CELLS.but(change=as_prices, epochs=6),
    "a network that scales its inputs": DIGITS.but(
        network=lambda: Rescaling(64, 48, 10), change=inputs_times(255)
    ),
    "a norm first": CURVE.but(
        network=lambda: layers.Sequential(layers.BatchNorm1d(8), Perceptron(8, 32, 1)),
        change=inputs_times(1e3),
    ),
    "usual clipping and decay": WORDS.but(optimizer="adamw", decay=0.1, clip=0.25),
    "decay in Adam": NORMED.but(decay=1e-3),
    "log-probabilities into NLL": DIGITS.but(
        network=lambda: Perceptron(64, 48, 10, last=lambda x: x.log_softmax(1)), loss=F.nll_loss
    ),
    "probabilities into BCE": TUMOURS.but(
        network=lambda: Perceptron(30, 16, 1, last=torch.sigmoid), loss=F.binary_cross_entropy
    ),
    "a focal loss": DIGITS.but(loss=focal),
    "smoothed labels": PIXELS.but(loss=nn.CrossEntropyLoss(label_smoothing=0.2)),
    "a summed loss": CURVE.but(loss=lambda a, b: ((a - b) ** 2).sum(), rate=3e-4),
    "a rare class": DIGITS.but(
        network=lambda: Perceptron(64, 32, 2), change=rare(lambda y: y == 0, 0.3), epochs=8
    ),
    "single rows": DIGITS.but(batch=1, rate=0.005, epochs=1),
    "a last batch of one row": PIXELS.but(change=first_rows(2017), epochs=8, rate=0.005),
    "a bold rate": PIXELS.but(rate=0.02),
    "a timid rate": PIXELS.but(rate=1e-4),
    "a last state": WORDS.but(
        network=lambda: Reader(14, 10, layers.LSTM, pool=lambda x: x[-1]),
        data=fashion,
        change=lambda x, y, vx, vy: (x[:, 0].repeat(2, 1), y, vx[:, 0].repeat(2, 1), vy),
    ),
    "two moons": DIGITS.but(network=lambda: Perceptron(2, 16, 16, 2), data=spirals, epochs=30),
}
LOOPS = [
    *(converged, converged_on_noise, whole_data, exclusive_or, adversarial, contrastive, ranking),
    *(triplets, variational, next_word, sparse_embedding, graph, self_taught, line_from_zero),
    *(
        on_a_plateau_schedule,
        nodes_held_out_by_a_mask,
        a_curve_beside_a_finer_grid,
        bags_with_offsets,
    ),
    *(measuring_its_training_rows_too, accumulated_with_a_log_for_each_batch),
]


def seeded(function):
    return lambda seed: (lk.set_seed(seed), function())[1]


# Each is given a seed, and returns the verdict.
HEALTHY = {name: lambda seed, each=each: each.run(seed).verdict for name, each in RECIPES.items()}
HEALTHY |= {each.__name__.replace("_", " "): seeded(each) for each in LOOPS}
HEALTHY["coarse rows"] = lambda seed: seeded(coarse_rows)(seed).run(seed).verdict
