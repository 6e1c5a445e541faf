"""Libraries that only some features need."""

import importlib
import re
import shlex
import sys
from importlib import metadata
from types import ModuleType


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module of one of labkit's extras, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        command = pip_command(*requirements(extra) or [error.name])
        raise ModuleNotFoundError(
            f"{purpose} needs the package {error.name}. Run: {command}", name=error.name
        ) from None


def command_for(extra: str) -> str:
    """Name the extra's own packages, for `labkit[extra]` would fetch a stranger's from PyPI."""
    return pip_command(*requirements(extra))


def pip_command(*arguments: str) -> str:
    """Return a command that installs into this environment, whether or not it is active."""
    return shlex.join([sys.executable, "-m", "pip", "install", *arguments])


def requirements(extra: str) -> list[str]:
    """Return what an extra adds; nothing if labkit runs from a folder without being installed."""
    try:
        declared = metadata.requires("labkit") or []
    except metadata.PackageNotFoundError:
        return []
    pairs = (each.partition(";")[::2] for each in declared)
    return [need.strip() for need, marker in pairs if re.search(rf"extra == .{extra}\b", marker)]


def package_of(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0]
