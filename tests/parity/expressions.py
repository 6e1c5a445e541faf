"""Parity cases written as expressions. Two spaces, or a new line, separate one from the next.

An expression may use `ms`, `ops`, `nn`, `mnp` (the package's NumPy), `np`, `T` (`Tensor`), `P`
(`Parameter`) and the inputs below, which are drawn afresh for each case. A served family also has
`mint`, its functional `F`, and the distributions `msd`.
"""

import ast
import importlib

import numpy as np

from tests.parity.table import flattened, normal

BOTH = ("classic", "current")
CLASSIC = ("classic",)
CURRENT = ("current",)

INPUTS = {
    "x": lambda random: normal(random, 2, 3, 4, 5),
    "y": lambda random: normal(random, 3, 1, 5),  # Broadcasts with x.
    "c": lambda random: normal(random, 2, 3, 4),
    "m": lambda random: normal(random, 3, 4),
    "n": lambda random: normal(random, 3, 4),
    "v": lambda random: normal(random, 4),  # Broadcasts with m.
    "s": lambda random: normal(random, 4, 4),
    "p": lambda random: random.uniform(0.5, 3, (3, 4)).astype(np.float32),  # Positive.
    "u": lambda random: random.uniform(0.05, 0.95, (3, 4)).astype(np.float32),  # Within (0, 1).
    "h": lambda random: random.uniform(0.25, 2, (3, 4)).astype(np.float16),
    "i": lambda random: random.randint(-9, 10, (3, 4)).astype(np.int32),
    "j": lambda random: random.randint(1, 5, 4).astype(np.int32),  # Positive; broadcasts with i.
    "k": lambda random: np.int32([2, 0, 1]),
    "b": lambda random: random.permutation(12).reshape(3, 4) < 6,
}


class Expressions:
    """Adds expressions to a family's table. `inputs` are more names, as in `INPUTS`."""

    def __init__(self, table, **inputs):
        self.table, self.inputs = table, {**INPUTS, **inputs}

    def values(self, profiles, lines):
        """Compare the results."""
        self._add("value", self._value, profiles, lines)

    def gradients(self, profiles, lines):
        """Compare the results, and the gradient of each floating-point input."""
        self._add("gradient", self._gradient, profiles, lines)

    def refusals(self, profiles, lines):
        """Compare the type of the exception."""
        self._add("refusal", self._refusal, profiles, lines)

    def _add(self, kind, run, profiles, lines):
        for line in lines.strip().splitlines():
            for text in line.strip().split("  "):
                self.table.add(kind, text, run, profiles=profiles)

    def _scope(self, text, ms, random):
        used = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}
        names = {"ms": ms, "ops": ms.ops, "nn": ms.nn, "np": np, "T": ms.Tensor, "P": ms.Parameter}
        if "mnp" in used:
            names["mnp"] = importlib.import_module(f"{ms.__name__}.numpy")
        if used & {"mint", "F"}:
            names |= {"mint": ms.mint, "F": ms.mint.nn.functional}
        if "msd" in used:
            names["msd"] = importlib.import_module(f"{ms.__name__}.nn.probability.distribution")
        drawn = {name: draw(random) for name, draw in self.inputs.items() if name in used}
        return names, {name: ms.Tensor(array) for name, array in drawn.items()}

    def _value(self, text, arguments, options, ms, random):
        names, inputs = self._scope(text, ms, random)
        return flattened(eval(text, {**names, **inputs}))

    def _gradient(self, text, arguments, options, ms, random):
        """The gradient is that of a random weighting of the first floating-point result."""
        names, inputs = self._scope(text, ms, random)
        floats = (ms.float16, ms.float32, ms.float64)
        varied = [name for name, tensor in inputs.items() if tensor.dtype in floats]

        def results(*tensors):
            return eval(text, {**names, **inputs, **dict(zip(varied, tensors))})  # noqa: B905

        def first_float(found):
            listed = found if isinstance(found, (tuple, list)) else (found,)
            return next(each for each in listed if each.dtype in floats)

        result = results(*(inputs[name] for name in varied))
        expected, chosen = flattened(result), first_float(result)
        weights = ms.Tensor(np.asarray(normal(random, *chosen.shape)), chosen.dtype)

        def weighted(*tensors):
            return first_float(results(*tensors)) * weights

        found = ms.ops.GradOperation(get_all=True)(weighted)(*(inputs[name] for name in varied))
        return [*expected, *flattened(found)]

    def _refusal(self, text, arguments, options, ms, random):
        try:
            self._value(text, arguments, options, ms, random)
        except (TypeError, ValueError, IndexError, KeyError) as error:
            return [type(error).__name__]
        raise AssertionError(f"{text} was accepted.")
