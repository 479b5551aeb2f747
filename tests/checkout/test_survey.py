from datetime import UTC, datetime

import pytest

from factoryops.cli.checkout.survey.dates import read_date
from factoryops.errors import CannotRun
from tests.support.checkouts import Laptop

FIGURES = ("commits", "merges", "conflicted", "would_merge", "renumberings")


def merge_by_hand(shop, *branches):
    for branch in branches:
        shop.git("merge", "--no-ff", "--strategy-option=ours", branch)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Four merges. Two conflict, and one of those only in what the queue settles."""
    shop = Laptop.shop(tmp_path_factory.mktemp("history") / "shop")
    names = [shop.feature("posts"), shop.feature("likes")]
    merge_by_hand(shop, *names, shop.repriced("cheap", 0), shop.repriced("dear", 9))
    shop.git("mv", "migrations/003_likes.sql", "migrations/004_likes.sql")
    shop.commit("Renumber (#12)")
    return shop


def figures(shop, *arguments, names=FIGURES, **where):
    status, answer = shop.ask("survey", *arguments, **where)
    assert status == 0, answer
    return [answer[name] for name in names]


def test_it_counts_what_merging_has_cost_and_changes_nothing(shop):
    def contents():
        return {path: path.read_bytes() for path in shop.path.rglob("*") if path.is_file()}

    before = contents()

    _status, answer = shop.ask("survey")

    assert [answer[name] for name in FIGURES] == [10, 4, 2, 1, 1]
    assert answer["hot_files"] == [
        {"path": "routes.py", "conflicts": 2, "would_merge": 1},
        {"path": "CHANGELOG.md", "conflicts": 1, "would_merge": 1},
    ]
    assert answer["renumbered"] == [
        {"commit": shop.at(), "folder": "migrations", "old": "003_likes", "new": "004_likes"}
    ]
    assert answer["hidden"] == {"squashed": 1, "rebased": 0, "not_replayed": 0, "shallow": False}
    assert contents() == before


def test_a_terminal_gets_a_progress_bar_beside_the_json(shop, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")

    done = shop.run("survey", "--json")

    assert all(part in done.stderr for part in ("Replaying merges", "━", "100%"))
    assert "Replaying" not in done.stdout


def test_the_table_and_the_markdown_say_the_same(shop):
    table, markdown = (shop.run("survey", *options).stdout for options in ([], ["--markdown"]))

    assert "Merges that conflicted 2 50%" in " ".join(table.split())
    assert "| Merges that conflicted | 2 | 50% |\n" in markdown
    assert "| `routes.py` | 2 | 1 |\n" in markdown
    assert "Commits that look squashed: 1." in table
    assert "Commits that look squashed: 1." in markdown


@pytest.mark.parametrize(
    ("option", "is_shallow"), [("--depth=3", True), ("--filter=blob:none", False)]
)
def test_a_clone_that_lacks_some_history_says_so(shop, tmp_path, option, is_shallow):
    serving = "--upload-pack=git -c uploadpack.allowFilter=true upload-pack"
    shop.git("clone", option, serving, f"file://{shop.path}", tmp_path / "part")

    conflicted, hidden = figures(shop, cwd=tmp_path / "part", names=["conflicted", "hidden"])

    assert (conflicted, hidden["shallow"]) == (0, is_shallow)
    assert hidden["not_replayed"] > 0


def test_since_leaves_out_older_commits_wherever_they_stand(tmp_path, monkeypatch):
    shop = Laptop.shop(tmp_path / "shop")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2001-02-03T00:00:00Z")
    shop.commit()

    assert figures(shop, "--since", "2002-01-01") == [1, 0, 0, 0, 0]
    assert figures(shop, "--since", "1 Feb 2001") == [2, 0, 0, 0, 0]


def test_each_way_to_renumber_by_hand_counts_once_and_the_queues_own_does_not(tmp_path):
    shop = Laptop.shop(tmp_path / "shop")
    shop.land(shop.feature("posts"), shop.feature("likes"))
    files = ["go/migrations/07_a.up.sql", "go/migrations/07_a.down.sql", "src/07_step.py"]
    files += ["prisma/migrations/20240101_b/migration.sql", "drizzle/0001_odd_name.sql"]
    with shop.local_branch("work"):
        for path in files:
            shop.write(path, f"-- {path}\n")
    shop.git("merge", "--no-ff", "--no-commit", "work")
    for path in files[:3]:
        shop.git("mv", path, path.replace("07", "08"))
    shop.git("mv", "prisma/migrations/20240101_b", "prisma/migrations/20240202_b")
    shop.remove(files[-1])
    shop.commit()
    shop.write("drizzle/0002_other_name.sql", f"-- {files[-1]}\n")
    shop.write("app/migrations/0003_merge_20240101_1200.py", "")
    shop.git("mv", "migrations/001_start.sql", "migrations/0001_start.sql")
    shop.commit()

    renumbered, joins = figures(shop, names=["renumbered", "merge_migrations"])

    assert sorted((one["old"], one["new"]) for one in renumbered) == [
        *(("0001_odd_name", "0002_other_name"), ("07_a", "08_a"), ("20240101_b", "20240202_b"))
    ]
    assert joins == 1


def test_no_driver_runs_and_what_union_merged_was_no_conflict(tmp_path):
    shop = Laptop.shop(tmp_path / "shop")
    shop.write(".gitattributes", "notes.txt merge=union\n*|* merge=own\n")
    shop.write("a|`b", "")
    shop.commit()
    names = [shop.with_file(name, "notes.txt", f"{name}\n") for name in "ab"]
    merge_by_hand(shop, *names, *(shop.with_file(name, "a|`b", name) for name in "cd"))
    shop.git("config", "merge.own.driver", f"touch {tmp_path}/ran")

    assert figures(shop, names=["merges", "conflicted"]) == [4, 1]
    assert "| `` a\\|`b `` | 1 | 0 |" in shop.run("survey", "--markdown").stdout
    assert not (tmp_path / "ran").exists()


def test_with_no_history_it_says_why(tmp_path):
    shop = Laptop(tmp_path / "empty")
    assert "no commit here yet" in shop.ask("survey")[1]["error"]["message"]
    assert "needs a git repository" in shop.ask("survey", cwd=tmp_path)[1]["error"]["message"]


NOW = datetime(2026, 6, 15, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    ["2026-03-25", " 2026/3/25", "25.03.2026", "3/25/2026", "25 MAR 2026", "March 25, 2026"],
)
def test_a_date_may_be_spelt_in_the_usual_ways(text):
    assert read_date(text, NOW) == datetime(2026, 3, 25).astimezone()


@pytest.mark.parametrize(("text", "days"), [("2 weeks ago", 14), ("90d", 90), ("1.year", 365)])
def test_a_span_counts_back_from_now(text, days):
    assert (NOW - read_date(text, NOW)).days == days


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("03/04/2026", "2026-03-04 or 2026-04-03"),
        ("soon", "not a date"),
        ("", "not a date"),
        ("2026-02-30", "not a date"),
        ("9999 years ago", "not a date"),
        ("2027", "in the future"),
    ],
)
def test_what_is_no_clear_date_is_refused(text, said):
    with pytest.raises(CannotRun, match=said):
        read_date(text, NOW)
