"""`Rule`: a function from evidence to findings."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

from labkit.diagnostics.evidence import Evidence
from labkit.runs.findings import Finding
from labkit.runtime import checks

# What a run that does not learn may show, whatever its cause.
NOT_LEARNING = ("rate_too_low", "rate_too_high", "vanishing", "no_signal", "one_class")
# And one whose steps throw it about.
UNSTEADY = ("exploding", "dead_units", "loss_spike")

TOO_SHORT, NEEDS_THE_INSPECTOR = "the run is too short", "that takes the inspector"

Judge = Callable[[Evidence], Iterable[Finding]]


class Unchecked(Exception):
    """A rule raises this if it cannot tell. Its text follows "as", such as "the run is short"."""


@dataclasses.dataclass(frozen=True, eq=False)
class Rule:
    """What `rule` returns. Call it with `Evidence` to get its findings as a list."""

    name: str
    judge: Judge
    needs: tuple[str, ...]
    explains: tuple[str, ...]
    stays: bool
    hint: Callable[[Evidence], bool] | None
    refreshes: bool

    def __call__(self, evidence: Evidence) -> list[Finding]:
        try:
            return self._findings_in(evidence)
        except Unchecked:
            return []

    def _findings_in(self, evidence: Evidence) -> list[Finding]:
        for name in self.needs:
            if not getattr(evidence, name):
                raise Unchecked(_why_empty(evidence, name))
        expected = "a Finding"
        found = self.judge(evidence) or ()
        return [checks.instance(self.name, "each result", f, Finding, expected) for f in found]


def rule(
    *,
    needs: Sequence[str] = (),
    explains: Sequence[str] = (),
    stays: bool = False,
    refreshes: bool = False,
    hint: Callable[[Evidence], bool] | None = None,
) -> Callable[[Judge], Rule]:
    """Make a rule of a function that is given `Evidence` and yields `Finding`s.

    A rule runs after each sampled step, and when the run ends. One that needs "gradients" also runs
    after each look at those. Register it with `add_rule`.

    Args:
        needs: Fields of the evidence. The rule does not run while one of them is empty.
        explains: Kinds of finding that are only symptoms of this one, and are left out beside it.
        stays: Keep the first findings for the rest of the run. Otherwise a finding goes when the
            rule no longer yields it.
        refreshes: Show a finding as the rule last yielded it. Otherwise it keeps the step and the
            message that it first had, which belong together.
        hint: Tells whether the latest sample is suspect. If so, two more samples follow soon.
    """
    fields = [field.name for field in dataclasses.fields(Evidence)]
    needed = tuple(checks.one_of("rule", "needs", each, fields) for each in _listed(needs))
    return lambda judge: Rule(
        judge.__name__, judge, needed, _listed(explains), stays, hint, refreshes
    )


def _why_empty(evidence: Evidence, field: str) -> str:
    is_unseen = field in ("samples", "gradients", "updates", "mixing")
    if (is_unseen or evidence.setup.source == "loop") and not evidence.setup.is_inspected:
        return NEEDS_THE_INSPECTOR
    return {
        "passes": "no call of the network could be traced",
        "is_final": "the run has not ended",
    }.get(field, "no update has been sampled")


def _listed(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
