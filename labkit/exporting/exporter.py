"""`export`: the checks and the file handling that all formats share."""

import contextlib
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from labkit.core.bridge import as_cell
from labkit.core.cell import Cell
from labkit.core.modes import modes_kept
from labkit.core.scope import scope
from labkit.exporting import mindir_files, onnx_files, rounding
from labkit.exporting.sample import OWNER, Sample, sample_of
from labkit.formats.atomic import PARTIAL_SUFFIX, replacing_by_name
from labkit.runtime import checks
from labkit.runtime.seeds import generators_restored
from labkit.runtime.settings import is_served
from labkit.train.model import Model
from labkit.train.wrapper import core_of

_ASCENDS = ("AIR", "GEIR")
_UNSUPPORTED = ("enc_key", "enc_mode", "dataset", "obf_config", "incremental", "custom_func")
_NORMALISATION = ("mean", "std_dev")
_UNVERIFIED = "Nothing is written. Try the other format or float32, or accept it with verify=False."


def export(
    net: Any,
    *inputs: Any,
    file_name: str | os.PathLike[str],
    file_format: str | None = None,
    dynamic_axes: Sequence[int] | Sequence[Sequence[int]] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    quant_mode: str = "AUTO",
    verify: bool = True,
    **options: Any,
) -> Path:
    """Write a network, with training off, to a file that runs without labkit; return its path.

    The file is run, and it is an error if that fails or disagrees with the network. After an error
    no file is left, and an older one stays as it was.

    Args:
        net: A cell, a torch module, a `Model` or a function. MINDIR also holds a training step.
        inputs: Examples. Values that are no tensors, such as a flag, are fixed in the file.
        file_name: The format's suffix is added, unless it is there.
        file_format: "ONNX" or "MINDIR". By default, what the suffix says.
        dynamic_axes: Axes of any size: [0] for the batch of all inputs, or a list for each input.
            None in the shapes given to `set_inputs` does the same.
        input_names, output_names: One for each tensor. Only ONNX names its outputs.
        quant_mode: "QUANT" insists on a quantised network; "NONQUANT" leaves its rounding out.
        verify: False writes the file without running it, as for a kernel that only another
            runtime has.
        options: MindSpore's others, which are refused.

    >>> import tempfile
    >>> from labkit import nn, ops
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export(nn.Dense(3, 2), ops.ones((1, 3)), file_name=f"{folder}/dense.mindir").name
    'dense.mindir'
    """
    _check_options(options)
    path, is_onnx = _destination(file_name, file_format)
    network = _as_network(net)
    sample = sample_of(network, inputs, input_names, dynamic_axes)
    if isinstance(network, _Function):
        network.adopt_cells(sample)
    checks.one_of(OWNER, "quant_mode", quant_mode, ("AUTO", "QUANT", "NONQUANT"))
    checks.boolean(OWNER, "verify", verify)
    is_quantised = rounding.is_quantised(network)
    if quant_mode == "QUANT" and not is_quantised:
        raise ValueError(f"{OWNER}: quant_mode is 'QUANT', but the network is not quantised.")
    if not is_onnx and output_names is not None:
        raise ValueError(f"{OWNER}: the outputs of a MINDIR file have no names.")
    with _undisturbed(network), contextlib.ExitStack() as stack:
        if quant_mode == "NONQUANT":
            stack.enter_context(rounding.without_rounding())
            is_quantised = False
        is_rounded = is_quantised and not network._updates_weights  # Or else the ranges move.
        stand_in = rounding.as_onnx_integers if is_onnx else rounding.as_arithmetic
        tracing = rounding.standing_in(sample, stand_in) if is_rounded else contextlib.nullcontext()
        with _draft_of(path) as draft:
            doubtful: set[int] = set()
            if is_onnx:
                doubtful = onnx_files.write(sample, draft, output_names, tracing)
            else:
                with tracing:
                    mindir_files.write(sample, draft)
            if verify:
                runner = (onnx_files if is_onnx else mindir_files).runner
                _check(sample, draft, runner, is_quantised, doubtful)
    return path


def _check_options(options: dict[str, Any]) -> None:
    for name in options.keys() - {*_UNSUPPORTED, *_NORMALISATION}:
        hint = checks.suggestion(name, export.__kwdefaults__ or ())
        raise TypeError(f"{OWNER} has no argument '{name}'.{hint}")
    checks.unsupported(OWNER, **{name: options.get(name) or None for name in _UNSUPPORTED})
    if options.keys() & _NORMALISATION:
        _object(
            "'mean' and 'std_dev' have no effect. They describe integer input for Ascend, and "
            "this file takes the same input as the network.",
            "Leave them out, or normalise within the network.",
        )


def _object(problem: str, remedy: str) -> None:
    """MindSpore writes the file all the same, so its programs only get a warning."""
    if not is_served():
        raise ValueError(f"{OWNER}: {problem} {remedy}")
    warnings.warn(f"{OWNER}: {problem}", stacklevel=4)


