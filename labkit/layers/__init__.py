"""Layers and losses, one family a file. Users reach them as `labkit.nn`."""
