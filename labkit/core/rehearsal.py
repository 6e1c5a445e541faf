"""Trying a network on inputs without a trace, which is what compiling it tells a program."""

import collections
import contextlib
import copy
import io
from collections.abc import Callable, Iterator
from typing import Any

import torch

from labkit.core.scope import scope
from labkit.core.state import AssignedWeights, Attribute, Generators, TrainState
from labkit.core.tensor import Tensor


def rehearse(network: Any, inputs: tuple[Any, ...], named: dict[str, Any]) -> None:
    """Run a copy, so that bad shapes and types raise, and no weight or statistic moves.

    A closure or a global may still lead to the real thing. A cell that is reached so is replaced by
    its copy, and a parameter that is assigned to gets its values back.
    """
    copies = _Copies()
    network, inputs, named = copies.of((network, inputs, named))
    during: dict[str, Any] = {
        "call_taps": (copies.run_instead,),
        "update_taps": (copies.run_instead,),
        "summaries": {},
        "on_loss": None,
        "is_rehearsal": True,
    }
    in_scope = {name: Attribute(scope, name) for name in during}
    state = TrainState(**in_scope, weights=AssignedWeights(), generators=Generators())
    with state.kept(), contextlib.redirect_stdout(io.StringIO()):
        vars(scope).update(during)
        network(*inputs, **named)


class _Copies:
    """Deep copies. What cannot be copied, such as a module, a file or a lock, is shared."""

    def __init__(self) -> None:
        self._memo: dict[int, Any] = {}
        self._made: set[int] = set()

    def of(self, value: Any) -> Any:
        entered: dict[int, Any] = {}
        for part in list(_foreign_parts(value, entered)):
            try:  # A part that leads back to a layer is judged without it.
                copy.deepcopy(part, collections.ChainMap({}, entered))  # type: ignore[arg-type]
            except Exception:
                self._memo[id(part)] = part
        result = copy.deepcopy(value, self._memo)
        self._made = {id(each) for each in self._memo.values()}
        return result

    def run_instead(self, cell: Any, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if id(cell) in self._made:
            return run(*args, **kwargs)
        return (self._memo[id(cell)] if id(cell) in self._memo else self.of(cell))(*args, **kwargs)


def _foreign_parts(value: Any, own: dict[int, Any]) -> Iterator[Any]:
    """Yield what layers and plain containers hold, and note in `own` those that were entered."""
    if id(value) in own or isinstance(value, Tensor | torch.nn.Parameter | str | int | float):
        return
    if isinstance(value, torch.nn.Module):
        members: Any = vars(value).values()
    elif type(value) in (dict, collections.OrderedDict, list, tuple, set):
        members = value.values() if isinstance(value, dict) else value
    else:
        yield value
        return
    own[id(value)] = value
    for member in members:
        yield from _foreign_parts(member, own)
