"""Reference networks, written from their papers with labkit's public API."""

__all__: list[str] = []
