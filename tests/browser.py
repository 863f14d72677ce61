"""A page in a real browser, offline."""

import contextlib
import os
import shutil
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
