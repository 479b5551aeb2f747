import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from accounts.models import User

MARKUP = "<img/src=x/onerror=document.title='taken'>"
_PROGRAM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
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
def logged_in(url, name, password="secret"):
    """A page, which may neither ask another host for anything nor meet an error in a script."""
    strays = []

    def let_through(route):
        if route.request.url.startswith(url):
            return route.continue_()
        strays.append(route.request.url)
        return route.abort()

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=_PROGRAM).new_page(base_url=url)
        page.set_default_timeout(120_000)
        page.route("**", let_through)
        page.on("pageerror", strays.append)
        page.goto("/")
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(password)
        follow(page.get_by_role("button", name="Log in"))
        yield page
    assert strays == []
