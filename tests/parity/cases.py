"""Cases that run unchanged on labkit and on real MindSpore. Each returns a list of arrays.

`ms` is either package. `tools/record_mindspore.py` stores MindSpore's results.
"""

import functools
import zlib

import numpy as np

CASES = {}


def add(kind, name, run, *arguments, **options):
    shown = [*map(repr, arguments), *(f"{key}={value!r}" for key, value in options.items())]
    CASES[f"{kind} {name}({', '.join(shown)})"] = functools.partial(run, name, arguments, options)


def run_case(title, ms):
    random = np.random.RandomState(zlib.crc32(title.encode()))
    return [np.asarray(each) for each in CASES[title](ms, random)]


def normal(random, *shape):
    return random.standard_normal(shape).astype(np.float32)


def arrays(tensors):
    return [tensor.asnumpy().copy() for tensor in tensors]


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
    add(kind, name, functools.partial(layer_case, shape, training), *arguments, **options)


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


def loss_case(labels, name, arguments, options, ms, random):
    options = {k: ms.Tensor(np.float32(v)) if "weight" in k else v for k, v in options.items()}
    loss = getattr(ms.nn, name)(*arguments, **options)
    logits = random.uniform(0.05, 0.95, (4, 3)) if name == "BCELoss" else normal(random, 4, 3)
    target = random.uniform(size=(4, 3)).astype(np.float32) if labels is None else np.int32(labels)
    inputs = ms.Tensor(logits.astype(np.float32)), ms.Tensor(target)
    return arrays([loss(*inputs), ms.ops.GradOperation()(loss)(*inputs)])


def loss(labels, name, *arguments, **options):
    add(f"loss {labels}", name, functools.partial(loss_case, labels), *arguments, **options)


CLASSES = [0, 2, 1, 2]
loss(None, "SoftmaxCrossEntropyWithLogits")
for reduction in ("none", "mean", "sum"):
    loss(CLASSES, "SoftmaxCrossEntropyWithLogits", True, reduction)
    loss(CLASSES, "CrossEntropyLoss", weight=[1, 2, 3], ignore_index=1, reduction=reduction)
loss([0, -1, 1, 2], "SoftmaxCrossEntropyWithLogits", True)
loss(CLASSES, "CrossEntropyLoss", label_smoothing=0.2)
loss(CLASSES, "NLLLoss", weight=[1, 2, 3])
for plain in ("CrossEntropyLoss", "MSELoss", "L1Loss", "SmoothL1Loss", "BCELoss"):
    loss(None, plain)
loss(None, "SmoothL1Loss", 0.3, "sum")
loss(None, "BCEWithLogitsLoss", weight=[1, 2, 3], pos_weight=[3, 1, 2])


def optimizer_case(grouped, name, arguments, options, ms, random):
    """The weights after each of three steps. Small gradients let eps matter."""
    shapes = {"fc.weight": (3, 2), "fc.bias": (3,), "bn.gamma": (3,)}
    weights = [ms.Parameter(ms.Tensor(normal(random, *s)), name=n) for n, s in shapes.items()]
    groups = [
        {"params": weights[2:], "lr": 0.3, "weight_decay": 0.2},
        {"params": weights[:2]},
        {"order_params": weights},
    ]
    optimizer = getattr(ms.nn, name)(groups if grouped else weights, *arguments, **options)
    trail = []
    for _ in range(3):
        optimizer(tuple(ms.Tensor(0.1 * normal(random, *shape)) for shape in shapes.values()))
        trail += arrays(weights)
    return trail


def optimizer(name, *arguments, grouped=False, **options):
    run = functools.partial(optimizer_case, grouped)
    add("optimizer" + " in groups" * grouped, name, run, *arguments, **options)


