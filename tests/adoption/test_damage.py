"""Ways out of damage that has landed, and `restack --regenerate`."""

import json
import re
import subprocess

import psycopg
import pytest

from tests.support.folder_tools import Drizzle1Project
from tests.support.projects import JOURNAL, MIGRATE, SCHEMA, codes


def add_entries(project, *tags):
    with project.json(JOURNAL) as journal:
        for tag in tags:
            last = journal["entries"][-1]
            journal["entries"].append(
                last | {"idx": last["idx"] + 1, "when": last["when"] + 1, "tag": tag}
            )


def grow_history(shop, count):
    """What `generate --custom` would write that often, without the time that it takes."""
    snapshot = json.loads(shop.read("drizzle/meta/0000_snapshot.json"))
    for at in range(1, count + 1):
        add_entries(shop, f"{at:04}_old")
        shop.write(f"drizzle/{at:04}_old.sql", f"CREATE INDEX old_{at} ON users (city);")
        snapshot |= {"prevId": snapshot["id"], "id": f"{at:08}-0000-4000-8000-000000000000"}
        shop.write(f"drizzle/meta/{at:04}_snapshot.json", json.dumps(snapshot, indent=2))


def follow(shop, hint):
    """Run each command of ours or git's that the hint names."""
    for command in re.findall(r"`((?:git|factoryops) [^`]*)`", hint):
        program, *arguments = command.split()
        if program == "git":
            shop.git(*arguments)
        else:
            done = shop.cli(*arguments)
            assert done.returncode == 0, done.stdout
    return done


@pytest.mark.long
def test_the_problem_reports_repository_is_brought_back_to_health(world, drizzle, postgres):
    shop, login = drizzle("postgresql"), {**postgres, "dbname": "deployed"}
    with shop.on_main():
        grow_history(shop, 17)
        shop.add_column("invite")
        add_entries(shop, "0018_invites")
        shop.write("drizzle/0018_invites.sql", "ALTER TABLE users ADD COLUMN invite text;")

    def deploy():
        shop.pull()
        reach = json.dumps({**postgres, "database": "deployed"})
        subprocess.run(
            ["node", "--input-type=module", "-e", MIGRATE, reach], cwd=shop.path, check=True
        )

    with psycopg.connect(**postgres, dbname="postgres", autocommit=True) as server:
        server.execute("CREATE DATABASE deployed")
    deploy()
    shop.table_branch("reactions")
    with shop.on_main():
        add_entries(shop, "0019_standings", "0020_domains")
    shop.table_branch("mentions")
    assert all(
        b'"invite"' in shop.show(sql, name)
        for name, sql in [
            ("reactions", "drizzle/0019_reactions.sql"),
            ("mentions", "drizzle/0021_mentions.sql"),
        ]
    )

    with shop.branch("repair"):
        assert shop.cli_json("repair")[1]["written"] == [JOURNAL, "drizzle/meta/0018_snapshot.json"]
    repaired, *rejected = world.land(shop, "repair", "reactions", "mentions")
    assert world.outcomes([repaired, *rejected]) == ["landed", *["rejected: migration_failed"] * 2]
    for entry in rejected:
        shop.git("switch", entry["branch"])
        assert "Reset any development" in follow(shop, entry["reason"]["hint"]).stdout
        shop.git("push", "origin", "HEAD")
    assert world.outcomes(world.land(shop, "reactions", "mentions")) == ["landed"] * 2

    assert shop.tags()[18:] == ["0018_invites", "0019_reactions", "0020_mentions"]
    shop.assert_kit_is_content()
    assert shop.cli_json("check", "--static")[1]["findings"] == []
    deploy()
    with psycopg.connect(**login) as database:
        assert database.execute("SELECT invite FROM users, reactions, mentions").fetchall() == []
        assert database.execute("SELECT count(*) FROM drizzle.__drizzle_migrations").fetchone() == (
            21,
        )


@pytest.mark.long
def test_what_repair_cannot_mend_gets_exact_steps_and_a_baseline(drizzle):
    shop = drizzle()
    grow_history(shop, 4)
    shop.commit()
    shop.remove("drizzle/0001_old.sql")
    shop.write("drizzle/0002_unlisted.sql", "SELECT 1;")
    shop.write("drizzle/meta/0009_snapshot.json", shop.read("drizzle/meta/0004_snapshot.json"))
    with shop.json(JOURNAL) as journal:
        journal["entries"][3]["when"] = 5
    shop.write(JOURNAL, "\ufeff" + shop.read(JOURNAL))
    shop.commit()

    answer = shop.cli_json("repair")[1]

    assert answer["written"] == [JOURNAL, "drizzle/meta/0009_snapshot.json"]
    hints = {one["code"]: one["hint"] for one in answer["findings"]}
    assert hints.keys() == {"entry_without_sql", "sql_without_entry", "out_of_order"}
    assert re.search(
        r"INSERT INTO __drizzle_migrations .*'[0-9a-f]{64}', 5\)", hints["out_of_order"]
    )
    follow(shop, hints["entry_without_sql"])
    assert codes(shop.cli_json("check", "--static")[1]["findings"]) == [
        "out_of_order",
        "sql_without_entry",
    ]

    assert shop.cli("check", "--static", "--write-baseline").returncode == 0
    shop.write(
        ".factoryops-baseline.toml",
        "\ufeff" + shop.read(".factoryops-baseline.toml").replace("\n", "\r\n"),
    )
    assert shop.cli("check", "--static").returncode == 0
    shop.commit()
    shop.write("drizzle/0005_new.sql", "SELECT 1;")
    assert codes(shop.cli_json("check", "--static")[1]["findings"]) == ["sql_without_entry"]
    shop.cli("check", "--static", "--write-baseline")
    assert shop.cli("check", "--static", "--base=HEAD").returncode == 1, "a branch accepts nothing"


