"""Metrics: figures accumulated over the batches of an evaluation."""