optimizer("Momentum", 0.1, 0.9)
optimizer("Momentum", [0.3, 0.2, 0.1], 0.5, 0.1, 4.0)
optimizer("Momentum", 0.1, 0.9, 0.05, grouped=True)
optimizer("SGD")
optimizer("SGD", 0.1, 0.9, 0.3, 0.1)
optimizer("SGD", 0.1, 0.9, nesterov=True, loss_scale=2.0)
optimizer("Adam")
optimizer("Adam", 0.1, 0.8, 0.9, 1e-2, weight_decay=0.1, loss_scale=2.0)
optimizer("Adam", 0.1, eps=1e-3, use_nesterov=True)
optimizer("Adam", 0.1, 0.5, 0.5, use_amsgrad=True)
optimizer("Adam", 0.1, grouped=True)
optimizer("AdamWeightDecay")
optimizer("AdamWeightDecay", [0.1, 0.2, 0.05], 0.8, 0.9, 1e-2, 0.3)
optimizer("AdamWeightDecay", 0.1, weight_decay=0.1, grouped=True)
optimizer("RMSProp")
optimizer("RMSProp", 0.05, 0.5, 0.7, 1e-2, centered=True, loss_scale=2.0, weight_decay=0.1)
optimizer("Adagrad")
optimizer("Adagrad", 0.01, 0.1, loss_scale=2.0, weight_decay=0.1)


def schedule_case(name, arguments, options, ms, random):
    schedule = getattr(ms.nn, name)(*arguments)
    if isinstance(schedule, list):
        return [schedule]
    return arrays(schedule(ms.Tensor(step, ms.int32)) for step in (0, 1, 3, 4, 7, 9))


for variant in (False, True):
    for cell in ("ExponentialDecayLR", "NaturalExpDecayLR", "InverseDecayLR"):
        add("schedule", cell, schedule_case, 0.1, 0.7, 3, variant)
    for function in ("exponential_decay_lr", "natural_exp_decay_lr", "inverse_decay_lr"):
        add("schedule", function, schedule_case, 0.1, 0.7, 15, 2, 3, variant)
    add("schedule", "PolynomialDecayLR", schedule_case, 0.1, 0.01, 3, 0.5, variant)
    add("schedule", "polynomial_decay_lr", schedule_case, 0.1, 0.01, 15, 2, 3, 0.5, variant)
add("schedule", "CosineDecayLR", schedule_case, 0.01, 0.1, 4)
add("schedule", "cosine_decay_lr", schedule_case, 0.01, 0.1, 15, 2, 4)
add("schedule", "WarmUpLR", schedule_case, 0.1, 4)
add("schedule", "warmup_lr", schedule_case, 0.1, 15, 2, 4)
add("schedule", "piecewise_constant_lr", schedule_case, [2, 5, 6], [0.1, 0.05, 0.01])


def flattened(nest):
    """The arrays of a nest, with the length of each tuple, so that its structure is compared."""
    if isinstance(nest, tuple | list):
        return [len(nest), *(array for item in nest for array in flattened(item))]
    return [nest.asnumpy() if hasattr(nest, "asnumpy") else nest]


def gradient_case(name, arguments, options, ms, random):
    w = ms.Parameter(ms.Tensor(normal(random, 2)), name="w")
    position, weights = arguments[0], {None: None, "one": w, "list": [w]}[arguments[1]]
    function = getattr(ms, name)(lambda a, b: (a * b * w, a + w), position, weights, **options)
    return flattened(function(ms.Tensor(normal(random, 2)), ms.Tensor(normal(random, 2))))


for form in ("grad", "value_and_grad"):
    for wanted in ((0, None), ((1,), None), ((1, 0), "list"), (None, "one"), (None, "list")):
        add("gradient", form, gradient_case, *wanted)
        add("gradient", form, gradient_case, *wanted, has_aux=True)


def clipping_case(name, arguments, options, ms, random):
    tensors = ms.Tensor(normal(random, 2, 3)), ms.Tensor(normal(random, 4))
    return flattened([getattr(ms.ops, name)(x, *arguments) for x in (tensors, tensors[0])])


add("clipping", "clip_by_value", clipping_case, -0.5, 0.2)
add("clipping", "clip_by_value", clipping_case, None, 0.0)
for limit in (0.5, 100.0):
    add("clipping", "clip_by_global_norm", clipping_case, limit)
    add("clipping", "clip_by_norm", clipping_case, limit)
add("clipping", "clip_by_norm", clipping_case, 0.5, float("inf"))


