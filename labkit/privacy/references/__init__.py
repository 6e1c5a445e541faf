"""Reference models: how they are trained, and what they say about each row."""
