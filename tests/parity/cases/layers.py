import functools

import numpy as np

from tests.parity.table import Table, arrays, normal

CASES = Table()
BOTH = ("classic", "current")


def randomise(layer, ms, random, low=0.2, high=1):
    """Give the layer known weights, and return their names, as bytes."""
    for parameter in layer.get_parameters():
        values = random.uniform(low, high, parameter.shape).astype(np.float32)
        parameter.set_data(ms.Tensor(values))
    names = " ".join(parameter.name for parameter in layer.get_parameters())
    return np.frombuffer(names.encode(), np.uint8)


def layer_case(shape, training, name, arguments, options, ms, random):
    """The output, the gradients of input and weights, and the parameters afterwards, with names."""
    layer = getattr(ms.nn, name)(*arguments, **options).set_train(training)
    names = randomise(layer, ms, random)
    takes_ids = name in ("Embedding", "EmbeddingLookup", "OneHot")
    scale = 3 if name in ("HSwish", "HSigmoid") else 1  # To reach their corners.
    x = ms.Tensor(random.randint(0, 5, shape) if takes_ids else scale * normal(random, *shape))
    output = layer(x)
    if isinstance(output, tuple):
        return arrays(output)
    state = arrays(layer.get_parameters())
    sens = ms.Tensor(normal(random, *output.shape))
    gradients = []
    if not takes_ids:
        gradients += [ms.ops.GradOperation(sens_param=True)(layer)(x, sens)]
    if weights := ms.ParameterTuple(layer.trainable_params()):
        gradients += ms.ops.GradOperation(False, True, True)(layer, weights)(x, sens)
    return [*arrays([output, *gradients]), *state, names]


def add_layer(table, shape, name, *arguments, training=False, **options):
    kind = f"layer {'training ' * training}{shape}"
    table.add(kind, name, functools.partial(layer_case, shape, training), *arguments, **options)


layer = functools.partial(add_layer, CASES)
both = functools.partial(layer, profiles=BOTH)

IMAGES = (2, 4, 7, 6)
both((3, 4), "Dense", 4, 5)
both((2, 3, 4), "Dense", 4, 5, has_bias=False, activation="gelu")
for mode in (False, True):
    layer(IMAGES, "BatchNorm2d", 4, training=mode)
    layer(IMAGES, "BatchNorm2d", 4, 1e-2, 0.7, use_batch_statistics=not mode, training=mode)
    layer((5, 4), "BatchNorm1d", 4, affine=False, training=mode)
    layer((5, 4, 3), "BatchNorm1d", 4, training=mode)
    layer((2, 4, 2, 3, 2), "BatchNorm3d", 4, 1e-3, 0.6, training=mode)
both(IMAGES, "BatchNorm2d", 4, affine=False)
both(IMAGES, "GroupNorm", 2, 4)
layer((3, 6, 5), "GroupNorm", 3, 6, 1e-2, affine=False)
both((2, 3, 4), "LayerNorm", (4,))
layer((2, 3, 4), "LayerNorm", (3, 4), 1, 1, epsilon=1e-2)
both((2, 3), "Embedding", 5, 4, padding_idx=1)
for plain in ("ReLU", "ReLU6", "LeakyReLU", "ELU", "GELU", "Sigmoid", "Tanh", "Softmax", "Flatten"):
    both((2, 3, 4), plain)
both((2, 3, 4), "GELU", False)
both((2, 3, 4), "LogSoftmax", 1)
both((2, 3, 4), "Dropout", p=0.5)
layer((2, 3, 4, 2), "Dropout2d", 0.3)
both((2, 3), "Embedding", 5, 4, True)
both((2, 3), "EmbeddingLookup", 5, 4, target="DEVICE", sparse=False)
both((2, 3), "OneHot", depth=4)
both((2, 3), "OneHot", 1, 5, 0.9, 0.1)
both((2, 6, 2), "Unflatten", 1, (-1, 3))
both((2, 8, 2, 3), "PixelShuffle", 2)
both((2, 2, 4, 6), "PixelUnshuffle", 2)

for plain in ("CELU", "SiLU", "Mish", "HSwish", "HSigmoid", "FastGelu", "LogSigmoid"):
    layer((2, 3, 4), plain)
for plain in ("Softsign", "Softmin", "Softmax2d", "SoftShrink", "HShrink", "Tanhshrink", "GLU"):
    layer((2, 3, 4), plain)
both((2, 3, 4), "PReLU")
both((2, 3, 4), "PReLU", 3, [0.1, 0.2, 0.3])
layer((2, 3, 4), "RReLU", 0.25, 0.250001)
layer((2, 3, 4), "CELU", 0.5)
layer((2, 3, 4), "Softmax", (1,))
layer((2, 3, 4), "SoftShrink", 0.2)
layer((2, 3, 4), "HShrink", 1.0)
layer((2, 3, 4), "Hardtanh")
layer((2, 3, 4), "Hardtanh", -0.5, 0.2)
layer((2, 3, 4), "Threshold", 0.1, 20)
layer((2, 3, 4), "GLU", 0)
for activation in ("prelu", "fast_gelu", "hswish", "leakyrelu", "logsigmoid", "softshrink"):
    layer((3, 4), "Dense", 4, 5, activation=activation)
layer((2, 3, 4), "get_activation", "mish")

for pad_mode in ("CONSTANT", "REFLECT", "SYMMETRIC"):
    both((3, 4), "Pad", ((1, 2), (3, 0)), pad_mode)
    layer((2, 2, 3, 4), "Pad", ((0, 0), (0, 0), (2, 1), (1, 3)), pad_mode)
layer((2, 3, 4), "ConstantPad1d", (2, -1), 0.5)
layer((2, 3, 4), "ConstantPad2d", (1, 0, 2, 3), -1.0)
layer((2, 2, 3, 4), "ConstantPad3d", (1, 0, 2, 3, 0, 1), 2.0)
layer((2, 2, 3, 4), "ZeroPad2d", 1)
for edge in ("Reflection", "Replication"):
    layer((2, 4), f"{edge}Pad1d", (3, 1))
    layer((2, 2, 3, 4), f"{edge}Pad2d", (1, 3, 2, 0))
    layer((2, 2, 3, 4), f"{edge}Pad3d", (1, 3, 2, 0, 0, 1))


def clip_case(name, arguments, options, ms, random):
    clip = ms.nn.ClipByNorm(*arguments)
    inputs = ms.Tensor(normal(random, 3, 2, 4)), ms.Tensor(np.float32([1.8]))
    return arrays([clip(*inputs), *ms.ops.GradOperation(get_all=True)(clip)(*inputs)])


CASES.add("clip", "ClipByNorm", clip_case, profiles=BOTH)


def lookup_case(name, arguments, options, ms, random):
    """Ids out of range give zeros."""
    lookup = ms.nn.EmbeddingLookup(*arguments)
    names = randomise(lookup, ms, random)
    return [*arrays([lookup(ms.Tensor(np.int32([[0, 3], [2, 7]])))]), names]


CASES.add("outside", "EmbeddingLookup", lookup_case, 3, 2, profiles=BOTH)


def dict_case(name, arguments, options, ms, random):
    owner = ms.nn.Cell()
    owner.heads = ms.nn.CellDict([("b", ms.nn.Dense(2, 3)), ("a", ms.nn.PReLU())])
    names = randomise(owner, ms, random)
    x = ms.Tensor(normal(random, 4, 2))
    return [*arrays([owner.heads[key](x) for key in owner.heads]), names]


CASES.add("names", "CellDict", dict_case)
