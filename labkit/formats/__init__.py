"""File codecs, on bytes and NumPy."""
