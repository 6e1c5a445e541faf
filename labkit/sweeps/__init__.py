"""Sweeps: training a model with many settings, which Optuna chooses and prunes."""
