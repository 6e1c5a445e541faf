"""Choosing the profile in a notebook, whose program arrives one cell at a time."""

import dataclasses
import functools
import os
import re
import sys
from itertools import chain
from typing import Any

from labkit.compat import service
from labkit.compat.evidence import Clue, Reader
from labkit.compat.profiles import choose
from labkit.runtime.settings import settings

_ONLY_WRITTEN = re.compile(r"\s*%%(write)?file\b")
_WORD = re.compile(r"\"[^\"]*\"|'[^']*'|\S+")
_followers: list["_Follower"] = []


def running_shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def follow(shell: Any) -> None:
    _followers.append(_Follower(shell))


def stop_following() -> None:
    while _followers:
        _followers.pop().detach()


class _Follower:
    """Before each cell and each `%run`, chooses again from all that it has seen.

    It says nothing until MindSpore is first called: the cells before, often only imports, do not
    depend on the profile.
    """

    def __init__(self, shell: Any) -> None:
        self._shell, self._reader = shell, Reader()
        self._of_cells: dict[str, list[Clue]] = {}  # An edited cell takes its old clues back.
        self._of_script: list[Clue] = []
        self._choice, self._has_spoken = choose([]), False
        self._run = shell.find_line_magic("run")

        @functools.wraps(self._run)
        def run(line: str = "", *args: Any, **kwargs: Any) -> Any:
            self._before_script(line)
            return self._run(line, *args, **kwargs)

        shell.register_magic_function(run, "line", "run")
        shell.events.register("pre_run_cell", self._before_cell)
        # The rest of the cell that is loading labkit.
        request = shell.get_parent() if hasattr(shell, "get_parent") else {}
        code = shell.history_manager.input_hist_raw[-1]
        self._read_cell(code, request.get("metadata", {}).get("cellId"))

    def detach(self) -> None:
        self._shell.register_magic_function(self._run, "line", "run")
        self._shell.events.unregister("pre_run_cell", self._before_cell)

    def _before_cell(self, info: Any) -> None:
        self._read_cell(info.raw_cell, info.cell_id)

    def _read_cell(self, code: str, cell_id: str | None) -> None:
        if not _ONLY_WRITTEN.match(code):
            had_calls = self._reader.has_calls
            self._of_cells[cell_id or code] = self._reader.read_cell(code)
            self._choose(self._reader.has_calls, had_calls)

    def _before_script(self, line: str) -> None:
        reader, self._of_script = Reader(), []
        for word in _WORD.findall(line):
            name = os.path.expanduser(word.strip("'\""))
            if script := next(filter(os.path.isfile, (name, f"{name}.py")), None):
                self._of_script = reader.read_program(script)
                break
            if re.search(rf"(^|\s)-m\s+{re.escape(word)}", line):
                self._of_script = reader.read_program(name, is_module=True)
                break
        self._choose(reader.has_calls, self._reader.has_calls)

    def _choose(self, will_call: bool, cells_have_called: bool) -> None:
        before, chosen = (settings.profile, settings.default_init), self._choice
        if settings.profile != chosen.profile:  # The user has set it.
            return
        self._choice = choice = choose([*self._of_script, *chain(*self._of_cells.values())])
        if settings.default_init != chosen.default_init:  # Or this.
            choice = dataclasses.replace(choice, default_init=settings.default_init)
            self._choice = dataclasses.replace(choice, default_init=chosen.default_init)
        service.switch_to(choice)
        is_changed = (choice.profile, choice.default_init) != before
        if is_changed if self._has_spoken else will_call:
            is_late = is_changed and cells_have_called
            advice = " Run the earlier cells again, so that it holds for them too." * is_late
            print(choice.account("labkit.compat.install(PROFILE)") + advice)
            self._has_spoken = True
