"""The callback protocol, and the built-in callbacks."""
