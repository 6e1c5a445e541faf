"""Helpers of the browser tests. Screenshots are left in `screenshots/`, to be looked at."""

from pathlib import Path

import pytest

expect = pytest.importorskip("playwright.sync_api").expect

SCREENSHOTS = Path(__file__).parents[2] / "screenshots"


def photograph(locator, name):
    locator.screenshot(path=SCREENSHOTS / f"{name}.png")


def expect_picture(output, count=1):
    expect(output.locator("img")).to_have_count(count)
    for picture in output.locator("img").all():
        expect(picture).to_have_js_property("naturalWidth", 1200)
