"""Optimizers: bare update rules, and what is composed around them once."""
