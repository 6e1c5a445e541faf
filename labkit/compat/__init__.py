"""`import mindspore`, served by labkit."""

from labkit.compat.checking import Finding, check
from labkit.compat.installing import install, uninstall

__all__ = ["Finding", "check", "install", "uninstall"]
