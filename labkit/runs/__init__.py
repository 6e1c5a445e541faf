"""A run as data."""