@pytest.mark.long
def test_a_baseline_cannot_accept_what_would_hide_everything_after_it(drizzle):
    shop = drizzle()
    shop.write(JOURNAL, "<<<<<<< ours\n")
    shop.commit()

    assert shop.cli("check", "--static", "--write-baseline").returncode == 1
    follow(shop, shop.cli_json("repair")[1]["findings"][0]["hint"])
    assert shop.cli("check", "--static").returncode == 0
    shop.write(".factoryops-baseline.toml", "[[accepted]]\ncod = 'x'")
    assert "Did you mean `code`?" in shop.cli("check", "--static").stdout


def test_each_other_kinds_damage_says_what_it_means_for_deployed_databases(plain):
    for path in ("migrations/001_a.sql", "migrations/001_b.sql"):
        plain.write(path, "")

    (finding,) = plain.cli_json("repair")[1]["findings"]

    assert (finding["code"], "each deployed database" in finding["hint"]) == (
        "duplicate_number",
        True,
    )


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("{}\n--> statement-breakpoint\nUPDATE users SET bio = '';", "UPDATE users"),
        ("ALTER TABLE users RENAME name TO bio;", "a rename"),
    ],
)
def test_regenerating_refuses_to_lose_what_was_written_by_hand(drizzle, sql, said):
    shop = drizzle()
    with shop.branch("bio"):
        shop.add_column("bio")
        path = shop.generate("bio")
        shop.write(path, sql.format(shop.read(path)))
    before = shop.git("rev-parse", "HEAD")

    status, answer = shop.cli_json("restack", "--onto=main", "--regenerate")

    assert (status, codes(answer["findings"])) == (1, ["hand_written_sql"])
    assert said in answer["findings"][0]["message"]
    assert (shop.git("rev-parse", "HEAD"), shop.git("status", "--porcelain")) == (before, "")


@pytest.mark.long
@pytest.mark.parametrize("layout", ["journal", "folders"])
def test_regenerating_joins_generated_migrations_and_outlasts_a_conflict(
    world, drizzle, layout, tmp_path, shared_folder
):
    shop = (
        drizzle()
        if layout == "journal"
        else Drizzle1Project.start(tmp_path / "new", shared_folder, "sqlite")
    )
    with shop.branch("rebuild"):
        shop.replace(SCHEMA, 'text("name")', 'text("name").notNull()')
        shop.generate("rebuild")
        shop.commit()
        shop.add_table("posts")
        shop.generate("posts")
        shop.write("app.txt", "mine")
    with shop.on_main():
        shop.add_column("phone")
        shop.generate("phone")
        shop.write("app.txt", "theirs")
    shop.git("switch", "rebuild")
    assert shop.cli("restack", "--onto=main", "--regenerate").returncode == 1
    shop.write("app.txt", "both")
    shop.git("add", "app.txt")

    status, answer = shop.cli_json("restack", "--continue")

    assert (status, answer["needs_reset"], len(answer["allocations"])) == (0, True, 1), answer
    shop.push()
    assert world.outcomes(world.land(shop, "rebuild")) == ["landed"]
    shop.assert_kit_is_content()


def test_an_entry_whose_sql_came_with_a_merge_and_was_lost_is_still_history(drizzle):
    shop = drizzle()
    shop.file_branch("side")
    shop.git("switch", "main")
    shop.git("merge", "--no-ff", "--no-commit", "side")
    grow_history(shop, 1)
    shop.commit()
    shop.remove("drizzle/0001_old.sql")
    shop.remove("drizzle/meta/0001_snapshot.json")
    shop.commit()

    answer = shop.cli_json("repair")[1]

    assert (answer["written"], "git restore" in answer["findings"][0]["hint"]) == ([], True)
    with shop.json(JOURNAL) as journal:
        journal["entries"].pop()
    assert codes(shop.cli_json("check", "--static", "--base=HEAD")[1]["findings"]) == [
        "history_edited"
    ]


@pytest.mark.long
def test_regenerating_keeps_a_backfill_by_default_and_a_refusal_is_no_dead_end(drizzle):
    shop = drizzle("postgresql")
    with shop.branch("plan"):
        shop.add_column("plan")
        shop.replace(SCHEMA, 'text("plan")', 'text("plan").notNull().default("free")')
        shop.generate("add")
        shop.commit()
        shop.replace(SCHEMA, '.default("free")', "")
        shop.generate("require")
        shop.write("app.txt", "mine")
    with shop.on_main():
        shop.write("app.txt", "theirs")
    shop.git("switch", "plan")
    shop.cli("restack", "--onto=main", "--regenerate")
    shop.git("checkout", "--ours", "app.txt")
    shop.git("add", "app.txt")

    (refusal,) = shop.cli_json("restack", "--continue")[1]["findings"]

    assert "treats rows otherwise" in refusal["message"]
    follow(shop, refusal["hint"])
    assert "DEFAULT 'free'" in shop.read("drizzle/0001_add.sql")
