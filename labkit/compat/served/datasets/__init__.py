"""Named datasets that only MindSpore programs ask for."""

__all__: list[str] = []
