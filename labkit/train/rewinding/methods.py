"""What `Model` does to go back, and to go on."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from labkit.runs.keeper import Keeper
from labkit.runs.values import checked_name, plain_settings
from labkit.runtime import checks
from labkit.train.callbacks.attachments import with_attached
from labkit.train.callbacks.base import as_callbacks
from labkit.train.course import Course
from labkit.train.fit import Parts
from labkit.train.loop import TrainingLoop
from labkit.train.rewinding import retrace
from labkit.train.rewinding.branch import Branch, fit_of_a_branch
from labkit.train.rewinding.timeline import RewindError
from labkit.train.settings.summary import Explanation
from labkit.train.tracebacks import ShortTracebacks


class Rewinding:
    """Methods of `Model`."""

    _course: Course
    _loop: TrainingLoop | None = None  # While training.
    _explanation = Explanation("This model has not trained yet.")

    def rewind(self, step: int) -> None:
        """Put the model back as it was after this step of its history, bit for bit.

        That covers the weights, the optimizer, the loss scale, the random generators, the callbacks
        and the place in the data. `history` then ends at the step, and `run` stays whole. Until the
        model trains again, it can still go to any other step, also a later one.

        Raises:
            RewindError: If the step cannot be reached exactly. The model is left as it is, and the
                error names the steps that can be reached.
        """
        self._check_is_idle("rewind it")
        with ShortTracebacks():
            retrace.rewind(self._parts(), step, self._driving)

    def resume(
        self,
        *,
        multiplier: float | None = None,
        callbacks: Any = None,
        name: str | None = None,
        settings: Any = None,
    ) -> None:
        """Finish a run that was rewound, as its child. With nothing changed, it ends as that did.

        Whatever you have changed since `rewind` holds: a rate, a weight, a layer's setting.

        Args:
            multiplier: A factor on the learning rate from here on. Without it, the changes that
                were made with the live plot's slider are repeated.
            callbacks: More callbacks or views, beside those that the run had.
            name, settings: The new run's name, and settings to add to those that it had.
        """
        owner = "Model.resume"
        self._check_is_idle("resume it")
        if (rewound := self._course.timeline.rewound) is None:
            legs = self._course.timeline.legs
            hint = f" To go on from the latest, call model.rewind({legs[-1].last})." if legs else ""
            raise RuntimeError(f"{owner} goes on from the step that rewind has gone to.{hint}")
        if multiplier is not None:
            multiplier = checks.number(owner, "multiplier", multiplier, above=0)
        as_callbacks(owner, callbacks)
        before, (more, views) = rewound.leg.fit, with_attached(callbacks)
        fit = fit_of_a_branch(
            rewound,
            checked_name(owner, name),
            callbacks=[*before.callbacks, *(each for each in more if each not in before.callbacks)],
            views=[*before.views, *views],
            settings=before.settings | plain_settings(owner, settings),
        )
        with ShortTracebacks():
            self._run_loop(Branch(fit, self._parts(), multiplier, is_paused=False))

    def _parts(self) -> Parts:
        raise NotImplementedError

    def _check_is_idle(self, action: str) -> None:
        if self._loop is not None:
            raise RuntimeError(f"This model is training already; a callback cannot {action}.")

    def _run_loop(self, loop: TrainingLoop) -> None:
        """Run it, and then each branch that the user asks for in the plot."""
        while True:
            controls = loop.writer.controls
            try:
                with self._driving(loop):
                    loop.run()
                if controls.rewind is None:
                    return
                branch = self._branch_from(loop, controls.rewind)
            except BaseException:
                if controls.rewind is not None:  # The plot waits for a branch that will not come.
                    controls.rewind = None
                    for view in (each for each in loop.views if each._shows_progress):
                        view.close(loop.writer.run)
                raise
            finally:
                self._explanation = Explanation(loop.stepper.explanation())
            loop = branch

    def _branch_from(self, loop: TrainingLoop, step: int) -> Branch:
        try:
            self.rewind(step)
        except RewindError as error:
            self.rewind(loop.writer.steps)
            warnings.warn(f"{error} The run stays at its latest step.", stacklevel=4)
        rewound = self._course.timeline.rewound
        assert rewound is not None
        views = [each for each in loop.views if not isinstance(each, Keeper)]
        multiplier = rewound.leg.multiplier_after(rewound.snapshot.step - 1)
        return Branch(fit_of_a_branch(rewound, views=views), self._parts(), multiplier, True)

    @contextlib.contextmanager
    def _driving(self, loop: TrainingLoop) -> Iterator[None]:
        self._loop = loop
        try:
            yield
        finally:
            self._loop = None
