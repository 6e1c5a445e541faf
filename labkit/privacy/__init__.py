"""How much a model reveals about the rows that it was trained on, and how to reveal less."""

from labkit.privacy.armour.inference import MembershipInference
from labkit.privacy.auditor import audit
from labkit.privacy.defences import compare_defences
from labkit.privacy.dp_sgd.differential_privacy import DifferentialPrivacy
from labkit.privacy.references.table import References
from labkit.privacy.references.trainer import unfinished_references
from labkit.privacy.report.comparison import AuditComparison, compare
from labkit.privacy.report.report import AuditReport, EpsilonBound

__all__ = [
    "AuditComparison",
    "AuditReport",
    "DifferentialPrivacy",
    "EpsilonBound",
    "MembershipInference",
    "References",
    "audit",
    "compare",
    "compare_defences",
    "unfinished_references",
]
