import json
import subprocess
import sys
from subprocess import PIPE

from tests.support.projects import DAY_MS, JOURNAL, SCHEMA, codes, run_cli


def test_a_healthy_checkout_passes_and_is_left_untouched(drizzle):
    shop = drizzle("postgresql")
    shop.add_table("posts")
    shop.generate("posts")
    status_before = shop.git("status", "--porcelain")

    status, answer = shop.cli_json("check", cwd="src")

    assert (status, answer["findings"]) == (0, [])
    assert [proof["status"] for proof in answer["proofs"]] == ["passed", "passed"]
    assert answer["namespaces"] == ["drizzle", "package-lock.json"]
    assert shop.git("status", "--porcelain") == status_before


def test_static_runs_none_of_the_repositorys_code(drizzle, tmp_path):
    shop = drizzle()
    sign = f'import fs from "node:fs"; fs.writeFileSync("{tmp_path}/ran", "");\n'
    shop.write("drizzle.config.ts", sign + shop.read("drizzle.config.ts"))
    with shop.json(JOURNAL) as journal:
        journal["entries"][0]["when"] += DAY_MS

    status, answer = shop.cli_json("check", "--static")

    assert (status, codes(answer["findings"]), answer["proofs"]) == (1, ["future_timestamp"], [])
    assert set(answer["findings"][0]) == {"code", "severity", "path", "message", "hint"}
    assert not (tmp_path / "ran").exists()
    shop.cli("check")
    assert (tmp_path / "ran").exists()


def test_with_a_base_only_new_faults_count(drizzle):
    shop = drizzle()
    with shop.on_main():
        shop.write("drizzle/0000_old_and_unlisted.sql", "SELECT 1;")
    shop.table_branch("posts")
    assert shop.cli("check").returncode == 1
    assert shop.cli("check", "--base", "main").returncode == 0

    shop.write("drizzle/0002_new_and_unlisted.sql", "SELECT 1;")
    status, answer = shop.cli_json("check", "--base", "main")

    assert status == 1
    assert {f["path"]: f["severity"] for f in answer["findings"]} == {
        "drizzle/0000_old_and_unlisted.sql": "info",
        "drizzle/0002_new_and_unlisted.sql": "error",
    }
    assert [proof["status"] for proof in answer["proofs"]] == ["not_run"]


def test_a_snapshot_that_is_behind_its_schema_is_found(drizzle):
    shop = drizzle()
    shop.add_column("bio")
    shop.custom("bio", "ALTER TABLE users ADD bio text;")

    for options in ([], ["--base", "main"]):
        status, answer = shop.cli_json("check", *options)
        assert (status, codes(answer["findings"])) == (1, ["snapshot_mismatch"])
        assert "users.bio" in answer["findings"][0]["message"]


def test_a_schema_that_does_not_load_is_an_error_although_the_tool_exits_with_0(drizzle):
    shop = drizzle()
    shop.write(SCHEMA, 'import "./missing";')
    assert shop.kit("generate").returncode == 0

    status, answer = shop.cli_json("check")

    assert (status, codes(answer["findings"])) == (1, ["verify_failed"])


def test_what_keeps_it_from_running_has_status_2(plain, tmp_path):
    outside = run_cli("check", cwd=tmp_path)
    status, answer = plain.cli_json("check", "--base", "--all")

    assert (outside.returncode, outside.stdout) == (2, "")
    assert "needs a git checkout" in outside.stderr
    assert (status, answer["error"]["code"]) == (2, "unknown_ref")


def test_init_writes_a_config_that_means_what_was_detected_and_never_overwrites(drizzle):
    shop = drizzle()
    _, written = shop.cli_json("init")
    mine = shop.read(".factoryops.toml") + "# mine\n"
    shop.write(".factoryops.toml", mine)

    _, kept = shop.cli_json("init")

    assert written["namespaces"]["drizzle"]["config"] == "drizzle.config.ts"
    assert (kept["written"], kept["namespaces"]) == (False, written["namespaces"])
    assert shop.read(".factoryops.toml") == mine
    assert shop.cli("check", "--static").returncode == 0


def test_moving_the_folder_is_the_same_edit_that_the_queue_would_refuse(drizzle):
    shop = drizzle()
    with shop.branch("moved"):
        shop.git("mv", "drizzle", "migrations")
        shop.replace("drizzle.config.ts", "./drizzle", "./migrations")

    assert "history_edited" in codes(
        shop.cli_json("check", "--base=main", "--static")[1]["findings"]
    )


def test_a_slow_install_is_named_while_it_runs_and_the_json_stays_clean(
    plain, tmp_path, monkeypatch
):
    # The install waits until its name has been read, so no clock decides the outcome.
    seen = tmp_path / "seen"
    plain.write("sources.txt", "")
    plain.write("out.txt", "")
    plain.write(
        ".factoryops.toml",
        f'[queue]\nsetup = "until test -e {seen}; do sleep 0.1; done"\ntimeout = 120\n'
        '[namespaces.out]\nkind = "generated"\nsources = ["sources.txt"]\nfiles = ["out.txt"]\n'
        'command = "true"\n',
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    argv = [sys.executable, "-P", "-m", "factoryops", "check", "--json"]

    with subprocess.Popen(argv, cwd=plain.path, stdout=PIPE, stderr=PIPE, text=True) as check:
        is_named = any("s] setup: until" in line for line in check.stderr)
        seen.touch()
        answer = json.loads(check.communicate()[0])

    assert (is_named, check.returncode, answer["findings"]) == (True, 0, [])


def test_old_damage_comes_with_the_way_to_accept_it(plain):
    with plain.on_main():
        plain.write("docs/adr/0001-a.md", "")
        plain.write("docs/adr/0002-b.md", "")
        plain.write("docs/adr/0002-c.md", "")

    assert "check --write-baseline" in plain.cli("check").stdout
    for options in (["--base", "main"], ["--write-baseline"], []):
        done = plain.cli("check", *options)
        assert (done.returncode, "check --write-baseline" in done.stdout) == (0, False)


def test_with_a_base_it_warns_of_the_conflicts_that_the_queue_would_leave(plain):
    def write(key, title):
        plain.write("en.json", json.dumps({"z": 1} | ({key: 2} if key else {}), indent=2))
        plain.write("app.json", json.dumps({"title": title}))
        plain.write("barred.json", plain.read("en.json"))

    with plain.on_main():
        write("", "Old")
    plain.git("branch", "work")
    with plain.on_main():
        write("t", "Target")
    plain.configure(merge={"never": ["barred.json"]})
    plain.git("switch", "work")
    write("b", "Branch")

    status, answer = plain.cli_json("check", "--static", "--base", "main")

    assert status == 0
    assert [(f["code"], f["severity"], f["path"]) for f in answer["findings"]] == [
        ("conflict", "warning", "app.json"),
        ("conflict", "warning", "barred.json"),
    ]
    assert "both change the key title" in answer["findings"][0]["message"]
