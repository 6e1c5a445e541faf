"""The callbacks and views that `attach` adds to every run in a block."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from labkit.core.scope import scope
from labkit.runs import displays
from labkit.runs.view import View
from labkit.runtime.checks import as_list
from labkit.train.callbacks.base import Callback, as_callbacks

# Given what is attached, makes what follows a program's own loop.
new_follower: Callable[[list[Any]], Any] | None = None
_attached: ContextVar[tuple[Callback | View, ...]] = ContextVar("attached", default=())


@contextlib.contextmanager
def followed_by(follower: Any) -> Iterator[None]:
    """Put another follower of loops in place for the block; None for a loop that shows itself."""
    before, scope.follower = scope.follower, follower
    with contextlib.ExitStack() as stack:
        stack.callback(setattr, scope, "follower", before)
        if before is not None:
            before.stop()
            stack.callback(before.start)
        if follower is not None:
            follower.start()
            stack.push(lambda kind, error, traceback: follower.stop(error))
        yield


@contextlib.contextmanager
def attach(*callbacks: Callback | View) -> Iterator[None]:
    """Add callbacks to each `Model.train` and `Model.fit` in the block, as those of a script.

    A gradient inspector or a view, such as the live plot, also follows a loop of the program's
    own, if that calls a training step or one of labkit's optimizers.

    >>> import numpy as np
    >>> from labkit import LossMonitor, Model, nn
    >>> net = nn.Dense(1, 1, "zeros", "zeros")
    >>> model = Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()))
    >>> with attach(LossMonitor()):
    ...     model.train(1, (np.ones((2, 1)), np.ones((2, 1))))
    epoch: 1 step: 1, loss is 1
    """
    as_callbacks("attach", callbacks)
    token = _attached.set((*_attached.get(), *callbacks))
    views = [each for each in _attached.get() if isinstance(each, View) or each._follows_any_loop]
    try:
        with (
            followed_by(new_follower(views)) if views and new_follower else contextlib.nullcontext()
        ):
            yield
    finally:
        _attached.reset(token)


def with_attached(given: Any) -> tuple[list[Callback], list[View]]:
    """Return the callbacks and the views of a run that was given these."""
    callbacks, listed = as_callbacks("Model", given), as_list(given)
    more = [] if displays.are_hidden() else [each for each in _attached.get() if each not in listed]
    callbacks += [each for each in more if isinstance(each, Callback)]
    return callbacks, [each for each in (*listed, *more) if isinstance(each, View)]
