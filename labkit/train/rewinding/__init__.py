"""Going back to any step of a run: snapshots in memory, and replaying the steps between them."""
