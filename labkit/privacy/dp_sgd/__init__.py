"""Private training: Poisson sampling, a clipped gradient for each row, and Gaussian noise."""
