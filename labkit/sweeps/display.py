"""What shows a sweep's progress: the board in a notebook, or a bar on a terminal."""

import sys
from typing import Any, Self

from labkit.analysis.bars import progress_bar
from labkit.runtime.notebook import in_notebook
from labkit.sweeps.result import Sweep


class Display:
    def __init__(self, result: Sweep, progress: bool) -> None:
        self._result, self._progress = result, progress
        self._board: Any = None

    def __enter__(self) -> Self:
        search = self._result._search
        is_terminal = not in_notebook() and sys.stderr is not None and sys.stderr.isatty()
        is_shown = self._progress and is_terminal
        self._bar = progress_bar("Trials", search.planned, is_shown, initial=search.ended_before)
        if self._progress and in_notebook():
            self._board = self._result._the_board()
            self._board.open()
        return self

    def update(self) -> None:
        search = self._result._search
        if self._board is not None:
            self._board.update()
        if not self._bar.disable:
            self._bar.update(search.planned - search.left - len(search.running) - self._bar.n)

    def __exit__(self, kind: Any, *_: object) -> None:
        self._bar.close()
        if self._board is not None:
            ending = "Stopped" if self._result._search.left else "Finished"
            endings = {None: ending, KeyboardInterrupt: "Interrupted"}
            self._board.close(endings.get(kind, "Failed"))
