"""Record real PaddlePaddle's results for the cases in tests/hapi/paddle_cases.py.

Run it from the project's root, in an environment of its own:

    pip install paddlepaddle==3.3.1
    python -m tools.record_paddle
"""

import json
from functools import partial
from types import SimpleNamespace

import paddle

from tests.hapi.paddle_cases import CASES, RECORDING, plain


def linear(weight, bias):
    net = paddle.nn.Linear(*weight.shape)
    net.weight.set_value(weight)
    net.bias.set_value(bias)
    return net


def optimizer(kind, *args, parameters, **options):
    """Paddle's Model calls `minimize`, which fails on groups where `step` does not."""
    made = getattr(paddle.optimizer, kind)(*args, parameters=parameters, **options)
    if isinstance(parameters[0], dict):
        made.minimize = lambda loss: made.step()
    return made


PADDLE = SimpleNamespace(
    **{name: partial(optimizer, name) for name in ("SGD", "Momentum", "Adam", "AdamW")},
    **{name: getattr(paddle.nn, name) for name in dir(paddle.nn) if name.startswith("ClipGradBy")},
    Model=paddle.Model,
    InputSpec=paddle.static.InputSpec,
    CrossEntropyLoss=paddle.nn.CrossEntropyLoss,
    Accuracy=paddle.metric.Accuracy,
    Callback=paddle.callbacks.Callback,
    Dataset=paddle.io.Dataset,
    tensor=paddle.to_tensor,
    linear=linear,
    weights_of=lambda net: [net.weight.numpy(), net.bias.numpy()],
    named_weights=lambda net: net.parameters(),
)


def main() -> None:
    assert RECORDING.stem == f"paddle-{paddle.__version__}"
    paddle.set_device("cpu")
    lines = [
        f"{json.dumps(title)}: {json.dumps(plain(run(PADDLE)))}" for title, run in CASES.items()
    ]
    RECORDING.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
