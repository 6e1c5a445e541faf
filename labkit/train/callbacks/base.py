"""The callback protocol: what a run tells its callbacks, and when."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Self

from labkit.runs.view import View
from labkit.runtime import checks
from labkit.runtime.checks import as_list
from labkit.runtime.job import job
from labkit.runtime.pitfalls import refuse

EVENTS = ("begin", "epoch_begin", "step_begin", "step_end", "epoch_end", "end")
_LIKE_AN_EVENT = re.compile(
    r"(on_)?((train|eval|fit|test|val[a-z]*|epoch|step|batch)_){1,2}(begin|start|end)s?"
)


class CallbackParams(dict[str, Any]):
    """The state of a run, by key or by attribute."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(
                f"The run has no {name!r}.{checks.suggestion(name, self)}"
            ) from None

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


class RunContext:
    """What each callback method is given."""

    def __init__(self, original_args: dict[str, Any]) -> None:
        self._original_args: Any = checks.instance(
            "RunContext", "original_args", original_args, dict
        )
        self._stop_requested = False

    def original_args(self) -> Any:
        """Return the state of the run: `cur_epoch_num`, `cur_step_num`, `net_outputs` and more."""
        return self._original_args

    def request_stop(self) -> None:
        """End the run after the step in hand."""
        self._stop_requested = True

    def get_stop_requested(self) -> bool:
        return self._stop_requested


def _forwarding_to(event: str) -> Callable[["Callback", RunContext], None]:
    return lambda self, run_context: getattr(self, event)(run_context)


class Callback:
    """Base class of callbacks. Override the methods that you need, in either spelling.

    The order is `begin`; for each epoch `epoch_begin`, `step_begin` and `step_end` for each step,
    `epoch_end`; then `end`. Those names serve `train` and `eval` alike; `on_train_step_end` and
    `on_eval_step_end` and their like serve one. Validation within `fit` calls only the latter.

    A callback is also a context manager around the run: `__exit__` is called even after an error.
    One with `state_dict()` and `load_state_dict(state)` keeps that state when a run is resumed.
    """

    _saves_the_run = False
    _is_rewound = True  # Otherwise it only records, and a rewind leaves it and its files alone.
    _follows_any_loop = False  # It needs no epochs, and no data.
    _hears_every_step = False  # Even where sinking reports once an epoch.
    _steps_a_scheduler = False  # One of torch's. Any callback of the user's may do so too.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def begin(self, run_context: RunContext) -> None:
        pass

    def epoch_begin(self, run_context: RunContext) -> None:
        pass

    def step_begin(self, run_context: RunContext) -> None:
        pass

    def step_end(self, run_context: RunContext) -> None:
        pass

    def epoch_end(self, run_context: RunContext) -> None:
        pass

    def end(self, run_context: RunContext) -> None:
        pass

    def _before_stopping(self, run_context: RunContext) -> None:
        """The run stops early, and `epoch_end` is next, though the epoch may not be whole."""

    def _before_ending(self, run_context: RunContext) -> None:
        """`end` is next, in which a callback may put other weights in place of the last ones."""

    on_train_begin = _forwarding_to("begin")
    on_train_epoch_begin = _forwarding_to("epoch_begin")
    on_train_step_begin = _forwarding_to("step_begin")
    on_train_step_end = _forwarding_to("step_end")
    on_train_epoch_end = _forwarding_to("epoch_end")
    on_train_end = _forwarding_to("end")
    on_eval_begin = _forwarding_to("begin")
    on_eval_epoch_begin = _forwarding_to("epoch_begin")
    on_eval_step_begin = _forwarding_to("step_begin")
    on_eval_step_end = _forwarding_to("step_end")
    on_eval_epoch_end = _forwarding_to("epoch_end")
    on_eval_end = _forwarding_to("end")


Handler = Callable[[RunContext], Any] | None


