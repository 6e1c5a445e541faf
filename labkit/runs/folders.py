"""The folder in which runs are kept."""

import os
from pathlib import Path

from labkit.runtime.notebook import in_notebook
from labkit.runtime.settings import settings

_DEFAULT = "labkit-runs"


def chosen_folder() -> Path | bool | None:
    """Return what `set_context` or the environment says. True is the default folder."""
    choice = os.environ.get("LABKIT_RUNS") or None if settings.runs is None else settings.runs
    if not isinstance(choice, str):
        return choice
    words = {"0": False, "false": False, "off": False, "1": True, "true": True, "on": True}
    return words.get(choice.lower(), Path(choice).expanduser().absolute())


def usual_folder() -> Path:
    """Return the folder that is read unless another is named."""
    return choice if isinstance(choice := chosen_folder(), Path) else Path(_DEFAULT).absolute()


def folder_to_keep_in() -> Path | None:
    """A notebook's runs are kept unasked, and a script's are not."""
    choice = chosen_folder()
    return usual_folder() if (in_notebook() if choice is None else choice) else None


def make_folder(folder: Path) -> None:
    """A folder that exists already may hold the user's own files, which git must go on seeing."""
    is_ours = folder.name == _DEFAULT or not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    if is_ours and not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n")
