"""Helpers of the browser tests. Screenshots are left in `screenshots/`, to be looked at."""

from pathlib import Path

import pytest

expect = pytest.importorskip("playwright.sync_api").expect

SCREENSHOTS = Path(__file__).parents[2] / "screenshots"
SLIDER_HANDLE = ".noUi-handle, .ui-slider-handle"  # In ipywidgets 8, and in 7.


def photograph(locator, name):
    locator.screenshot(path=SCREENSHOTS / f"{name}.png")


def expect_picture(output, count=1, width=800):
    expect(output.locator("img")).to_have_count(count)
    for picture in output.locator("img").all():
        expect(picture).to_have_js_property("naturalWidth", 1.5 * width)


def expect_to_keep_its_keys(control):
    """Press keys that JupyterLab takes as shortcuts. The arrows end one step further on."""
    page = control.page
    cells = page.locator(".jp-Notebook .jp-Cell").count()
    control.focus()
    for key in ("ArrowDown", "ArrowUp", "ArrowLeft", "ArrowRight", "ArrowRight", *"addm"):
        page.keyboard.press(key)
    page.wait_for_timeout(100)  # JupyterLab holds a shortcut back, to see whether it types text.
    assert control.evaluate("control => control === document.activeElement")
    assert page.locator(".jp-Notebook .jp-CodeCell").count() == cells