class LambdaCallback(Callback):
    """A callback made of functions, each named for its event and given the run's context.

    >>> _ = LambdaCallback(on_train_epoch_end=lambda run: print(run.original_args().net_outputs))
    """

    def __init__(
        self,
        on_train_epoch_begin: Handler = None,
        on_train_epoch_end: Handler = None,
        on_train_step_begin: Handler = None,
        on_train_step_end: Handler = None,
        on_train_begin: Handler = None,
        on_train_end: Handler = None,
        on_eval_epoch_begin: Handler = None,
        on_eval_epoch_end: Handler = None,
        on_eval_step_begin: Handler = None,
        on_eval_step_end: Handler = None,
        on_eval_begin: Handler = None,
        on_eval_end: Handler = None,
    ) -> None:
        for name, function in list(locals().items()):
            if name != "self" and function is not None:
                setattr(self, name, checks.function("LambdaCallback", name, function))


class Listeners:
    """For each event of one phase, the methods that callbacks really define."""

    def __init__(
        self,
        callbacks: Sequence[Callback],
        phase: str,
        plain_names: bool = True,
        wrap: Callable[[Callback, str, Any], Any] = lambda callback, event, method: method,
    ) -> None:
        self._methods = {
            event: [
                wrap(callback, event, getattr(callback, f"on_{phase}_{event}"))
                for callback in callbacks
                if _defines(callback, f"on_{phase}_{event}")
                or (plain_names and _defines(callback, event))
            ]
            for event in EVENTS
        }

    def notify(self, event: str, context: RunContext) -> None:
        for method in self._methods[event]:
            method(context)


def as_callbacks(owner: str, given: Any) -> list[Callback]:
    """Check a `callbacks` argument, which may also hold views, and return its callbacks."""
    expected = "a Callback object or a list of them"
    if hasattr(given, "shape"):
        hint = " Give the inputs and the labels as one tuple, (x, y)."
        raise TypeError(checks.complaint(owner, "callbacks", expected, given) + hint)
    listed = [e for e in as_list(given) if isinstance(e, Callback) or not isinstance(e, View)]
    for each in listed:
        if hint := getattr(each, "_instead_of_a_callback", ""):
            raise TypeError(f"{checks.complaint(owner, 'callbacks', expected, each)} {hint}")
        _check_names(type(checks.instance(owner, "callbacks", each, Callback, expected)))
    return listed


def is_users(callback: Callback) -> bool:
    """Tell a callback that may do anything, such as change the weights or read a checkpoint."""
    is_built_in = type(callback).__module__.startswith("labkit.")
    return isinstance(callback, LambdaCallback) or not is_built_in


def hears_steps(callback: Callback, phase: str = "train") -> bool:
    names = (f"{start}step_{end}" for start in ("", f"on_{phase}_") for end in ("begin", "end"))
    return any(_defines(callback, name) for name in names)


def new_params(facts: dict[str, Any], mode: str, **more: Any) -> CallbackParams:
    """Return the state of a run before its first step. `facts` are the Model's parts."""
    start: dict[str, Any] = {
        "device_number": job.size,
        "cur_step_num": 0,
        "net_outputs": None,
        "metrics": {},
    }
    return CallbackParams(facts, mode=mode, **start, **more)


def _check_names(kind: type) -> None:
    """A method such as Keras's `on_epoch_end` would never run, unless the class calls it itself."""
    members = {name: member for each in kind.__mro__ for name, member in vars(each).items()}
    codes = (getattr(member, "__code__", None) for member in members.values())
    mentioned = {name for code in codes if code is not None for name in code.co_names}
    for name in members.keys() - mentioned:
        is_unknown = callable(members[name]) and not hasattr(Callback, name)
        if is_unknown and _LIKE_AN_EVENT.fullmatch(name):
            hint = checks.suggestion(name, [f"on_train_{event}" for event in EVENTS])
            refuse(f"No run calls {kind.__name__}.{name}.{hint}", TypeError)


def _defines(callback: Callback, name: str) -> bool:
    return name in vars(callback) or getattr(type(callback), name) is not getattr(Callback, name)