def _destination(file_name: Any, file_format: Any) -> tuple[Path, bool]:
    path = checks.path(OWNER, "file_name", file_name)
    if not path.name or os.fspath(file_name).endswith(("/", os.sep)):
        raise ValueError(checks.complaint(OWNER, "file_name", "the name of a file", file_name))
    named = path.suffix[1:].upper() if file_format is None else file_format
    named = named.upper() if isinstance(named, str) else named
    if named in _ASCENDS:
        raise NotImplementedError(
            f"{OWNER}: the format {named} needs Ascend's tools. Export to ONNX, which Ascend's "
            "converter ATC reads, or to MINDIR."
        )
    if named not in ("ONNX", "MINDIR"):
        raise ValueError(checks.complaint(OWNER, "file_format", "'ONNX' or 'MINDIR'", file_format))
    suffix = f".{named.lower()}"
    return path if path.suffix.lower() == suffix else Path(f"{path}{suffix}"), named == "ONNX"


def _as_network(net: Any) -> Cell:
    if isinstance(net := core_of(net), Model):
        return net.predict_network
    if isinstance(net, torch.nn.Module):
        return as_cell(net, OWNER, "net")
    if not callable(net) or isinstance(net, type):
        expected = "a Cell, a torch module, a Model or a function"
        raise TypeError(checks.complaint(OWNER, "net", expected, net))
    return _Function(net)


class _Function(Cell):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(auto_prefix=False)
        self._function = function
        if isinstance(owner := getattr(function, "__self__", None), torch.nn.Module):
            self.owner = owner

    def construct(self, *inputs: Any) -> Any:
        return self._function(*inputs)

    def adopt_cells(self, sample: Sample) -> None:
        """Find the cells that the function calls, so that they are treated as any network's."""

        def adopt(cell: Cell, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            if all(cell is not known for _, known in self.cells_and_names()):
                self.insert_child_to_cell(f"part_{len(self._cells)}", cell)
            return run(*args, **kwargs)

        with _undisturbed(self):
            scope.call_taps = scope.update_taps = (adopt,)
            sample.rehearse(*sample.tensors)


@contextlib.contextmanager
def _undisturbed(network: Cell) -> Iterator[None]:
    """Keep the network's modes, the random generators, summaries and inspectors out of it."""
    during: dict[str, Any] = {"call_taps": (), "update_taps": (), "summaries": {}}
    before = {name: getattr(scope, name) for name in during}
    vars(scope).update(during)
    try:
        with modes_kept(network), generators_restored():
            if not network._updates_weights:
                network.set_train(False)
            yield
    finally:
        vars(scope).update(before)


@contextlib.contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """Yield a path of the same name, since an ONNX file refers to its weights' file by name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".export", path.parent) as folder:
        yield Path(folder, path.name)
        for written in sorted(Path(folder).iterdir(), reverse=True):
            with replacing_by_name(path.with_name(written.name)) as partial:
                os.replace(written, partial)


def _check(
    sample: Sample, path: Path, runner: Callable[[Path], Any], is_rounded: bool, doubtful: set[int]
) -> None:
    """Compare the file with the network, on the example and at other sizes of its free axes."""
    try:
        run = runner(path)
        found = run(*sample.tensors)
    except Exception as error:  # Another runtime may have the kernel that this one lacks.
        _object(f"the file fails to run: {str(error).rstrip('.')}.", _UNVERIFIED)
        return
    expected, recording = sample.rehearse(*sample.tensors)
    # One level's slip can grow through the layers, and the file draws other random numbers.
    shapes_only = is_rounded or any(call.is_random for call in recording.calls)
    if problem := _difference(found, expected, shapes_only):
        _object(f"on the example, {problem}.", _UNVERIFIED)
        return
    for sizes in sample.other_sizes(recording, doubtful):
        tensors = sample.resized(sizes)
        try:
            expected, _ = sample.rehearse(*tensors)
        except Exception:
            continue  # The network itself takes no such size.
        try:
            problem = _difference(run(*tensors), expected, shapes_only)
        except Exception:
            problem = "the file fails to run"
        if problem:
            raise ValueError(
                f"{OWNER}: at the size {sizes}, {problem}. The network computes differently "
                "there, as when it branches on a size or cuts at one. Export without that "
                "free axis."
            )


def _difference(found: Any, expected: Sequence[torch.Tensor], shapes_only: bool) -> str:
    for ours, theirs in zip(expected, found, strict=True):
        if ours.shape != theirs.shape:
            return f"the file gives the shape {tuple(theirs.shape)} for {tuple(ours.shape)}"
        if shapes_only or not ours.numel():
            continue
        # Loose enough for half precision, and for the shortened products of a GPU.
        share = 1e-3 if ours.is_cpu and ours.element_size() > 2 else 5e-2
        ours, theirs = ours.detach().cpu().double(), theirs.cpu().double()
        allowed = share * float(ours.nan_to_num(0, 0, 0).abs().max()) + 1e-5
        if not theirs.allclose(ours, 0, allowed, equal_nan=True):
            gap = float((ours - theirs).abs().max())
            return f"the file's output differs from the network's by up to {gap:.3g}"
    return ""
