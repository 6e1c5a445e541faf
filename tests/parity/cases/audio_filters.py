"""The filters of `dataset.audio`."""

import importlib

from tests.parity.table import Table, normal

CASES = Table(is_served=True)


def filter_case(name, arguments, options, ms, random):
    audio = importlib.import_module("mindspore.dataset.audio")
    return [getattr(audio, name)(*arguments, **options)(normal(random, 2, 24) / 2)]


for name, *arguments in (
    ("LFilter", [2.0, 0.5], [3.0, 1.0]),
    ("LFilter", [2.0, 0.5], [9.0, 1.0], False),
    ("Biquad", 0.3, 0.2, 0.1, 1.5, 0.4, 0.2),
    ("LowpassBiquad", 8000, 1500),
    ("HighpassBiquad", 8000, 1500, 0.5),
    ("BassBiquad", 8000, 10.0, 500),
    ("TrebleBiquad", 8000, -6.0),
):
    CASES.add("audio", name, filter_case, *arguments)
