"""Loops other than `Model`'s, each of which writes to a Run."""
