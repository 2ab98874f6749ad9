"""Real Chromium on the daemon's pages. A console error or a request that leaves loopback fails the test."""

import os
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.daemon import TOKEN
from tests.support.outside import library, program, unavailable

AXE_CORE = Path(__file__).resolve().parents[2] / ".ci/node_modules/axe-core/axe.min.js"
PATIENCE_MS = 120_000  # it guards against hangs, not slowness
FLAGS = ["--enable-unsafe-swiftshader", "--disable-background-networking"]
DESKTOP, PHONE = {"width": 1440, "height": 900}, {"width": 390, "height": 844}


@contextmanager
def chromium():
    playwright, path = library("playwright.sync_api"), program("chromium")
    playwright.expect.set_options(timeout=PATIENCE_MS)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


def expect(subject):
    return library("playwright.sync_api").expect(subject)


@contextmanager
def tab(browser, sign_in_at=None, tolerated=()):
    """`tolerated` holds parts of the console errors that the test provokes."""
    context = browser.new_context(viewport=DESKTOP)
    context.set_default_timeout(PATIENCE_MS)
    page, errors, hosts = context.new_page(), [], set()
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    context.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    try:
        if sign_in_at:
            page.goto(f"{sign_in_at}/?token={TOKEN}")
        yield page
    finally:
        context.close()
    assert [error for error in errors if not any(part in error for part in tolerated)] == []
    assert hosts <= {"127.0.0.1", None}


def settle(page):
    """Wait until the late parts of a page have come and its pictures are drawn."""
    expect(page.locator("[data-pending], #behind, [aria-busy]")).to_have_count(0)
    expect(page.locator(".picture:visible:not([data-state=drawn])")).to_have_count(0)


def serious_violations(page):
    """What axe-core finds, as rule -> the first element that breaks it."""
    script = Path(os.environ.get("AXE_CORE", AXE_CORE))
    if not script.exists():
        unavailable("needs axe-core: npm install --no-save --prefix .ci axe-core@4")
    if not page.evaluate("'axe' in window"):
        page.evaluate(script.read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
    return {
        each["id"]: each["nodes"][0]["html"] for each in found if each["impact"] in ("serious", "critical")
    }
