"""A causal language model with a jitted step and AdamWeightDecay, which then writes greedily."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from tests.parity.whole_programs import weights_of, with_known_weights

WORDS, LENGTH, WIDTH, HEADS = 12, 6, 8, 2


class Attention(nn.Cell):
    def __init__(self):
        super().__init__()
        self.project = nn.Dense(WIDTH, 3 * WIDTH, has_bias=False)
        self.merge = nn.Dense(WIDTH, WIDTH)
        self.future = ms.Tensor(np.triu(np.ones((LENGTH, LENGTH), bool), 1))

    def construct(self, x):
        parts = self.project(x).reshape(-1, LENGTH, 3, HEADS, WIDTH // HEADS)
        query, key, value = ops.unstack(parts.transpose(2, 0, 3, 1, 4))
        scores = ops.matmul(query, key.swapaxes(-1, -2)) / (WIDTH // HEADS) ** 0.5
        shares = ops.softmax(scores.masked_fill(self.future, -1e9), -1)
        return self.merge(ops.matmul(shares, value).transpose(0, 2, 1, 3).reshape(x.shape))


class LanguageModel(nn.Cell):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH)
        self.places = ms.Parameter(ops.zeros((LENGTH, WIDTH), ms.float32), name="places")
        self.norms = nn.CellList([nn.LayerNorm((WIDTH,)) for _ in range(2)])
        self.attention = Attention()
        self.feed = nn.SequentialCell(nn.Dense(WIDTH, 16), nn.GELU(), nn.Dense(16, WIDTH))

    def construct(self, words):
        x = self.words(words) + self.places
        x = x + self.attention(self.norms[0](x))
        x = x + self.feed(self.norms[1](x))
        return ops.matmul(x, self.words.embedding_table.T)


class WarmUpThenDecay(nn.learning_rate_schedule.LearningRateSchedule):
    def __init__(self):
        super().__init__()
        self.rising = nn.WarmUpLR(0.02, 3)
        self.falling = nn.PolynomialDecayLR(0.03, 0.001, 8, 1.0)

    def construct(self, step):
        return ops.minimum(self.rising(step), self.falling(step))


def main(folder):
    ms.set_context(mode=ms.PYNATIVE_MODE)
    starts = np.random.RandomState(0).randint(0, WORDS, (8, 4, 1))
    texts = ((starts + np.arange(LENGTH + 1)) % WORDS).astype(np.int32)
    net, loss_fn = with_known_weights(LanguageModel()), nn.CrossEntropyLoss(ignore_index=0)
    optimizer = nn.AdamWeightDecay(net.trainable_params(), WarmUpThenDecay(), weight_decay=0.1)

    def forward(text):
        return loss_fn(net(text[:, :-1]).reshape(-1, WORDS), text[:, 1:].reshape(-1))

    differentiate = ms.value_and_grad(forward, None, optimizer.parameters)

    @ms.jit
    def step(text):
        loss, gradients = differentiate(text)
        optimizer(gradients)
        return loss

    net.set_train()
    losses = [step(ms.Tensor(text)).asnumpy() for text in texts]

    net.set_train(False)
    written = ms.Tensor(np.pad(np.int32([[3], [7]]), [(0, 0), (0, LENGTH - 1)]))
    for place in range(1, LENGTH):
        written[:, place] = net(written)[:, place - 1].argmax(-1).astype(ms.int32)
    return {"losses": losses, "written": written.asnumpy(), **weights_of(net)}
