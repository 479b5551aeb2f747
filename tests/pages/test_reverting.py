"""Revert is offered only where it would not be refused."""

import re

from django.urls import reverse

from queues.models import Queue
from tests.support.browser import staff


def test_revert_is_not_offered_for_migrations_alone_nor_in_shadow_mode(world, plain, client):
    with plain.on_main():
        plain.write("migrations/001_start.sql", "")
    plain.file_branch("only", "migrations/002_only.sql", "select 1;\n")
    with plain.branch("both"):
        plain.write("migrations/002_both.sql", "select 2;\n")
        plain.write("both.txt", "text\n")
    only, both = world.land(plain, "only", "both")
    client.force_login(staff("admin"))

    def offers(page, row):
        text = client.get(reverse(f"admin:queues_{page}_change", args=[row])).text
        return len(re.findall(r">\s*Revert\W*<", text))

    refusal = world.admin.post(f"entries/{only['id']}/revert/", reason="No")
    assert refusal.json()["code"] == "nothing_to_land"
    assert (offers("entry", only["id"]), offers("entry", both["id"])) == (0, 1)
    assert offers("queue", Queue.objects.get().pk) == 1
    world.admin.post("repositories/plain/shadow/", shadow=True)
    assert offers("entry", both["id"]) == 0
