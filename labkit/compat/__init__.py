"""`import mindspore`, served by labkit."""

from labkit.compat.checker import Finding, check
from labkit.compat.installer import install, uninstall

__all__ = ["Finding", "check", "install", "uninstall"]
