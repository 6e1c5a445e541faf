"""The frozen weights under PEFT's adapters, of which a run's state holds only checksums."""

from collections.abc import Mapping
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.formats.checkpoints.contents import NewerFormatError
from labkit.runtime import checks

FORMAT = 1  # Of a checksum.
Checksum = tuple[int, int]  # The format, and the sum.


class FrozenBase:
    """A weight is left out for as long as it is frozen, and as it was at the model's first run.

    Other networks' frozen weights are kept, since people thaw those, or average into them.
    """

    def __init__(self) -> None:
        self._first: dict[str, Checksum] | None = None

    def note(self, step: Cell, named: Mapping[str, Parameter]) -> None:
        """Call this before a run changes anything."""
        if self._first is None:
            root = step._module_that_runs
            adapted = (e for e in torch.nn.Module.modules(root) if hasattr(e, "peft_config"))
            base = {id(w) for each in adapted for w in torch.nn.Module.parameters(each)}
            self._first = _checksums({n: e for n, e in named.items() if id(e._leaf) in base})

    def left_out(self, named: Mapping[str, Parameter]) -> dict[str, Checksum]:
        first = self._first or {}
        now = _checksums({name: named[name] for name in first if name in named})
        return {name: each for name, each in now.items() if each == first[name]}


def check_is_unchanged(named: Mapping[str, Parameter], state: Mapping[str, Any]) -> None:
    """Compare the weights that a state has only the checksums of."""
    saved = {name: state[name] for name in named if isinstance(state[name], tuple)}
    if any(version > FORMAT for version, _ in saved.values()):
        raise NewerFormatError("The checkpoint was written by a newer labkit. Upgrade labkit.")
    if changed := [name for name in saved if _checksum(named[name]) != saved[name]]:
        raise RuntimeError(
            "Only the weights that train were kept, and the frozen ones are not what they were: "
            f"{checks.describe(changed)}. Load the same pretrained model. If some of its frozen "
            "weights start at random, call set_seed before that."
        )


def _checksums(named: Mapping[str, Parameter]) -> dict[str, Checksum]:
    return {name: _checksum(each) for name, each in named.items() if not each.requires_grad}


def _checksum(weight: Parameter) -> Checksum:
    """Whole numbers add up to the same on any device, and this needs no copy."""
    data = weight._stored.detach().reshape(-1).view(torch.uint8)
    is_aligned = not (len(data) % 4 or data.storage_offset() % 4)
    if not is_aligned:
        data = torch.cat([data, data.new_zeros(-len(data) % 4)])
    return FORMAT, int(data.view(torch.int32).sum(dtype=torch.int32))
