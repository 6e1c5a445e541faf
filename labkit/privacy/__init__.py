"""Membership inference: how much a model reveals about which rows it was trained on."""

from labkit.privacy.armour.inference import MembershipInference
from labkit.privacy.auditor import audit
from labkit.privacy.dp_sgd.differential_privacy import DifferentialPrivacy
from labkit.privacy.references.table import References
from labkit.privacy.references.trainer import unfinished_references
from labkit.privacy.report.report import AuditReport, EpsilonBound

__all__ = [
    "AuditReport",
    "DifferentialPrivacy",
    "EpsilonBound",
    "MembershipInference",
    "References",
    "audit",
    "unfinished_references",
]
