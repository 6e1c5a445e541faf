"""Batches for a run: where they come from, and where the run stands in them."""
