"""Turning the served packages on and off, in this process and in those that it starts."""

import dataclasses
import json
import os
import sys
from pathlib import Path

from labkit.compat import old_names
from labkit.compat.facade import Facade, Finder
from labkit.compat.graph_mode import GraphDialect
from labkit.compat.paths import ROOTS
from labkit.compat.profiles import Choice
from labkit.core import dialect
from labkit.integrations import own_loops
from labkit.runtime.settings import set_context, settings

# Its `sitecustomize` serves a child whose Python has this prefix.
_STARTUP = str(Path(__file__).with_name("startup"))
_CHOICE, _PREFIX = "LABKIT_COMPAT_CHOICE", "LABKIT_COMPAT_PREFIX"


def start(choice: Choice) -> None:
    for root in ROOTS:
        if not isinstance(module := sys.modules.get(root), Facade | None):
            raise RuntimeError(
                f"The real {root} is already imported, from {getattr(module, '__file__', 'memory')}"
                ", so labkit has changed nothing. Restart Python, and install labkit's first."
            )
    switch_to(choice)
    settings.is_served = settings.broadcast_labels = True
    dialect.current = GraphDialect()
    old_names.restore()
    if not is_on():
        sys.meta_path.insert(0, Finder)
    serve_children()
    own_loops.follow_cells()


def serve_children() -> None:
    os.environ.update(
        {_PREFIX: sys.prefix, "PYTHONPATH": os.pathsep.join([_STARTUP, *_other_paths()])}
    )


def switch_to(choice: Choice) -> None:
    set_context(profile=choice.profile, default_init=choice.default_init)
    os.environ[_CHOICE] = json.dumps(dataclasses.asdict(choice))


def inherited() -> Choice | None:
    """Return the choice of the process that has started this one."""
    if os.environ.get(_PREFIX) != sys.prefix or _CHOICE not in os.environ:
        return None
    return Choice(**json.loads(os.environ[_CHOICE]))


def is_on() -> bool:
    return Finder in sys.meta_path


def stop() -> None:
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not Finder]
    for name in [name for name, module in sys.modules.items() if isinstance(module, Facade)]:
        del sys.modules[name]
    dialect.current = dialect.Dialect()
    old_names.withdraw()
    own_loops.unfollow_cells()
    if settings.is_served:
        settings.is_served = settings.broadcast_labels = False
    paths = _other_paths()
    for name in (_CHOICE, _PREFIX, "PYTHONPATH"):
        os.environ.pop(name, None)
    if paths:
        os.environ["PYTHONPATH"] = os.pathsep.join(paths)


def _other_paths() -> list[str]:
    listed = os.environ.get("PYTHONPATH")
    return [path for path in listed.split(os.pathsep) if path != _STARTUP] if listed else []
