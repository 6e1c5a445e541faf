"""Programs take the standard library's `logging` from `mindspore.log`, which imports it."""

import logging

__all__ = ["logging"]
