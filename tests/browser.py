"""Opens a page in Chromium, and fails if it has a script error or asks the network for anything."""

import contextlib
import shutil

import pytest
from playwright.sync_api import sync_playwright

INK = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
    .data.filter((value, index) => index % 4 == 3 && value).length"""


@contextlib.contextmanager
def opened(path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("the pages' tests need Chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as b:
        page, faults = b.new_page(offline=True), []
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", faults.append)
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))
        page.goto(path.as_uri())
        yield page
        assert not faults


def assert_drawn_and_turns(canvas):
    assert canvas.evaluate(INK) > 300
    before = canvas.evaluate("canvas => canvas.toDataURL()")
    canvas.drag_to(canvas, source_position={"x": 20, "y": 20}, target_position={"x": 70, "y": 30})
    assert canvas.evaluate("canvas => canvas.toDataURL()") != before
