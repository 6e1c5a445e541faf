"""Running the rules, and keeping what they find."""

import traceback
import warnings

from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.rules import BUILT_IN
from labkit.diagnostics.rules.base import Rule, Unchecked
from labkit.runs.findings import Finding, Verdict
from labkit.runtime import checks

_added: dict[str, Rule] = {}


def add_rule(rule: Rule) -> None:
    """Have every later inspection apply this rule, after the built-in ones.

    It replaces a rule of the same name that was added before, so a notebook's cell can run again.
    """
    checks.instance("add_rule", "rule", rule, Rule, "a function that @rule(...) has decorated")
    _added[rule.name] = rule


def remove_rule(rule: Rule) -> None:
    """Undo `add_rule`."""
    if _added.pop(getattr(rule, "name", ""), None) is None:
        raise ValueError(checks.complaint("remove_rule", "rule", "one that was added", rule))


class Diagnosis:
    """Users' rules count on an inspector's samples, so without one they are left out."""

    def __init__(self, with_added: bool = True) -> None:
        self.notes: list[str] = []
        rules = (*BUILT_IN, *(_added.values() if with_added else ()))
        self._found: dict[Rule, list[Finding]] = {each: [] for each in rules}
        self._unchecked = dict.fromkeys(rules, "no step has been taken")

    @property
    def findings(self) -> list[Finding]:
        explained = {kind for rule, found in self._found.items() if found for kind in rule.explains}
        return [
            each for found in self._found.values() for each in found if each.kind not in explained
        ]

    @property
    def verdict(self) -> Verdict:
        silent = [rule for rule, found in self._found.items() if not found]
        checked = tuple(rule.name for rule in silent if rule not in self._unchecked)
        unchecked = {rule.name: self._unchecked[rule] for rule in silent if rule in self._unchecked}
        return Verdict(tuple(self.findings), checked, unchecked, tuple(self.notes))

    def review(self, evidence: Evidence, changed: str | None = None) -> bool:
        """Run the rules, or those that need the field that has changed. Tell if there is news."""
        evidence.findings, is_new = [], changed is None
        for rule, before in list(self._found.items()):
            if (changed is None or changed in rule.needs) and not (rule.stays and before):
                self._apply(rule, evidence)
                is_new |= self._found.get(rule) != before
            evidence.findings += self._found.get(rule, ())
        return is_new

    def _apply(self, rule: Rule, evidence: Evidence) -> None:
        first = {} if rule.refreshes else {(f.kind, f.layer): f for f in self._found[rule]}
        self._unchecked.pop(rule, None)
        try:
            found = rule._findings_in(evidence)
            self._found[rule] = [first.pop((each.kind, each.layer), each) for each in found]
        except Unchecked as reason:
            self._found[rule], self._unchecked[rule] = [], str(reason)
        except Exception as error:
            del self._found[rule]
            self.notes.append(f"The rule '{rule.name}' failed, and was left out.")
            frames = traceback.extract_tb(error.__traceback__)
            own = [each for each in frames if each.name == rule.name] or frames
            message = f"The rule '{rule.name}' failed, and is left out: {error!r}"
            warnings.warn_explicit(message, UserWarning, own[-1].filename, own[-1].lineno or 0)

    def has_a_hint(self, evidence: Evidence) -> bool:
        """Tell whether the latest sample shows a state that is no finding yet."""
        hints = (rule.hint for rule, found in self._found.items() if rule.hint and not found)
        return bool(evidence.samples) and any(hint(evidence) for hint in hints)
