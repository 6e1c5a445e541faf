"""A two-way LSTM on padded sentences, in graph mode, with its own step that clips gradients."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from tests.parity.whole_programs import weights_of, with_known_weights


class Classifier(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 6)
        self.lstm = nn.LSTM(6, 5, num_layers=2, batch_first=True, bidirectional=True)
        self.head = nn.Dense(10, 1)

    def construct(self, words):
        _, (hidden, _) = self.lstm(self.embedding(words))
        return self.head(ops.concat((hidden[-2], hidden[-1]), axis=1)).squeeze(1)


class ClippedStep(nn.TrainOneStepCell):
    def __init__(self, network, optimizer):
        super().__init__(network, optimizer)
        self.gradients_of = ops.GradOperation(get_by_list=True)

    def construct(self, words, labels):
        loss = self.network(words, labels)
        gradients = self.gradients_of(self.network, self.weights)(words, labels)
        return ops.depend(loss, self.optimizer(ops.clip_by_global_norm(gradients, 0.1)))


def sentences():
    random = np.random.RandomState(0)
    for _ in range(18):
        words = random.randint(1, 20, random.randint(3, 10)).astype(np.int32)
        yield words, np.float32(words[0] > 9)


def main(folder):
    ms.set_context(mode=ms.GRAPH_MODE)
    data = ms.dataset.GeneratorDataset(sentences, ["words", "label"], shuffle=False)
    data = data.map(lambda words: words[:7], "words")
    data = data.map(ms.dataset.transforms.PadEnd([7], 0), "words").batch(6)

    net = with_known_weights(Classifier())
    optimizer = nn.SGD(net.trainable_params(), 0.5, momentum=0.8)
    step = ClippedStep(nn.WithLossCell(net, nn.BCEWithLogitsLoss()), optimizer).set_train()
    batches = list(data.create_tuple_iterator(num_epochs=1))
    losses = [step(*batch).asnumpy() for batch in batches * 2]
    logits = net.set_train(False)(batches[0][0]).asnumpy()
    return {"losses": losses, "logits": logits, **weights_of(net)}
