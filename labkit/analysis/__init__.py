"""Computations on the results of training. They need no notebook."""
