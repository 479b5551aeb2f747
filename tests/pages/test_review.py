import os

from queues.admin import review
from tests.support.browser import staff
from tests.support.markup import parse


def test_a_change_hides_nothing_and_says_what_is_left_out(world, plain, client, monkeypatch):
    monkeypatch.setattr(review, "MOST_DIFFS", 3)
    monkeypatch.setattr(review, "MOST_FILES", 4)
    with plain.branch("work"):
        plain.write("a*.py", "\x1b]0;evil()\x07 \u202e é\r-gone\r\n")
        plain.write("ab.py", "line\n" * 20_000)
        plain.write(os.fsdecode(b"b\xff"), "odd name\n")
        plain.write("c", "")
        plain.write("d", "")
        plain.commit("Work")
    entry = world.submit(plain, "work")
    client.force_login(staff("viewer"))

    page = parse(client.get(f"/admin/queues/entry/{entry}/review/").text)

    tricky, long, odd, last = (file.text for file in page.all(having="file"))
    assert tricky.endswith("@@ +\\x1b]0;evil()\\x07 \\u202e é\\r-gone")
    assert "The rest is too much" in long
    assert "+odd name" in odd
    assert "This is too much" in last
    assert "1 more file is not listed" in page.text
