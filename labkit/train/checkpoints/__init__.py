"""Saving and loading weights, and resuming a run."""
