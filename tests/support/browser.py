import shutil
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from accounts.models import User
from tests.support.stack import eventually

MARKUP = "<img/src=x/onerror=document.title='taken'>"
_PROGRAM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
_NO_OTHER_HOST = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
needs_browser = pytest.mark.skipif(_PROGRAM is None, reason="Chromium is not installed")


def staff(role):
    return User.objects.create_user(f"{role}-person", password="secret", is_staff=True, role=role)


def follow(control):
    """Click what leads to another page, and wait for all of that page.

    A bare click returns when the first bytes have come, and then half a table may be read.
    """
    with control.page.expect_navigation():
        control.click()


@contextmanager
def running_chromium(profile):
    """Gives the address at which to drive it. It can find no host but this machine."""
    flags = [
        *("--headless", "--no-sandbox", "--no-first-run", "--disable-gpu", "--no-proxy-server"),
        *("--disable-background-networking", "--disable-component-update", "--disable-extensions"),
        *("--disable-dev-shm-usage", "--disable-features=BackForwardCache"),
        _NO_OTHER_HOST,
        *("--remote-debugging-port=0", f"--user-data-dir={profile}", "about:blank"),
    ]
    told = profile / "DevToolsActivePort"
    with subprocess.Popen([_PROGRAM, *flags], stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: told.exists() and "\n" in told.read_text())
            yield "ws://127.0.0.1:" + "".join(told.read_text().split())
        finally:
            process.terminate()


@contextmanager
def visited(browser, url, name, password="secret"):
    """A page, which may neither ask another host for anything nor meet an error in a script."""
    strays = []
    with browser.new_context(base_url=url) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.on("request", lambda sent: sent.url.startswith(url) or strays.append(sent.url))
        page.on("pageerror", strays.append)
        page.goto("/")
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(password)
        follow(page.get_by_role("button", name="Log in"))
        yield page
    assert strays == []


@contextmanager
def logged_in(url, name, password="secret"):
    """The same, in a browser of its own."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=_PROGRAM, args=[_NO_OTHER_HOST])
        with visited(browser, url, name, password) as page:
            yield page
