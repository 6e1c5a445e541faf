"""What the rows of the data show: batch by batch, and each over a run."""
