"""Cases that run on real Paddle and on labkit alike. `tools/record_paddle.py` records Paddle's.

Each takes a library: an object with the names of `labkit.hapi`, and with `tensor(array)`,
`linear(weight, bias)`, `weights_of(network)`, `named_weights(network)` and `Dataset`.
"""

import contextlib
import functools
import io
from pathlib import Path

import numpy as np

RECORDING = Path(__file__).parents[1] / "data" / "paddle-3.3.1.json"

_random = np.random.RandomState(0)
X = _random.randn(10, 3).astype(np.float32)
Y = _random.randint(0, 4, (10, 1)).astype(np.int64)
WEIGHT, BIAS = _random.randn(3, 4).astype(np.float32), _random.randn(4).astype(np.float32)
SCORES = X @ WEIGHT
SHARES = _random.dirichlet(np.ones(4), 10).astype(np.float32)
MAPS = _random.randn(2, 4, 3).astype(np.float32)
CLASS_WEIGHTS = np.array([0.5, 1, 2, 3], np.float32)
SOME_IGNORED = np.where(np.arange(10)[:, None] % 3, Y, -100)


def _updates(kind, lib, clip=None, groups=False, spare_bias=False, **options):
    net = lib.linear(WEIGHT, BIAS)
    parameters = list(net.parameters())
    if groups:
        own = {"params": parameters[1:], "learning_rate": 0.25, "weight_decay": 0.5}
        parameters = [{"params": parameters[:1]}, own]
    if spare_bias:
        parameters = lib.named_weights(net)
        options["apply_decay_param_fun"] = lambda name: name != parameters[1].name
    if clip:
        options["grad_clip"] = getattr(lib, clip)(0.1)
    model = lib.Model(net)
    model.prepare(getattr(lib, kind)(parameters=parameters, **options), lib.CrossEntropyLoss())
    losses = [model.train_batch([X[at:]], [Y[at:]]) for at in range(5)]
    return {"losses": losses, "weights": lib.weights_of(net)}


def _loss(scores, labels, lib, weighted=False, **options):
    weight = lib.tensor(CLASS_WEIGHTS) if weighted else None
    return {
        reduction: lib.CrossEntropyLoss(weight, reduction=reduction, **options)(
            lib.tensor(scores), lib.tensor(labels)
        ).numpy()
        for reduction in ("mean", "sum", "none")
    }


def _prepared(lib, metrics=None, loss=None):
    model = lib.Model(
        lib.linear(WEIGHT, BIAS),
        lib.InputSpec([None, 3], name="x"),
        lib.InputSpec([None, 1], "int64", "y"),
    )
    optimizer = lib.Momentum(0.1, parameters=model.parameters())
    model.prepare(optimizer, loss or lib.CrossEntropyLoss(), metrics)
    return model


def _rows(lib):
    class Rows(lib.Dataset):
        def __len__(self):
            return len(X)

        def __getitem__(self, position):
            return X[position], Y[position]

    return Rows()


def _batches(lib, topk=None, reduction="mean"):
    model = _prepared(lib, topk and lib.Accuracy(topk), lib.CrossEntropyLoss(reduction=reduction))
    results = []
    for at, update in enumerate([False, False, True, True]):
        results.append(model.train_batch([X[at:]], [Y[at:]], update))
        results.append(np.sort(next(iter(model.parameters())).grad.cpu().numpy().ravel()))
    return [results, model.eval_batch([X], [Y]), model.predict_batch([X])]


def _two_losses(lib):
    first, second = lib.CrossEntropyLoss(), lib.CrossEntropyLoss(reduction="sum")
    model = _prepared(lib, loss=lambda scores, y: [first(scores, y), second(scores * 2, y)])
    return [model.train_batch([X], [Y]) for _ in range(3)]


