"""`install`: serving `mindspore` in the profile that the user names, or that the program shows."""

import multiprocessing
import sys

from labkit.compat import notebook, service
from labkit.compat.evidence import Reader
from labkit.compat.profiles import Choice, choose
from labkit.runtime import checks


def install(profile: str | None = None) -> None:
    """Serve `mindspore` and MindArmour's privacy tools, here and in child processes.

    It also puts back names such as `np.float` and `collections.Iterable`, which old programs use.

    Args:
        profile: `"classic"` behaves as MindSpore 1.x and 2.0 do, and `"current"` as 2.10 does,
            default weights included. Without it, a profile that is installed stays. Otherwise the
            names in the running script, or in a notebook's cells, decide, and one line says how.

    Raises:
        RuntimeError: The real MindSpore is already imported. Nothing is changed.

    >>> install("classic")
    >>> import labkit, mindspore.nn.layer.basic
    >>> mindspore.nn.layer.basic.Dense is labkit.nn.Dense
    True
    >>> uninstall()
    """
    if profile is not None:
        checks.one_of("install", "profile", profile, ("classic", "current"))
        service.start(Choice.named(profile))
        notebook.stop_following()
    elif service.is_on():
        return
    elif (inherited := service.inherited()) is not None and inherited.reason is None:
        service.start(inherited)
    elif (shell := notebook.running_shell()) is not None:
        service.start(choose([]))
        notebook.follow(shell)
    else:
        _install_for_the_script(inherited)


def uninstall() -> None:
    """Stop serving the packages. What has been imported goes on working, in the same profile."""
    notebook.stop_following()
    service.stop()


def _install_for_the_script(inherited: Choice | None) -> None:
    """A worker goes with its parent, but a script that a launcher starts speaks for itself."""
    script = getattr(sys.modules["__main__"], "__file__", None)
    is_worker = inherited is not None and multiprocessing.parent_process() is not None
    clues = [] if script is None or is_worker else Reader().read_program(script)
    choice = inherited if inherited is not None and not clues else choose(clues)
    service.start(choice)
    if choice != inherited:
        print(choice.account("labkit.compat.install(PROFILE)"), file=sys.stderr)
