"""Nests of plain values and arrays as JSON beside tensors, so that nothing is ever pickled."""

import json
from typing import Any

import numpy as np
import torch

from labkit.core.conversion import share_array
from labkit.core.tensor import Tensor, wrap
from labkit.formats.checkpoints.contents import Value
from labkit.runtime import checks
from labkit.runtime.devices import sent
from labkit.runtime.settings import compute_device

_ROOT = "tree"


def flattened(tree: Any) -> dict[str, Value]:
    values: dict[str, Value] = {}

    def stored(kind: str, tensor: torch.Tensor) -> dict[str, str]:
        values[name := str(len(values))] = tensor
        return {kind: name}

    def encoded(node: Any) -> Any:
        if isinstance(node, np.generic):
            return encoded(node.item())
        if node is None or isinstance(node, int | float | str):
            return node
        if isinstance(node, dict):
            return {"dict": [[encoded(key), encoded(value)] for key, value in node.items()]}
        if isinstance(node, list | tuple):
            return {"list" if isinstance(node, list) else "tuple": list(map(encoded, node))}
        if isinstance(node, np.ndarray):
            return stored("array", share_array(node))
        if isinstance(node, Tensor):
            return stored("tensor", node._stored)
        if isinstance(node, torch.Tensor):
            return stored("torch", node)
        raise TypeError(
            "The state of a callback or an optimizer can hold numbers, strings, arrays and "
            f"tensors, in lists and dicts, but holds {checks.describe(node)}."
        )

    text = json.dumps(encoded(tree)).encode()
    return values | {_ROOT: torch.frombuffer(bytearray(text), dtype=torch.uint8)}


def unflattened(values: dict[str, Any]) -> Any:
    def decoded(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        if kind == "dict":
            return {decoded(key): decoded(value) for key, value in content}
        if kind in ("list", "tuple"):
            return (list if kind == "list" else tuple)(map(decoded, content))
        if kind == "tensor":
            return wrap(sent(values[content], compute_device()))
        return values[content].numpy() if kind == "array" else values[content]

    return decoded(json.loads(values[_ROOT].numpy().tobytes()))