def hook_case(name, arguments, options, ms, random):
    """What a hook is shown, and the gradients after it has had its say."""
    shown = []

    def triple(gradients):
        shown.append(gradients)
        return gradients[0] * 3 if isinstance(gradients, tuple) else gradients * 3

    class Net(ms.nn.Cell):
        def __init__(self):
            super().__init__()
            self.w = ms.Parameter(ms.Tensor(normal(random, 2)), name="w")

        def construct(self, x):
            return x * x * self.w

    class WithBprop(Net):
        def bprop(self, x, out, dout):
            return (x + out * dout,)

    net = WithBprop() if name == "bprop" else Net()
    if name == "register_backward_hook":
        net.register_backward_hook(lambda cell, *sides: (triple(sides[0] + sides[1]),))
    tap = getattr(ms.ops, name)(triple) if name == "InsertGradientOf" else lambda x: x
    gradients = ms.grad(lambda x: tap(net(x * 2)) * 5, 0, [net.w])(ms.Tensor(normal(random, 2)))
    return flattened([shown, gradients])


for way in ("register_backward_hook", "InsertGradientOf", "bprop"):
    add("hook", way, hook_case)


def image_case(shape, dtype, name, arguments, options, ms, random):
    vision = ms.dataset.vision
    options = {k: vision.Inter[v] if k == "interpolation" else v for k, v in options.items()}
    images = random.randint(0, 256, (3, *shape)).astype(dtype)
    rows = ms.dataset.NumpySlicesDataset(images, ["image"], shuffle=False)
    batch = rows.map(getattr(vision, name)(*arguments, **options), "image").batch(3)
    return next(iter(batch.create_tuple_iterator(num_epochs=1, output_numpy=True)))


def image(shape, name, *arguments, dtype="uint8", **options):
    run = functools.partial(image_case, shape, dtype)
    add(f"image {dtype} {shape}", name, run, *arguments, **options)


image((28, 28, 1), "Resize", (32, 32))
image((12, 10, 3), "Resize", (6, 5))
image((7, 10), "Resize", 4)
image((11, 7, 3), "Resize", 5, dtype="float32")
for method in ("NEAREST", "BICUBIC", "AREA"):
    image((12, 10, 3), "Resize", (7, 8), interpolation=method)
image((4, 5, 3), "Rescale", 1 / 255, -0.5)
image((4, 5, 3), "Normalize", [1.0, 2.0, 3.0], [4.0, 5.0, 6.0])
image((4, 5), "Normalize", [1.0], [4.0])
image((3, 4, 5), "Normalize", [1.0, 2.0, 3.0], [4.0, 5.0, 6.0], is_hwc=False)
for shape in ((4, 5, 3), (4, 5)):
    image(shape, "HWC2CHW")
    image(shape, "ToTensor")
    image(shape, "RandomHorizontalFlip", 1.0)


def one_hot_case(name, arguments, options, ms, random):
    transform = ms.dataset.transforms.OneHot(*arguments)
    # With smoothing, MindSpore 2.10 loses all but the last of several labels.
    samples = (1, [2]) if len(arguments) > 1 else (1, [2], [0, 2])
    return [transform(np.array(labels, np.int32)) for labels in samples]


add("labels", "OneHot", one_hot_case, 3)
add("labels", "OneHot", one_hot_case, 3, 0.1)


def metric_case(name, arguments, options, ms, random):
    metric = getattr(ms.train, name)(*arguments)
    metric.clear()
    for rows in (7, 3):
        scores = normal(random, rows, 6)
        labels = normal(random, rows, 6) if name in ("MAE", "MSE") else random.randint(0, 6, rows)
        if "multilabel" in arguments:
            scores, labels = random.randint(0, 2, (2, rows, 6))
        inputs = [scores[:, 0]] if name == "Loss" else [scores, labels]
        metric.update(*map(ms.Tensor, inputs))
    return [np.asarray(metric.eval(), np.float64)]


for plain in (
    "Accuracy",
    "Top5CategoricalAccuracy",
    "MAE",
    "MSE",
    "Loss",
    "Precision",
    "Recall",
    "F1",
):
    add("metric", plain, metric_case)
add("metric", "TopKCategoricalAccuracy", metric_case, 2)


add("metric", "Fbeta", metric_case, 2.0)
for plain in ("Accuracy", "Precision", "Recall"):
    add("metric", plain, metric_case, "multilabel")
for divisor in ("no_norm", "target", "prediction", "all"):
    add("metric", "ConfusionMatrix", metric_case, 6, divisor)
