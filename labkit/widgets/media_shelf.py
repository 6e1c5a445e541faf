"""Which of a run's images and texts the page is sent: one for each name, at its slider's step."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from labkit.runs.media import Media


@dataclasses.dataclass
class MediaShelf:
    chosen: dict[str, int] = dataclasses.field(default_factory=dict)  # Others follow the latest.

    def take_in(self, message: Any) -> None:
        match message:
            case {"media": {"name": str(name), "index": int(index)}} if index >= 0:
                self.chosen = self.chosen | {name: index}
            case {"media": {"name": str(name), "index": None}}:
                self.chosen = {key: each for key, each in self.chosen.items() if key != name}

    def in_view(self, media: Mapping[str, list[Media]]) -> list[tuple[int, Media]]:
        last = {name: len(items) - 1 for name, items in media.items() if items}
        places = {name: min(self.chosen.get(name, last[name]), last[name]) for name in last}
        return [(index, media[name][index]) for name, index in places.items()]

    def state(self, media: Mapping[str, list[Media]]) -> list[dict[str, Any]]:
        return [
            {"name": each.name, "count": len(media[each.name]), "index": index, "step": each.step}
            | _content_of(each)
            for index, each in self.in_view(media)
        ]


def _content_of(media: Media) -> dict[str, Any]:
    try:
        return {"text": media.text, "png": media.png}
    except OSError:
        return {"text": "The file of this image is missing.", "png": None}