def _fit(lib, evaluates=True, **options):
    events = []

    class Listener(lib.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            events.append(["epoch begins", epoch, self.params["steps"], self.params["metrics"]])

        def on_train_batch_begin(self, step, logs=None):
            events.append(["batch begins", step])

        def on_train_batch_end(self, step, logs=None):
            events.append(["batch ends", step, logs["batch_size"], logs["loss"], logs["acc"]])

        def on_epoch_end(self, epoch, logs=None):
            events.append(["epoch ends", epoch, logs["acc"]])

        def on_eval_begin(self, logs=None):
            events.append(["evaluation begins", logs["steps"]])

        def on_eval_batch_end(self, step, logs=None):
            events.append(["evaluated", step, logs["acc"]])

        def on_eval_end(self, logs=None):
            events.append(["evaluation ends", logs["acc"]])

    model, rows = _prepared(lib, lib.Accuracy()), _rows(lib)
    model.fit(
        rows, rows if evaluates else None, shuffle=False, verbose=0, callbacks=Listener(), **options
    )
    return {"events": events, "weights": lib.weights_of(model.network)}


def _passes(lib):
    model, rows = _prepared(lib, lib.Accuracy((1, 2))), _rows(lib)
    with contextlib.redirect_stdout(io.StringIO()):
        summary = model.summary()
    return {
        "evaluate": model.evaluate(rows, 10, verbose=0),
        "predict": model.predict(rows, 4, verbose=0),
        "stacked": model.predict(rows, 4, stack_outputs=True, verbose=0),
        "summary": summary,
        "shape": lib.InputSpec([None, 3]).shape,
    }


def _case(function, *args, **options):
    return functools.partial(function, *args, **options)


_FAST = {"learning_rate": 0.1}
CASES = {
    **{f"{kind}, defaults": _case(_updates, kind) for kind in ("SGD", "Momentum", "Adam", "AdamW")},
    **{
        f"{kind}, {title}": _case(_updates, kind, **_FAST, **options)
        for kind in ("SGD", "Momentum", "Adam", "AdamW")
        for title, options in {
            "decay": {"weight_decay": 0.3},
            "groups": {"weight_decay": 0.1, "groups": True},
            "global clip and decay": {"weight_decay": 0.1, "clip": "ClipGradByGlobalNorm"},
        }.items()
    },
    "SGD, clip by norm": _case(_updates, "SGD", **_FAST, clip="ClipGradByNorm"),
    "SGD, clip by value": _case(_updates, "SGD", **_FAST, clip="ClipGradByValue"),
    "Momentum, Nesterov": _case(_updates, "Momentum", **_FAST, momentum=0.5, use_nesterov=True),
    "Adam, large epsilon": _case(_updates, "Adam", **_FAST, epsilon=0.1, beta1=0.5, beta2=0.9),
    "Adam, amsgrad": _case(_updates, "Adam", **_FAST, beta2=0.3, amsgrad=True),
    "AdamW, bias spared": _case(_updates, "AdamW", **_FAST, weight_decay=0.5, spare_bias=True),
    "loss, a column of classes": _case(_loss, SCORES, Y),
    "loss, flat classes": _case(_loss, SCORES, Y[:, 0]),
    "loss, weights": _case(_loss, SCORES, Y, weighted=True),
    "loss, class 1 ignored": _case(_loss, SCORES, Y, ignore_index=1),
    "loss, class 1 ignored, weights": _case(_loss, SCORES, Y, ignore_index=1, weighted=True),
    "loss, all ignored": _case(_loss, SCORES, Y * 0, ignore_index=0),
    "loss, -100 ignored": _case(_loss, SCORES, SOME_IGNORED),
    "loss, -100 ignored, weights": _case(_loss, SCORES, SOME_IGNORED, weighted=True),
    "loss, soft": _case(_loss, SCORES, SHARES, soft_label=True),
    "loss, soft, weights": _case(_loss, SCORES, SHARES, soft_label=True, weighted=True),
    "loss, soft, smoothed": _case(_loss, SCORES, SHARES, soft_label=True, label_smoothing=0.2),
    "loss, smoothed": _case(_loss, SCORES, Y[:, 0], label_smoothing=0.2),
    "loss, smoothed, weights": _case(_loss, SCORES, Y[:, 0], label_smoothing=0.2, weighted=True),
    "loss, probabilities": _case(_loss, SHARES, Y, use_softmax=False),
    "loss, axis 1": _case(_loss, MAPS, Y[:6].reshape(2, 3), axis=1, weighted=True),
    "loss, sequences": _case(_loss, MAPS, Y[:8].reshape(2, 4, 1) % 3),
    "batches": _batches,
    "batches, summed, one metric": _case(_batches, topk=(1,), reduction="sum"),
    "batches, unreduced, two figures": _case(_batches, topk=(1, 2), reduction="none"),
    "two losses": _two_losses,
    "fit": _case(_fit, batch_size=4, epochs=2),
    "fit, rows one by one": _fit,
    "fit, two sizes": _case(_fit, batch_size=[4, 5], epochs=4, eval_freq=2, drop_last=True),
    "fit, accumulated": _case(_fit, batch_size=4, epochs=2, accumulate_grad_batches=2),
    "fit, num_iters": _case(_fit, evaluates=False, batch_size=4, num_iters=7),
    "fit, num_iters, accumulated": _case(
        _fit, evaluates=False, batch_size=4, epochs=9, num_iters=5, accumulate_grad_batches=2
    ),
    "evaluate, predict and summary": _passes,
}


def plain(result):
    """Return a result as JSON can hold it, with its arrays and tuples still told from lists."""
    if isinstance(result, np.ndarray):
        return {"array of": str(result.dtype), "values": result.tolist()}
    if isinstance(result, tuple):
        return {"tuple": [plain(each) for each in result]}
    if isinstance(result, list):
        return [plain(each) for each in result]
    if isinstance(result, dict):
        return {name: plain(each) for name, each in result.items()}
    return result.item() if isinstance(result, np.generic) else result
