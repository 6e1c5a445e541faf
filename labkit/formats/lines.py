"""Text files as numbered lines, each with its place in the file's bytes."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MOST_LINE_CHARACTERS = 1 << 24

# These codecs would add a mark to each line that is encoded again, to be measured.
_UNMARKED = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
_OTHER_KINDS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook or another Office file. Save it as CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it",
    b"version https://git-lfs.": "a Git LFS pointer. Run 'git lfs pull'",
}


class Line(NamedTuple):
    number: int
    start: int
    stop: int
    text: str  # With its line ending.


class TextFile:
    """A byte-order mark settles the encoding. Without one it is `encoding`, or else UTF-8."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        from bs4.dammit import EncodingDetector

        self.path = path
        with path.open("rb") as file:
            head = file.read(32).ljust(32)  # So that a mark with no text after it counts too.
        for signature, kind in _OTHER_KINDS.items():
            if head.startswith(signature):
                raise ValueError(f"{path} is not text: it is {kind}.")
        rest, marked = EncodingDetector.strip_byte_order_mark(head)
        self._start = len(head) - len(rest)
        named = codecs.lookup(marked or encoding or "utf-8").name
        self.encoding = _UNMARKED.get(named, named)

    def lines(self) -> Iterator[Line]:
        """Yield every line, whether it ends in LF, CRLF or CR."""
        with self.path.open("rb") as file:
            start = file.seek(self._start)
            # Bytes that cannot be decoded are let through, to be found in their own line.
            decoded = io.TextIOWrapper(file, self.encoding, "surrogateescape", newline="")
            number = 1
            try:
                while text := decoded.readline(MOST_LINE_CHARACTERS + 1):
                    stop = start + len(text.encode(self.encoding))
                    if "\0" in text or len(text) > MOST_LINE_CHARACTERS:
                        raise self._not_a_line(number, text)
                    yield Line(number, start, stop, text)
                    number, start = number + 1, stop
            except UnicodeError as error:
                place = "" if isinstance(error, UnicodeEncodeError) else " or later"
                raise ValueError(
                    f"{self.path}, line {number}{place}: the text is not valid {self.encoding}. "
                    "Save the file as UTF-8, or name its encoding, such as encoding='cp1252' for "
                    "Windows in Western Europe and the Americas."
                ) from None
            if start != file.tell():
                raise ValueError(
                    f"{self.path}: lines in {self.encoding} cannot be read one at a time. Save "
                    "the file as UTF-8."
                )

    def _not_a_line(self, number: int, text: str) -> ValueError:
        if "\0" in text:
            return ValueError(
                f"{self.path}, line {number}: found a zero byte, so the file is damaged or is not "
                f"{self.encoding} text. If it is UTF-16, give encoding='utf-16-le' or 'utf-16-be'."
            )
        return ValueError(
            f"{self.path}, line {number} is longer than {MOST_LINE_CHARACTERS:,} characters. "
            "Break it into lines."
        )
