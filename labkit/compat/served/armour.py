"""What labkit has of MindArmour."""

from labkit.privacy import MembershipInference

__all__ = ["MembershipInference"]
