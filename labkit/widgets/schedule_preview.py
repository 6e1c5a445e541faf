"""`SchedulePreview`: learning rates before a run, and a designer for them."""

import html
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import ipywidgets

from labkit.analysis import rates
from labkit.analysis.designs import FAMILIES, Design
from labkit.analysis.rate_figures import schedule_figure
from labkit.runtime import checks
from labkit.widgets.board import Board, CopyButton, log_axis_box, row, text_area

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_OWNER = "SchedulePreview"
_DEFAULT_STEPS = 1000
_MOST_STEPS = 2_000_000
_DESIGN = "design"


class SchedulePreview(Board):
    """Plot and overlay schedules, and warn of those that do not fit the run.

    With no source it is a designer: move the sliders, then take `schedule` or copy the code.

    Args:
        sources: Anything that `analysis.learning_rates` reads, or a dict of such by name.
        steps: The run's length. By default that of the longest list; in the designer, 1,000.
        steps_per_epoch: With it, the axis can show epochs.
        design: Show the designer beside the sources.

    >>> SchedulePreview({"short": [0.1] * 3}, steps=5).warnings
    ['short: The list has 3 rates, one for each step, but the run has 5 steps. ...']
    """

    def __init__(
        self,
        *sources: Any,
        steps: int | None = None,
        steps_per_epoch: int | None = None,
        design: bool = False,
    ) -> None:
        super().__init__()
        named = _by_name(sources)
        self._steps_per_epoch = steps_per_epoch
        if steps_per_epoch is not None:
            checks.integer(_OWNER, "steps_per_epoch", steps_per_epoch, 1)
        self._steps = (
            _default_steps(named) if steps is None else checks.integer(_OWNER, "steps", steps, 1)
        )
        # Read now, since an optimizer moves on.
        self._given = {name: rates.read_rates(each, self._steps) for name, each in named.items()}
        is_designing = checks.boolean(_OWNER, "design", design) or not sources
        self._designer = _Designer(self._steps, can_resize=not sources) if is_designing else None
        self._by = ipywidgets.Dropdown(options=("step", "epoch"), description="By")
        self._by.layout.width = "180px"
        self._log_axis, self._code = log_axis_box(), text_area()

    @property
    def schedule(self) -> list[float]:
        """The designed rates, one for each step: give them to an optimizer as its learning rate."""
        return self._design().rates()

    @property
    def code(self) -> str:
        """Python that makes `schedule`."""
        return self._design().code()

    @property
    def frame(self) -> "pd.DataFrame":
        """The rates in the plot, with a column for each curve."""
        return rates.as_frame(self._curves())

    @property
    def warnings(self) -> list[str]:
        """Where a schedule does not fit the run, as when its list is too short."""
        curves = self._curves().items()
        return [f"{name}: {problem}" for name, each in curves for problem in each.problems()]

    def figure(self) -> "Figure":
        """Return the plot as the controls have it now, as a matplotlib figure."""
        curves = {name: each.in_run for name, each in self._curves().items()}
        per_epoch = self._steps_per_epoch if self._by.value == "epoch" else None
        return schedule_figure(curves, per_epoch, self._log_axis.value)

    def _design(self) -> Design:
        if self._designer is None:
            raise RuntimeError(f"{_OWNER} designs a schedule only with no source, or design=True.")
        return self._designer.design()

    def _curves(self) -> dict[str, rates.Rates]:
        curves = {
            name if len(groups) == 1 else f"{name}, {group}": each
            for name, groups in self._given.items()
            for group, each in groups.items()
        }
        if self._designer is not None:
            curves[_DESIGN] = self._design().preview()
        return curves

    def _build(self) -> list[Any]:
        views = [self._by, self._log_axis] if self._steps_per_epoch else [self._log_axis]
        self._redraw_on(views)
        if self._designer is None:
            return [row(*views), self._picture, self._notes]
        self._redraw_on(self._designer.controls)
        self._copy = CopyButton(label="Copy the code")
        controls = row(*self._designer.controls, *views)
        return [controls, self._picture, self._notes, self._code, self._copy]

    def _caption(self) -> str:
        return super()._caption() + self._code.value

    def _refresh(self) -> list[str]:
        if self._designer is not None:
            self._designer.show_what_applies()
            self._code.value = self._copy.text = ""
            self._copy.text = self.code
            style = "margin: 4px 0; line-height: 1.4; white-space: pre-wrap"
            self._code.value = f'<pre style="{style}">{html.escape(self.code)}</pre>'
        return self.warnings


class _Designer:
    def __init__(self, steps: int, can_resize: bool) -> None:
        slider = {"continuous_update": False, "layout": {"width": "385px"}}
        self.family = ipywidgets.Dropdown(
            options=FAMILIES, description="Family", layout=slider["layout"]
        )
        self.steps = ipywidgets.BoundedIntText(
            steps,
            min=1,
            max=max(steps, _MOST_STEPS),
            description="Steps",
            disabled=not can_resize,
            layout=slider["layout"],
        )
        self.peak = ipywidgets.FloatLogSlider(
            0.01, min=-6, max=1, step=0.05, description="Peak", readout_format=".2g", **slider
        )
        self.floor = _percent_slider(1, min=0, max=50, step=0.5, description="Floor", **slider)
        self.warm_up = _percent_slider(0, min=0, max=50, step=0.5, description="Warm-up", **slider)
        self.decay = _percent_slider(
            100, min=5, max=300, step=5, description="Decay over", **slider
        )
        self.power = ipywidgets.FloatSlider(
            2, min=0.25, max=6, step=0.25, description="Power", **slider
        )
        self.drops = ipywidgets.IntSlider(2, min=1, max=8, description="Drops", **slider)
        self.controls = list(vars(self).values())

    def design(self) -> Design:
        peak = float(f"{self.peak.value:.2g}")
        return Design(
            self.family.value,
            self.steps.value,
            peak,
            floor=float(f"{peak * self.floor.value / 100:.3g}"),
            warm_up=int(self.warm_up.value * self.steps.value / 100 + 1e-6),
            decay=self.decay.value / 100,
            power=self.power.value,
            drops=self.drops.value,
        )

    def show_what_applies(self) -> None:
        family = self.family.value
        applies = {self.power: family == "polynomial", self.drops: family == "steps"}
        applies |= dict.fromkeys((self.floor, self.decay), family != "constant")
        for control, does in applies.items():
            control.layout.display = None if does else "none"


def _percent_slider(value: float, **options: Any) -> ipywidgets.FloatSlider:
    """Its value is in percent, since ipywidgets reads a typed "10%" as 10 whatever it shows."""
    return ipywidgets.FloatSlider(value, readout_format=".3g", **options).add_class("lk-percent")


def _by_name(sources: tuple[Any, ...]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for source in sources:
        kind = getattr(source, "__name__", type(source).__name__).strip("<>")
        for name, each in (source if isinstance(source, Mapping) else {kind: source}).items():
            is_taken = str(name) in named or name == _DESIGN
            named[f"{name} {len(named) + 1}" if is_taken else str(name)] = each
    if sources and not named:
        raise ValueError(f"{_OWNER}: the dict of schedules is empty.")
    return named


def _default_steps(named: dict[str, Any]) -> int:
    lengths = [rates.length_of(source) for source in named.values()]
    if named and not any(lengths):
        raise ValueError(f"{_OWNER}: give 'steps', the length of the run.")
    return max(lengths, default=_DEFAULT_STEPS)
