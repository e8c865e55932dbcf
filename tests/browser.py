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

from runout.data import content
from runout.report import render

DESKTOP, PHONE = 1280, 390
_A4 = {"width": 688, "height": 1016}  # inside the margins
_CLIPPED = Path(__file__).with_name("clipped.js").read_text(encoding="utf-8")
# The headless shell is the same engine without the toolbars, which cost over a second a window.
_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "chrome")
# The panel that opens with a download would take the keys that are pressed next.
_PREFERENCES = {"browser.download.alwaysOpenPanel": False}
# WebDriver BiDi cannot pick a folder.
_AS_IF_PICKED = """(input, files) => {
  const picked = new DataTransfer();
  for (const [name, text] of files) picked.items.add(new File([text], name));
  input.files = picked.files;
  input.dispatchEvent(new Event("change"));
}"""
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
    clipped: list[str]  # texts that cannot be read whole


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
            clipped=page.evaluate(_CLIPPED),
        )


@contextmanager
def phone(folder: Path) -> Iterator[Page]:
    """A narrow page to `show` reports in. None of them may raise an error or make a request."""
    chart = content.Chart("", "", "", "", [])
    html = render(content.Page("", "", sections=[content.Section("", [chart])]))
    (folder / "report.html").write_text(html, encoding="utf-8")
    with opened(folder / "report.html", width=PHONE) as (page, errors, requests):
        yield page
        assert (errors, requests) == ([], [])


def show(page: Page, report: content.Page, *, unfold: bool = True) -> None:
    """Put another report into an open one. That saves loading the scripts again."""
    html = render(report)
    body = html[html.index("<body>") :].partition("<script>")[0]
    page.evaluate("document.body.innerHTML = ''; dispatchEvent(new Event('afterprint'))")
    page.set_viewport_size({"width": PHONE, "height": 850})
    page.emulate_media(media="null")
    page.evaluate("body => { document.body.innerHTML = body; }", body)
    page.evaluate(_UNFOLD if unfold else "drawShown()")


def layout_faults(page: Page) -> list[str]:
    """What is clipped or not drawn on the phone, and then on A4, where the page is left."""
    faults = page.evaluate(_CLIPPED)
    for plot in page.locator(".plot:visible:not(:has(.trace, .network, .prediction))").all():
        faults.append(f"not drawn: {plot.get_attribute('aria-label')}")
    # As in a browser's own printing, the event comes first and the paper's size after it.
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    page.set_viewport_size(_A4)
    faults += [f"on A4, {fault}" for fault in page.evaluate(_CLIPPED)]
    if page.evaluate("document.querySelector('header').offsetHeight") > _A4["height"]:
        faults.append("on A4, the first screen is longer than a page")
    return faults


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
        with kind.launch(
            executable_path=executable,
            channel=channel,
            args=[] if firefox else ["--disable-gpu"],  # one that is emulated only costs time
            firefox_user_prefs=_PREFERENCES,
        ) as browser:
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


def pick_folder(page: Page, folder: Path) -> None:
    picker = page.locator("[webkitdirectory]")
    if os.environ.get("RUNOUT_FIREFOX"):
        files = [[f"{folder.name}/{own.name}", own.read_text()] for own in sorted(folder.iterdir())]
        picker.evaluate(_AS_IF_PICKED, files)
    else:
        picker.set_input_files(folder)


def _chromium() -> str:
    found = os.environ.get("RUNOUT_CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
    if found:
        return found
    reason = "No Chromium found: install one, or set RUNOUT_CHROMIUM to its path."
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
