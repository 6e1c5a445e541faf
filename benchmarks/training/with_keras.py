"""Keras on torch."""

import keras
from keras import layers

from benchmarks.training.tasks import MEAN, STD, WORDS, Task, resnet_blocks


def conv_bn(x, _, outputs, kernel, stride):
    x = layers.Conv2D(outputs, kernel, stride, "same", use_bias=False)(x)
    return layers.BatchNormalization()(x)


def lenet(x, task: Task):
    x = layers.Rescaling(1 / (255 * STD), -MEAN / STD)(layers.Resizing(32, 32)(x))
    for channels in (6, 16):
        x = layers.MaxPool2D()(layers.Conv2D(channels, 5, use_bias=False, activation="relu")(x))
    return layers.Dense(84, "relu")(layers.Dense(120, "relu")(layers.Flatten()(x)))


def mlp(x, task: Task):
    return layers.Dense(128, "relu")(layers.Dense(256, "relu")(x))


def resnet(x, task: Task):
    x = layers.ReLU()(conv_bn(x, 3, 64, 3, 1))
    for (first, second), stride in resnet_blocks(task.depth):
        y = conv_bn(layers.ReLU()(conv_bn(x, *first)), *second)
        x = layers.ReLU()(y + (x if stride == 1 else conv_bn(x, *first[:2], 1, stride)))
    return layers.GlobalAveragePooling2D()(x)


def lstm(x, task: Task):
    x = layers.Embedding(WORDS, task.width)(x)
    for left in reversed(range(task.depth)):
        x = layers.Bidirectional(layers.LSTM(task.width, return_sequences=left > 0))(x)
    return x


def bert(ids, task: Task):
    width, places = task.width, keras.ops.cumsum(keras.ops.ones_like(ids), 1) - 1
    x = layers.Embedding(WORDS, width)(ids) + layers.Embedding(512, width)(places)
    x = layers.Dropout(0.1)(layers.LayerNormalization()(x + layers.Embedding(2, width)(ids * 0)))
    mask = keras.ops.not_equal(ids, 0)[:, None, :]
    for _ in range(task.depth):
        y = layers.MultiHeadAttention(width // 64, 64, dropout=0.1)(x, x, attention_mask=mask)
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(y))
        y = layers.Dense(width)(layers.Dense(4 * width, "gelu")(x))
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(y))
    return layers.Dropout(0.1)(layers.Dense(width, "tanh")(x[:, 0]))


def train(task: Task, images, labels, epochs: int, after_step) -> None:
    if task.kind == "resnet":
        images = images.transpose(0, 2, 3, 1).copy()
    x = keras.Input(images.shape[1:], dtype="int32" if images.dtype.kind == "i" else "float32")
    body = {each.__name__: each for each in (lenet, mlp, resnet, lstm, bert)}[task.kind]
    model = keras.Model(x, layers.Dense(10)(body(x, task)))
    optimizer = keras.optimizers.Adam(1e-4) if task.uses_adam else keras.optimizers.SGD(0.01, 0.9)
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))

    class Report(keras.callbacks.Callback):
        async_safe = False  # Or else training would run on while this waits for its turn.

        def on_train_batch_end(self, batch, logs=None) -> None:
            after_step(logs["loss"])

    model.fit(images, labels, task.batch, epochs, verbose=0, callbacks=[Report()])
