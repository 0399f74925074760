"""Headless Chromium for the tests of pages. A test module imports the `browser` and `open_page` fixtures."""

import shutil
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Page, sync_playwright

NAMES = ("chromium-headless-shell", "chromium")


@dataclass
class Visit:
    page: Page
    errors: list[str] = field(default_factory=list)
    """Uncaught exceptions and console errors, refusals by the content security policy among them."""
    dialogs: list[str] = field(default_factory=list)
    foreign: list[str] = field(default_factory=list)
    """Addresses outside the page's own server (or file) that it asked for. They are blocked."""


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, NAMES)), None)
    if executable is None:
        pytest.fail(f"None of {', '.join(NAMES)} is on PATH. Install one, or run `make test` on Debian.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def open_page(browser):
    """open_page(url, scheme="light" or "dark", width, height) -> Visit.

    The test fails if the page opened a dialog or reached for another server.
    """
    visits = []

    def visit(url, scheme="light", width=1280, height=800):
        page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": height})
        seen = Visit(page)
        visits.append(seen)
        own = urlsplit(url)

        def is_foreign(address):
            return address != url if own.scheme == "file" else urlsplit(address)[:2] != own[:2]

        def block(route):
            seen.foreign.append(route.request.url)
            route.abort()

        def dismiss(dialog):
            seen.dialogs.append(dialog.message)
            dialog.dismiss()

        page.route(is_foreign, block)
        page.on("dialog", dismiss)
        page.on("pageerror", lambda error: seen.errors.append(str(error)))
        page.on("console", lambda line: seen.errors.append(line.text) if line.type == "error" else None)
        page.goto(url)
        return seen

    yield visit
    for seen in visits:
        seen.page.close()
    assert [(seen.dialogs, seen.foreign) for seen in visits] == [([], [])] * len(visits)
