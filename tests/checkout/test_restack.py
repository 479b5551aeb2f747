import pytest

from tests.support.projects import SCHEMA, codes


@pytest.fixture
def shop(drizzle):
    """On the branch likes, with posts already on origin/main under the same number."""
    shop = drizzle()
    shop.table_branch("posts")
    shop.git("push", "origin", "posts:main")
    shop.table_branch("likes")
    return shop


def conflict_in_code(shop):
    with shop.on_main():
        shop.write("app.txt", "theirs\n")
    shop.git("switch", "likes")
    shop.write("app.txt", "mine\n")
    return shop.commit()


def test_restack_merges_renumbers_and_commits_and_the_result_lands_as_it_is(world, shop):
    before = shop.git("rev-parse", "HEAD")

    status, answer = shop.cli_json("restack", "--onto", "origin/main")

    assert (status, answer["allocations"][0]["new"]) == (0, "0002_likes")
    assert shop.git("log", "-1", "--format=%P").split() == [before, shop.tip()]
    assert shop.git("status", "--porcelain") == ""
    assert shop.cli_json("restack", "--onto", "origin/main")[1]["commit"] is None
    shop.git("push", "origin", "likes")
    assert world.outcomes(world.land(shop, "likes")) == ["landed"]
    assert shop.git("diff", "main", "likes", cwd=shop.remote) == ""
    shop.assert_kit_is_content()


def test_uncommitted_work_is_never_lost(shop):
    before = shop.git("rev-parse", "HEAD")
    shop.write("drizzle/0002_likes.sql", "untracked, and in the way")
    assert shop.cli("restack", "--onto", "origin/main").returncode == 2
    shop.write(SCHEMA, "edited")

    status, answer = shop.cli_json("restack", "--onto", "origin/main")

    assert (status, answer["error"]["code"]) == (2, "uncommitted_changes")
    assert shop.read(SCHEMA) == "edited"
    assert shop.read("drizzle/0002_likes.sql") == "untracked, and in the way"
    assert shop.git("rev-parse", "HEAD") == before


def test_only_conflicts_in_code_are_left_to_the_author(shop):
    conflict_in_code(shop)

    status, answer = shop.cli_json("restack", "--onto", "origin/main")

    assert (status, codes(answer["findings"])) == (1, ["conflict"])
    assert shop.git("diff", "--name-only", "--diff-filter=U") == "app.txt"
    assert shop.cli("restack", "--continue").returncode == 2
    shop.git("add", "app.txt")
    assert "markers" in shop.cli("restack", "--continue").stderr
    shop.write("app.txt", "both\n")
    shop.git("add", "app.txt")
    assert shop.cli("restack", "--continue").returncode == 0
    assert shop.git("status", "--porcelain") == ""
    shop.git("push", "origin", "likes:main")
    assert shop.tags() == ["0000_init", "0001_posts", "0002_likes"]
    assert shop.show("app.txt") == b"both\n"
    assert "drizzle/0001_likes.sql" not in shop.files()
    shop.assert_kit_is_content()


def test_abort_puts_everything_back(shop):
    before = conflict_in_code(shop)
    shop.cli("restack", "--onto", "origin/main")

    shop.write("app.txt", "half resolved\n")

    assert shop.cli("restack", "--abort").returncode == 0

    assert shop.git("show", "refs/restack-aborted:app.txt") == "half resolved"
    assert (shop.git("rev-parse", "HEAD"), shop.git("status", "--porcelain")) == (before, "")
    assert shop.cli("restack", "--abort").returncode == 2


@pytest.mark.long
def test_a_failed_proof_changes_nothing_and_its_hint_leads_to_a_landing(world, drizzle):
    shop = drizzle()
    shop.column_branch("bio")
    shop.git("push", "origin", "bio:main")
    with shop.branch("both"):
        shop.add_column("bio")
        shop.add_column("age")
        shop.generate("both")

    status, answer = shop.cli_json("restack", "--onto", "origin/main")

    assert (status, codes(answer["findings"]), answer["commit"]) == (1, ["migration_failed"], None)
    assert "--no-proof" in answer["findings"][0]["hint"]
    assert shop.cli("restack", "--onto", "origin/main", "--no-proof").returncode == 0
    assert shop.cli("check", "--base", "origin/main").returncode == 1
    shop.write("drizzle/0002_both.sql", "ALTER TABLE users ADD age text;")
    assert shop.cli("check", "--base", "origin/main").returncode == 0
    shop.push()
    assert world.outcomes(world.land(shop, "both")) == ["landed"]


def test_merging_the_target_in_does_not_make_a_loss_intended(drizzle):
    shop = drizzle()
    with shop.branch("rebuild"):
        shop.replace(SCHEMA, 'text("name")', 'text("name").notNull()')
        shop.generate("rebuild")
    with shop.on_main():
        shop.add_column("phone")
        shop.generate(
            "phone", sql="ALTER TABLE users ADD phone text;\nCREATE INDEX by_city ON users (city);"
        )
    shop.git("switch", "rebuild")
    shop.cli("restack", "--onto=main", "--no-proof")
    path = "drizzle/0002_rebuild.sql"

    def destroyed():
        findings = shop.cli_json("check", "--base=main")[1]["findings"]
        return "".join(
            f["message"] for f in findings if (f["code"], f["severity"]) == ("data_loss", "error")
        )

    shop.replace(path, "`city` text", "`city` text, `phone` text")
    assert "column users.phone" in destroyed()
    shop.write(path, shop.read(path).replace('"city"', '"city", "phone"'))
    assert "destroy index by_city of users," in destroyed()
    shop.write(path, shop.read(path) + "\nCREATE INDEX by_city ON users (city);")
    assert shop.cli("check", "--base=main").returncode == 0
