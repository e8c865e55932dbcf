"""Opens a report in headless Chromium and says what happened.

Chromium is looked for in ``RUNOUT_CHROMIUM``, then on the PATH. Without one the calling test is
skipped, unless ``CI`` is set. If ``RUNOUT_FIREFOX`` names a Firefox, that is used instead.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, sync_playwright

DESKTOP, PHONE = 1280, 390
_NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
_FINISHED = "body[data-drawn], body:not(:has(.plot))"
_UNFOLD = """async () => {
    for (const fold of document.querySelectorAll("details")) fold.open = true;
    await window.drawShown?.();
}"""


@dataclass(frozen=True)
class Visit:
    errors: list[str]  # console errors and uncaught exceptions
    requests: list[str]  # every address asked for, other than the report's own
    charts: int  # those with at least one series drawn
    text: str  # all that is visible, the labels inside charts included
    overflows: bool  # whether the page as a whole scrolls sideways


def visit(report: Path, *, width: int = DESKTOP, screenshot: Path | None = None) -> Visit:
    """Load the report, wait for its charts and look at it."""
    with opened(report, width=width) as (page, errors, requests):
        if screenshot:
            page.screenshot(path=screenshot, full_page=True)
        return Visit(
            errors=errors,
            requests=requests,
            charts=page.locator(".plot:has(.trace)").count(),
            text=page.inner_text("body"),
            overflows=page.evaluate("document.documentElement.scrollWidth") > width,
        )


@contextmanager
def opened(report: Path, *, width: int = DESKTOP) -> Iterator[tuple[Page, list[str], list[str]]]:
    """A report's live page, unfolded, with the lists in which its errors and requests collect."""
    with browsing(report.resolve().as_uri(), width=width) as (page, errors, requests):
        page.wait_for_selector(_FINISHED, timeout=90_000)
        page.evaluate(_UNFOLD)
        yield page, errors, requests


@contextmanager
def browsing(address: str, *, width: int = DESKTOP) -> Iterator[tuple[Page, list[str], list[str]]]:
    """As ``opened``, for a file's address or that of a server on this computer."""
    with launched() as browser, tab(browser, address, width=width) as seen:
        yield seen


@contextmanager
def launched() -> Iterator[Browser]:
    firefox = os.environ.get("RUNOUT_FIREFOX")
    executable = firefox or _chromium()
    with sync_playwright() as playwright:
        # This channel drives a stock Firefox, by WebDriver BiDi.
        kind, channel = (
            (playwright.firefox, "moz-firefox") if firefox else (playwright.chromium, None)
        )
        with kind.launch(executable_path=executable, channel=channel) as browser:
            yield browser


@contextmanager
def tab(
    browser: Browser, address: str, *, width: int = DESKTOP
) -> Iterator[tuple[Page, list[str], list[str]]]:
    """As ``browsing``, in a browser that several tests share."""
    errors: list[str] = []
    requests: list[str] = []
    size, offline = {"width": width, "height": 850}, address.startswith("file:")
    with browser.new_context(viewport=size, offline=offline) as context:
        page = context.new_page()
        page.on("console", lambda line: errors.append(line.text) if line.type == "error" else None)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda sent: None if sent.url == address else requests.append(sent.url))
        page.goto(address, timeout=90_000)
        yield page, errors, requests


def _chromium() -> str:
    found = os.environ.get("RUNOUT_CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
    if found:
        return found
    reason = "No Chromium found: install one, or set RUNOUT_CHROMIUM to its path."
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
