"""Evidence from inside a network, and the rules that turn it into findings."""

from labkit.diagnostics.diagnosis import add_rule, remove_rule
from labkit.diagnostics.evidence import Evidence, GradientHistory, LayerFacts, Observation
from labkit.diagnostics.rules.base import Rule, Unchecked, rule
from labkit.runs.findings import Finding, Verdict

__all__ = [
    "Evidence",
    "Finding",
    "GradientHistory",
    "LayerFacts",
    "Observation",
    "Rule",
    "Unchecked",
    "Verdict",
    "add_rule",
    "remove_rule",
    "rule",
]
