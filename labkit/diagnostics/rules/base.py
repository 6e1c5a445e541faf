"""`Rule`: a function from evidence to findings."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

from labkit.diagnostics.evidence import Evidence
from labkit.runs.findings import Finding
from labkit.runtime import checks

Judge = Callable[[Evidence], Iterable[Finding]]


@dataclasses.dataclass(frozen=True, eq=False)
class Rule:
    """What `rule` returns. Call it with `Evidence` to get its findings as a list."""

    name: str
    judge: Judge
    needs: tuple[str, ...]
    explains: tuple[str, ...]
    stays: bool
    hint: Callable[[Evidence], bool] | None

    def __call__(self, evidence: Evidence) -> list[Finding]:
        if not all(getattr(evidence, name) for name in self.needs):
            return []
        expected = "a Finding"
        found = self.judge(evidence) or ()
        return [checks.instance(self.name, "each result", f, Finding, expected) for f in found]


def rule(
    *,
    needs: Sequence[str] = (),
    explains: Sequence[str] = (),
    stays: bool = False,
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
        hint: Tells whether the latest sample is suspect. If so, two more samples follow soon.
    """
    fields = [field.name for field in dataclasses.fields(Evidence)]
    needed = tuple(checks.one_of("rule", "needs", each, fields) for each in _listed(needs))
    return lambda judge: Rule(judge.__name__, judge, needed, _listed(explains), stays, hint)


def _listed(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
