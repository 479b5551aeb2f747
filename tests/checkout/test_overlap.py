import itertools

import pytest

from factoryops.cli.checkout.overlap import command
from tests.support.checkouts import Laptop


@pytest.fixture
def shop(tmp_path):
    return Laptop.shop(tmp_path / "shop")


def verdicts(shop, *arguments, key="pairs", **where):
    status, answer = shop.ask("overlap", *arguments, **where)
    assert status == 0, answer
    return {f"{one['a']} {one['b']}": (one["outcome"], one["paths"]) for one in answer[key]}


def collisions(shop, *arguments, **options):
    found = verdicts(shop, *arguments, **options)
    return {pair: verdict for pair, verdict in found.items() if verdict[0] != "clean"}


def test_it_tells_what_the_queue_settles_from_a_true_conflict(shop):
    shop.feature("likes"), shop.feature("posts"), shop.with_file("apart")
    shop.repriced("cheap", 0), shop.repriced("dear", 9)
    shop.git("branch", "merged")
    objects = shop.git("count-objects")

    found = verdicts(shop)

    migrations = ["migrations/003_likes.sql", "migrations/003_posts.sql"]
    assert found.pop("likes posts") == ("settles", ["CHANGELOG.md", *migrations, "routes.py"])
    assert found.pop("cheap dear") == ("conflict", ["routes.py"])
    assert (found["cheap likes"], found["apart dear"]) == (("clean", ["routes.py"]), ("clean", []))
    assert [outcome for outcome, _paths in found.values()] == ["clean"] * 8
    assert shop.git("count-objects") == objects
    assert list(verdicts(shop, "dear", "cheap")) == ["dear cheap"]
    assert list(verdicts(shop, "posts")) == [
        f"posts {other}" for other in ("apart", "cheap", "dear", "likes")
    ]
    said = shop.run("overlap", "--strict")
    assert said.exit_code == 1
    assert "1 conflict, 1 settle, 8 clean" in said.stdout


def test_each_forecast_is_what_landing_then_does(shop):
    shop.write("lib/a.txt", "a\n")
    shop.commit()
    with shop.local_branch("mover"):
        shop.git("mv", "lib", "src")
    with shop.local_branch("above"):
        shop.replace("routes.py", "ROUTES =", "def tax():\n    return 1\n\n\nROUTES =")
    with shop.local_branch("below"):
        shop.write("routes.py", shop.read("routes.py") + "\n\ndef tax():\n    return 2\n")
    pairs = {
        # git moves a new file along with its folder, and calls that a conflict.
        ("mover", shop.with_file("adder", "lib/b.txt")): "conflict",
        (shop.with_file("file", "docs"), shop.with_file("folder", "docs/a.md")): "conflict",
        # git merges this one, and leaves the function twice.
        ("above", "below"): "conflict",
        tuple(shop.with_file(name, f"migrations/003_{name}.sql", name) for name in "xy"): "settles",
        ("x", shop.with_file("stacked", "migrations/004_z.sql", start="x")): "clean",
    }

    for pair, outcome in pairs.items():
        assert [found for found, _paths in verdicts(shop, *pair).values()] == [outcome], pair
        second = shop.land(*pair, "--dry-run")[1]
        assert second == ("rejected: conflict" if outcome == "conflict" else "would_land"), pair


def test_a_conflict_with_the_base_is_not_laid_at_another_branchs_door(shop):
    with shop.local_branch("old"):
        shop.write("notes.txt", "mine\n")
        shop.write("migrations/003_old.sql", "SELECT 1;\n")
        shop.replace("routes.py", "return 1", "return 2")
    shop.write("notes.txt", "main's\n")
    shop.write("migrations/003_main.sql", "SELECT 2;\n")
    shop.commit()
    with shop.local_branch("new"):
        shop.replace("routes.py", "home,", "home, 1,")
    shop.repriced("rival", 3)

    assert collisions(shop, key="with_base") == {"main old": ("conflict", ["notes.txt"])}
    assert collisions(shop) == {"old rival": ("conflict", ["routes.py"])}


def test_uncommitted_files_count_and_stay_as_they_are(shop):
    shop.repriced("dear", 9)
    shop.git("branch", "agent")
    folder = shop.worktree("agent")
    (folder / "routes.py").write_text(shop.read("routes.py").replace("return 1", "return 0"))
    (folder / "migrations/003_new.sql").write_text("SELECT 1;\n")
    shop.write("migrations/003_mine.sql", "SELECT 2;\n")

    assert collisions(shop, cwd=folder) == {
        "agent dear": ("conflict", ["routes.py"]),
        "agent main (uncommitted)": (
            "settles",
            ["migrations/003_mine.sql", "migrations/003_new.sql"],
        ),
    }
    assert list(collisions(shop, "HEAD")) == ["main (uncommitted) agent"]
    assert verdicts(shop, "--committed") == {}
    assert shop.git("status", "--porcelain", cwd=folder) == "M routes.py\n?? migrations/003_new.sql"


def test_the_config_decides_and_none_of_its_commands_runs(tmp_path):
    command = f"touch {tmp_path}/ran"
    generated = {"kind": "generated", "files": ["api.txt"], "sources": ["api/**"]}
    shop = Laptop.shop(
        tmp_path / "shop",
        queue={"verify": [command]},
        merge={"never": ["CHANGELOG.md"], "resolver": command},
        namespaces={"api": generated | {"command": command}},
    )
    for name in "ab":
        with shop.local_branch(name):
            shop.write(f"api/{name}", name)
            shop.write("api.txt", name)
    shop.feature("likes"), shop.feature("posts")

    assert collisions(shop) == {
        "a b": ("settles", ["api.txt"]),
        "likes posts": ("conflict", ["CHANGELOG.md"]),
    }
    assert not (tmp_path / "ran").exists()


def test_what_cannot_collide_is_left_out_and_named(shop):
    shop.git("merge", "--squash", shop.with_file("squashed"))
    shop.commit()
    shop.git("switch", "--orphan", "pages")
    shop.commit()
    shop.git("switch", "main")
    shop.git("push", "origin", f"{shop.with_file('mine')}:theirs", "mine")

    _status, answer = shop.ask("overlap", "--remotes")

    assert [one["name"] for one in answer["branches"]] == ["mine", "origin/theirs"]
    assert sorted(one["name"] for one in answer["skipped"]) == ["pages", "squashed"]


def test_too_many_branches_are_refused(shop):
    head, count = shop.at(shop.with_file("first")), itertools.count()
    refs = "".join(f"{head} refs/heads/b{next(count)}\n" for _ in range(command.MOST_BRANCHES))
    shop.write(".git/packed-refs", refs)

    status, answer = shop.ask("overlap")

    assert (status, answer["error"]["code"]) == (2, "limit_exceeded")
