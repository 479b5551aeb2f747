from registry.models import Repository
from tests.support.browser import follow


def test_who_commits_is_changed_on_the_repositorys_page(world, plain, browser_page):
    world.register(plain)
    world.admin.post("repositories/plain/identity/", committer="Old & Co <old@example.com>")
    page = browser_page("admin")
    page.goto(f"/admin/registry/repository/{Repository.objects.get().pk}/change/")

    follow(page.get_by_role("link", name="Change who commits"))
    assert page.get_by_label("Committer").input_value() == "Old & Co <old@example.com>"
    page.get_by_label("Committer").fill("Queue <queue@example.com>")
    follow(page.locator("#content [type=submit]").first)

    assert "By Queue <queue@example.com>, and not signed." in page.inner_text("#content")
