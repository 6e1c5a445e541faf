"""Trying a network on inputs without a trace, which is what compiling it tells a program."""

import contextlib
import copy
import io
from typing import Any

from labkit.core.scope import scope
from labkit.runtime.seeds import generators_restored


def rehearse(network: Any, inputs: tuple[Any, ...], named: dict[str, Any]) -> None:
    """Run a copy, so that bad shapes and types raise, and no weight or statistic moves."""
    network, inputs, named = copy.deepcopy((network, inputs, named))
    before = scope.call_taps, scope.update_taps, scope.summaries, scope.is_rehearsal
    scope.call_taps, scope.update_taps, scope.summaries, scope.is_rehearsal = (), (), {}, True
    try:
        with generators_restored(), contextlib.redirect_stdout(io.StringIO()):
            network(*inputs, **named)
    finally:
        scope.call_taps, scope.update_taps, scope.summaries, scope.is_rehearsal = before
