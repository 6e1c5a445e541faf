"""Membership inference: how much a model reveals about which rows it was trained on."""

from labkit.privacy.auditor import audit
from labkit.privacy.dp_sgd.differential_privacy import DifferentialPrivacy
from labkit.privacy.inference import MembershipInference
from labkit.privacy.references import References
from labkit.privacy.report import AuditReport, EpsilonBound
from labkit.privacy.trainer import unfinished_references

__all__ = [
    "AuditReport",
    "DifferentialPrivacy",
    "EpsilonBound",
    "MembershipInference",
    "References",
    "audit",
    "unfinished_references",
]
