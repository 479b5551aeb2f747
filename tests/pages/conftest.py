from contextlib import ExitStack

import pytest
from django.db import connections
from playwright.sync_api import sync_playwright

from accounts.models import User
from tests.support.browser import running_chromium, staff, visited
from tests.support.owners import Registry


@pytest.fixture
def registry(world, plain):
    return Registry(world, plain)


@pytest.fixture(scope="package")
def chromium(tmp_path_factory):
    with running_chromium(tmp_path_factory.mktemp("chromium")) as address:
        yield address


@pytest.fixture
def browser_page(world, chromium, live_server, monkeypatch):
    """Gives a page that is logged in: as the account of that name, or a new one of that role."""
    # Playwright leaves an event loop running, under which Django uses another connection.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    with sync_playwright() as playwright, ExitStack() as pages:
        pages.callback(connections.close_all)
        browser = playwright.chromium.connect_over_cdp(chromium)

        def browser_page(who, password="secret"):
            account = User.objects.filter(username=who, is_staff=True).first() or staff(who)
            return pages.enter_context(
                visited(browser, live_server.url, account.username, password)
            )

        yield browser_page
