"""Turning the served packages on and off, in this process and in those that it starts."""

import os
import sys
from pathlib import Path

from labkit.compat import old_names
from labkit.compat.facade import Facade, Finder
from labkit.compat.paths import ROOTS
from labkit.runtime import checks
from labkit.runtime.settings import set_context, settings

# Its `sitecustomize` reads these two variables.
_STARTUP = str(Path(__file__).with_name("startup"))
_PROFILE, _PREFIX = "LABKIT_COMPAT_PROFILE", "LABKIT_COMPAT_PREFIX"


def install(profile: str = "classic") -> None:
    """Serve `mindspore` and MindArmour's `MembershipInference`, here and in child processes.

    Args:
        profile: `"classic"` behaves as MindSpore 1.x and 2.0 do, and `"current"` as 2.10 does,
            default weights included. The classic one also puts back names such as `np.float`
            and `collections.Iterable`, which programs of that time use.

    Raises:
        RuntimeError: The real MindSpore is already imported. Nothing is changed.

    >>> install()
    >>> import labkit, mindspore.nn.layer.basic
    >>> mindspore.nn.layer.basic.Dense is labkit.nn.Dense
    True
    >>> uninstall()
    """
    checks.one_of("install", "profile", profile, ("classic", "current"))
    for root in ROOTS:
        if not isinstance(module := sys.modules.get(root), Facade | None):
            raise RuntimeError(
                f"The real {root} is already imported, from {getattr(module, '__file__', 'memory')}"
                ", so labkit has changed nothing. Restart Python, and install labkit's first."
            )
    is_classic = profile == "classic"
    default_init = "normal" if is_classic else "fan_in"
    set_context(profile=profile, default_init=default_init, broadcast_labels=True)
    settings.is_served = True
    (old_names.restore if is_classic else old_names.withdraw)()
    if not is_installed():
        sys.meta_path.insert(0, Finder)
    os.environ.update({_PROFILE: profile, _PREFIX: sys.prefix})
    os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP, *_other_paths()])


def is_installed() -> bool:
    return Finder in sys.meta_path


def uninstall() -> None:
    """Stop serving the packages. What has been imported goes on working, in the same profile."""
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not Finder]
    for name in [name for name, module in sys.modules.items() if isinstance(module, Facade)]:
        del sys.modules[name]
    old_names.withdraw()
    if settings.is_served:
        settings.is_served = settings.broadcast_labels = False
    paths = _other_paths()
    for name in (_PROFILE, _PREFIX, "PYTHONPATH"):
        os.environ.pop(name, None)
    if paths:
        os.environ["PYTHONPATH"] = os.pathsep.join(paths)


def _other_paths() -> list[str]:
    listed = os.environ.get("PYTHONPATH")
    return [path for path in listed.split(os.pathsep) if path != _STARTUP] if listed else []
