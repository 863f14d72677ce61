"""A page in a real browser, offline."""

import contextlib
import os
import shutil
import time
from pathlib import Path

import pytest


@contextlib.contextmanager
def opened(path):
    """Fails if the page raises, asks for anything from elsewhere, or has turned text into an image."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        assert not os.environ.get("REQUIRE_TOOLS")
        pytest.skip("needs chromium")
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        page, faults = playwright.chromium.launch(executable_path=chromium).new_page(offline=True), []
        for event in ("pageerror", "dialog", "requestfailed"):
            page.on(event, lambda fault: faults.append(fault))
        expect.set_options(timeout=60_000)
        page.goto(Path(path).resolve().as_uri(), timeout=120_000)
        yield page, expect
        assert (faults, page.locator("img").count()) == ([], 0)


_FITS = """([width, isDark]) => {
  const shade = (colour) => colour.match(/\\d+/g).slice(0, 3).reduce((sum, each) => sum + Number(each), 0) < 380;
  const charts = [...document.querySelectorAll(".js-plotly-plot")].filter((each) => each.offsetWidth);
  const box = (chart, name) => chart.querySelector(name)?.getBoundingClientRect();
  return document.documentElement.scrollWidth <= width
    && shade(getComputedStyle(document.body).backgroundColor) === isDark
    && charts.length > 0
    && charts.every((each) => shade(getComputedStyle(each.querySelector(".main-svg")).backgroundColor) === isDark)
    && charts.every((each) => !box(each, ".legend") || box(each, ".legend").top >= box(each, ".modebar").bottom);
}"""


def fits(page, width, scheme):
    """Nothing is wider than the window, page and charts have the scheme's colours, and no toolbar covers a legend."""
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    deadline = time.monotonic() + 60  # The page's own policy forbids the script by which Playwright would wait.
    while not page.evaluate(_FITS, [width, scheme == "dark"]):
        assert time.monotonic() < deadline, (width, scheme)
        page.wait_for_timeout(100)
