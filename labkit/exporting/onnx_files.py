"""ONNX, through torch's exporter."""

import contextlib
import io
import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch

from labkit.exporting.recording import READ, Call, aten
from labkit.exporting.rounding import OPSET
from labkit.exporting.sample import OWNER, Sample, checked_names
from labkit.runtime import extras
from labkit.runtime.torch_internals import recurrences_of_any_length, slices_of_any_length

_UNTRANSLATED = re.compile(r"No ONNX function found for <OpOverload\(op='\w+\.(\w+)'")
_COMMUTING = (aten.mul.Tensor, aten.add.Tensor)


def write(
    sample: Sample, path: Path, names: Any, tracing: AbstractContextManager[None]
) -> set[int]:
    """Write `path`, and beside it a file of weights if they are too large for one file.

    Return the sizes just beyond those for which the trace holds, as after `if len(x) > 100`.
    """
    extras.require("onnxscript", "export", "Exporting to ONNX")
    outputs, recording = sample.rehearse(*sample.tensors)
    if recording.assigned:
        raise NotImplementedError(
            f"{OWNER}: ONNX cannot hold a network that changes its weights or its inputs, as a "
            "training step does. Export the network within the step, or use MINDIR."
        )
    output_names = checked_names("output_names", names, len(outputs), "output")
    if set(output_names) & set(sample.names):
        raise ValueError(f"{OWNER}: an input and an output must not have one name.")
    free = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in sample.free_axes)
    calls = recording.calls
    with tracing, _quiet(), recurrences_of_any_length(), slices_of_any_length():
        try:
            traced = torch.export.export(
                _Module(sample), sample.tensors, dynamic_shapes=(free,) if any(free) else None
            )
            _put_numbers_last(traced)
            calls = [call for call in calls if call.kernel is not READ]  # They were no obstacle.
            program = torch.onnx.export(
                traced,
                input_names=sample.names,
                output_names=output_names,
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
        except Exception as error:
            raise _explained(calls, error) from error
    assert program is not None
    _tidy(program, sample)
    program.save(path)
    ends = [(each.lower - 1, each.upper + 1) for each in traced.range_constraints.values()]
    return {int(size) for pair in ends for size in pair if 1 < size < sys.maxsize}


def runner(path: Path) -> Callable[..., list[torch.Tensor]]:
    """Return a function that runs a file just as it is written."""
    runtime = extras.require("onnxruntime", "export", "Checking an ONNX file")
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]

    def run(*tensors: torch.Tensor) -> list[torch.Tensor]:
        arrays = {name: x.numpy(force=True) for name, x in zip(names, tensors, strict=True)}
        return list(map(torch.as_tensor, session.run(None, arrays)))

    return run


class _Module(torch.nn.Module):
    def __init__(self, sample: Sample) -> None:
        super().__init__()
        self.network, self._outputs = sample.network._module_that_runs, sample.outputs
        self.training = False

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self._outputs(*tensors)


def _put_numbers_last(traced: torch.export.ExportedProgram) -> None:
    """The exporter fails on `mul(0.5, x)`, which is how labkit computes `0.5 * x`."""
    for node in traced.graph.nodes:
        if node.target in _COMMUTING and isinstance(node.args[0], int | float) and not node.kwargs:
            node.args = node.args[::-1]
    traced.graph_module.recompile()


def _tidy(program: Any, sample: Sample) -> None:
    """Name free axes and weights, and drop the stack traces, which hold this computer's paths."""
    graph = program.model.graph
    program.rename_axes(
        {
            str(port.shape[axis]): name
            for port, axes in zip(graph.inputs, sample.free_axes, strict=True)
            for axis, name in axes.items()
        }
    )
    taken = {value.name for value in (*graph.inputs, *graph.outputs)}
    for value in list(graph.initializers.values()):
        if (short := value.name.removeprefix("network.")) not in taken and "." in short:
            value.name = short
    graph.metadata_props.clear()
    for node in graph.all_nodes():
        for holder in (node, *filter(None, node.inputs), *node.outputs):
            holder.metadata_props.clear()


def _explained(calls: list[Call], error: Exception) -> Exception:
    """The network has run already, so it is the tracing or the format that has failed."""
    causes: list[BaseException] = [error]
    while causes[-1].__cause__:
        causes.append(causes[-1].__cause__)
    text = "\n".join(map(str, causes))
    if found := _UNTRANSLATED.search(text):
        uses = (call for call in calls if found[1] in str(call.kernel))
        culprit = next(uses, f"torch's {found[1]}")
        return NotImplementedError(f"{OWNER}: ONNX cannot hold {culprit}.")
    if "specialized" in text:
        return ValueError(
            f"{OWNER}: an axis that should be free must have its example's size: the network "
            "fixes it, loops over it or turns it into a Python int. Export without that free axis."
        )
    if reads := [call for call in calls if call.kernel is READ]:
        return NotImplementedError(
            f"{OWNER}: ONNX cannot hold {reads[0]}. Compute with operators, such as ops.where."
        )
    reason = str(causes[-1]).strip().partition("\n")[0]
    return NotImplementedError(f"{OWNER}: torch's exporter cannot convert this network: {reason}")


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on its own workings, such as that torchvision is absent."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "torch.export", "onnxscript")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
