"""A run's history as another library's checkpoint holds it: in tensors and plain values."""

from typing import Any

import torch

from labkit.formats.checkpoints.contents import NewerFormatError
from labkit.runs.events import Resumed
from labkit.runs.run import Run
from labkit.runs.writer import RunWriter

FORMAT = 1


def saved_history(run: Run, multiplier: float) -> dict[str, Any]:
    """`torch.load` reads it with `weights_only`, and without labkit."""
    table = run.table.state()
    return {
        "format": FORMAT,
        "run": run.id,
        "multiplier": multiplier,
        "columns": {name: torch.tensor(each) for name, each in table["columns"].items()},
        "evaluations": {
            name: [torch.tensor(steps.astype(int)), torch.tensor(values)]
            for name, (steps, values) in table["evaluations"].items()
        },
    }


def take_up(saved: dict[str, Any], writer: RunWriter) -> None:
    """Put its rows before the new run's, and its factor on the rate."""
    if saved["format"] > FORMAT:
        raise NewerFormatError("The checkpoint's history is from a newer labkit. Upgrade labkit.")
    columns = {name: each.numpy(force=True) for name, each in saved["columns"].items()}
    series = {
        name: [each.numpy(force=True) for each in pair]
        for name, pair in saved["evaluations"].items()
    }
    history = {"columns": columns, "evaluations": series, "settings": writer.run._found}
    writer.write(Resumed(history, len(columns["epoch"])))
    writer.run.parent, writer.controls.multiplier = saved["run"], saved["multiplier"]
