import functools

import numpy as np

from tests.parity.table import Table, arrays, normal

CASES = Table()


def layer_case(shape, training, name, arguments, options, ms, random):
    """The output, the gradients of input and weights, and the parameters afterwards."""
    layer = getattr(ms.nn, name)(*arguments, **options).set_train(training)
    for parameter in layer.get_parameters():
        values = random.uniform(0.2, 1, parameter.shape).astype(np.float32)
        parameter.set_data(ms.Tensor(values))
    is_embedding = name == "Embedding"
    x = ms.Tensor(random.randint(0, 5, shape) if is_embedding else normal(random, *shape))
    output = layer(x)
    state = arrays(layer.get_parameters())
    sens = ms.Tensor(normal(random, *output.shape))
    gradients = []
    if not is_embedding:
        gradients += [ms.ops.GradOperation(sens_param=True)(layer)(x, sens)]
    if weights := ms.ParameterTuple(layer.trainable_params()):
        gradients += ms.ops.GradOperation(False, True, True)(layer, weights)(x, sens)
    return arrays([output, *gradients]) + state


def layer(shape, name, *arguments, training=False, **options):
    kind = f"layer {'training ' * training}{shape}"
    CASES.add(kind, name, functools.partial(layer_case, shape, training), *arguments, **options)


IMAGES = (2, 4, 7, 6)
layer((3, 4), "Dense", 4, 5)
layer((2, 3, 4), "Dense", 4, 5, has_bias=False, activation="gelu")
layer(IMAGES, "Conv2d", 4, 2, 3)
layer(IMAGES, "Conv2d", 4, 2, (2, 4), stride=2, has_bias=True)
layer(IMAGES, "Conv2d", 4, 2, 3, stride=(3, 2))
layer(IMAGES, "Conv2d", 4, 2, 2, dilation=3)
layer(IMAGES, "Conv2d", 4, 6, 3, pad_mode="valid", group=2)
layer(IMAGES, "Conv2d", 4, 2, 3, pad_mode="pad", padding=(0, 1, 2, 3))
layer((2, 1, 6, 6), "Conv2d", 1, 3, 5, pad_mode="pad", padding=2)
layer((2, 4, 9), "Conv1d", 4, 2, 4, stride=2, has_bias=True)
layer((2, 4, 9), "Conv1d", 4, 2, 3, pad_mode="pad", padding=1, dilation=2)
for pool in ("MaxPool2d", "AvgPool2d"):
    layer(IMAGES, pool, 2)
    layer(IMAGES, pool, 2, 2)
    layer(IMAGES, pool, 3, 2, "same")
    layer(IMAGES, pool, (3, 5), 1, "same")
    layer(IMAGES, pool, 3, 2, "pad", 1, ceil_mode=True)
layer(IMAGES, "AvgPool2d", 3, 2, "pad", 1, count_include_pad=False)
layer(IMAGES, "AvgPool2d", 3, 2, "pad", 1, divisor_override=4)
layer(IMAGES, "AdaptiveAvgPool2d", (3, None))
for mode in (False, True):
    layer(IMAGES, "BatchNorm2d", 4, training=mode)
    layer(IMAGES, "BatchNorm2d", 4, 1e-2, 0.7, use_batch_statistics=not mode, training=mode)
    layer((5, 4), "BatchNorm1d", 4, affine=False, training=mode)
    layer((5, 4, 3), "BatchNorm1d", 4, training=mode)
layer((2, 3, 4), "LayerNorm", (4,))
layer((2, 3, 4), "LayerNorm", (3, 4), 1, 1, epsilon=1e-2)
layer((2, 3), "Embedding", 5, 4, padding_idx=1)
for plain in ("ReLU", "ReLU6", "LeakyReLU", "ELU", "GELU", "Sigmoid", "Tanh", "Softmax", "Flatten"):
    layer((2, 3, 4), plain)
layer((2, 3, 4), "GELU", False)
layer((2, 3, 4), "LogSoftmax", 1)
layer((2, 3, 4), "Dropout", p=0.5)
