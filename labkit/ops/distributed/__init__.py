"""Operators across ranks."""
