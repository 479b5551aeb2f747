import json
import venv

import pytest

from tests.support.checkouts import Laptop, outcomes
from tests.support.projects import codes

NO_BAD_FILE = {"verify": ["test ! -e bad.txt"]}


@pytest.fixture
def shop(tmp_path):
    return Laptop.shop(tmp_path / "shop")


def configured(tmp_path, **config):
    return Laptop.shop(tmp_path / "shop", **config)


def test_colliding_branches_land_and_those_at_fault_are_left_out(tmp_path):
    shop = configured(tmp_path, queue=NO_BAD_FILE)
    names = [shop.feature("posts"), shop.with_file("bad"), shop.repriced("cheap", 0)]
    names += [shop.repriced("dear", 9), shop.feature("likes")]
    heads = list(map(shop.at, names))

    status, answer = shop.ask("land", *names)

    assert status == 1
    assert outcomes(answer) == [
        *("landed", "rejected: verify_failed", "landed", "rejected: conflict", "landed")
    ]
    _posts, bad, _cheap, dear, likes = answer["results"]
    assert likes["allocations"] == [
        {"namespace": "migrations", "old": "003_likes", "new": "004_likes"}
    ]
    assert (likes["landed_sha"], likes["verified"]) == (shop.at(), NO_BAD_FILE["verify"])
    assert {one["path"] for one in likes["findings"] if one["code"] == "conflict_merged"} == {
        *("CHANGELOG.md", "routes.py")
    }
    assert codes(likes["findings"], "warning") == []
    assert dear["reason"]["hint"] == (
        "On the branch, run `factoryops restack --onto main`, then land it again."
    )
    assert bad["reason"]["hint"].endswith("Commit what mends it and land it again.")
    assert "- Add posts\n- Add likes\n" in shop.read("CHANGELOG.md")
    assert shop.git("status", "--porcelain") == ""
    assert list(map(shop.at, names)) == heads
    assert shop.git("log", "-1", "--format=%an %cn") == "author author"


def test_the_users_git_config_changes_no_merge(shop):
    names = [shop.feature("posts"), shop.repriced("cheap", 0), shop.repriced("dear", 9)]
    with shop.local_branch("moves"):
        shop.git("mv", "notes.txt", "notes.md")
    names += ["moves", shop.with_file("edits", "notes.txt", "one\ntwo\nthree\nfour\n")]
    for setting in ("pull.twohead ours", "merge.default union", "merge.renames false"):
        shop.git("config", *setting.split())

    status, answer = shop.ask("land", *names)

    assert outcomes(answer) == ["landed", "landed", "rejected: conflict", "landed", "landed"]
    assert (status, answer["results"][-1]["landed_sha"]) == (1, shop.at())
    assert shop.read("notes.md").endswith("four\n")


@pytest.mark.parametrize(
    ("attribute", "forecast", "ending"),
    [("merge=union", "settles", "landed"), ("-merge", "conflict", "rejected: conflict")],
)
def test_the_targets_attributes_decide_as_overlap_says(shop, attribute, forecast, ending):
    shop.write(".gitattributes", f"notes.txt {attribute}\n")
    shop.commit()
    notes = shop.read("notes.txt")
    shop.with_file("a", "notes.txt", f"{notes}a\n" if ending == "landed" else f"a\n{notes}")
    shop.with_file("b", "notes.txt", f"{notes}b\n")

    assert [pair["outcome"] for pair in shop.ask("overlap")[1]["pairs"]] == [forecast]
    assert shop.land("a", "b") == ["landed", ending]
    assert shop.read("notes.txt").endswith("a\nb\n") == (ending == "landed")


def test_hints_speak_of_no_server(tmp_path):
    shop = configured(tmp_path, queue={"verify": ["no-such-program"]})
    shop.write("test_shop.py", "def test_it():\n    pass\n")
    shop.commit()
    (blocked,) = shop.ask("land", shop.with_file("posts"))[1]["results"]
    assert blocked["reason"]["hint"].endswith("install it, or install it on your PATH.")

    shop.remove(".factoryops.toml")
    shop.commit()
    with shop.local_branch("untested"):
        shop.remove("test_shop.py")
    assert "put the tests back, and land it again." in shop.run("land", "untested").stdout


def test_a_dry_run_says_the_same_and_moves_nothing(shop):
    names, before = [shop.feature("posts"), shop.feature("likes")], shop.git("for-each-ref")

    status, answer = shop.ask("land", "--dry-run", *names)

    assert (status, outcomes(answer)) == (0, ["would_land"] * 2)
    assert [(one["landed_sha"], one["allocations"][0]["new"]) for one in answer["results"]] == [
        *((None, "003_posts"), (None, "004_likes"))
    ]
    assert (shop.git("for-each-ref"), shop.git("status", "--porcelain")) == (before, "")


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_a_branch_lands_once_and_one_stacked_on_it_follows_its_new_number(tmp_path, method):
    shop = configured(tmp_path, queue={"method": method})
    names = [shop.feature("posts"), shop.feature("likes"), shop.feature("tags", start="likes")]
    assert shop.land(*names) == ["landed"] * 3
    tip = shop.at()

    said = shop.run("land", "likes")

    assert (said.exit_code, shop.at()) == (0, tip)
    assert "holds it already" in said.stdout
    assert shop.listed("migrations")[2:] == ["003_posts.sql", "004_likes.sql", "005_tags.sql"]
    assert len(shop.git("log", "-1", "--format=%P").split()) == 1 + (method == "merge")


def test_uncommitted_work_beside_the_landing_stays_as_it_is(shop):
    folder = shop.worktree(shop.feature("posts"))
    (folder / "draft.txt").write_text("not yet\n")
    shop.git("config", "merge.autoStash", "true")
    shop.git("config", "branch.main.mergeOptions", "--squash")
    shop.write("notes.txt", "staged\n")
    shop.git("add", "notes.txt")
    shop.write("notes.txt", "and edited since\n")
    shop.write("new.txt", "untracked\n")

    status, answer = shop.ask("land", "HEAD", cwd=folder)

    assert (status, answer["results"][0]["branch"], answer["tip"]) == (0, "posts", shop.at("HEAD"))
    assert codes(answer["results"][0]["findings"], "warning") == ["uncommitted_changes"]
    assert shop.git("status", "--porcelain") == "MM notes.txt\n?? new.txt"
    assert (shop.git("show", ":notes.txt"), shop.read("notes.txt")) == (
        *("staged", "and edited since\n"),
    )
    assert "Add posts" in shop.read("CHANGELOG.md")


@pytest.mark.parametrize(
    ("landing", "mine"),
    [("notes.txt", "notes.txt"), ("a.txt", "a.txt"), (".env", ".env"), ("a", "a/b"), ("a/b", "a")],
)
def test_uncommitted_work_in_the_way_keeps_out_only_that_branch(shop, landing, mine):
    with shop.local_branch("first"):
        shop.write(landing, "landed\n")
        shop.git("add", "--force", landing)
    shop.with_file("second")
    shop.write(mine, "mine\n")

    assert shop.land("first", "second") == ["blocked: uncommitted_changes", "landed"]
    assert shop.read(mine) == "mine\n"
    assert shop.git("branch", "--no-merged", "main") == "first"


def test_a_target_that_is_not_checked_out_moves_alone_unless_it_is_being_rebased(shop):
    shop.git("branch", "next")
    shop.feature("posts")
    assert shop.land("posts", "--onto", "next") == ["landed"]
    assert "003_posts.sql" in shop.listed("migrations", "next")
    assert len(shop.listed("migrations")) == 2

    shop.git("-c", "sequence.editor=echo break >", "rebase", "--interactive", "--root")
    assert shop.land("posts") == ["blocked: target_busy"]


def test_a_commit_made_on_the_target_meanwhile_is_kept_and_verified_too(tmp_path):
    root, runs = tmp_path / "shop/clone", tmp_path / "runs"
    intrude = f"cd {root} && touch late.txt && git add late.txt && git commit -m Late"
    verify = f"ls | xargs >> {runs}; test -e {root}/late.txt || ({intrude})"
    shop = configured(tmp_path, queue={"verify": [verify]})

    assert shop.land(shop.with_file("posts")) == ["landed"]
    assert ["late.txt" in run for run in runs.read_text().splitlines()] == [False, True]
    assert {"late.txt", "posts.txt"} < set(shop.listed())


def test_a_broken_target_rejects_nobody_and_takes_its_mend(tmp_path):
    shop = configured(tmp_path, queue=NO_BAD_FILE)
    shop.write("bad.txt", "")
    shop.commit()
    with shop.local_branch("mend"):
        shop.remove("bad.txt")

    assert shop.land(shop.with_file("posts"), "mend") == ["blocked: target_broken", "landed"]


def test_a_branch_is_judged_by_the_targets_config_and_without_this_checkouts_ignored_files(
    tmp_path,
):
    shop = configured(tmp_path, queue={"verify": ["test ! -e bad.txt && test ! -e .env"]})
    with shop.local_branch("lax"):
        shop.write("bad.txt", "")
        shop.write(".factoryops.toml", "")
    shop.with_file("good")
    shop.write(".env", "SECRET=1\n")

    assert shop.land("lax", "good") == ["rejected: verify_failed", "landed"]


def test_verify_imports_the_candidate_although_the_checkout_is_installed_as_editable(
    tmp_path, monkeypatch
):
    shop = configured(tmp_path, queue={"verify": [f"{tmp_path}/env/bin/python -c 'import shop'"]})
    shop.write("src/shop.py", "")
    shop.commit()
    venv.create(tmp_path / "env")
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    (site / "shop.pth").write_text(f"{shop.path}/src\n")
    (site / "shop-1.dist-info").mkdir()
    origin = {"url": shop.path.as_uri(), "dir_info": {"editable": True}}
    (site / "shop-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    monkeypatch.delenv("PYTHONPATH", raising=False)

    assert shop.land(shop.with_file("bad", "src/shop.py", "1 / 0\n")) == ["rejected: verify_failed"]


@pytest.mark.parametrize(
    "config", [{"queue": {"checks": ["ci"]}}, {"approvals": {"areas": ["*"]}}], ids=str
)
def test_a_rule_that_only_the_server_can_check_is_not_passed_over(tmp_path, config):
    shop = configured(tmp_path, **config)
    shop.with_file("lax", ".factoryops.toml", "")

    assert shop.land("lax") == ["blocked: needs_server"]
    (result,) = shop.ask("land", "lax", "--dry-run")[1]["results"]
    assert codes(result["findings"], "warning") == ["not_run", "protected_path"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["posts", "psots"], "Did you mean `posts`?"),
        (["posts", "--onto", "nowhere"], "no local branch 'nowhere'"),
        (["posts", "main"], "main is the target"),
        (["posts", "--", "--all"], "no branch '--all'"),
    ],
)
def test_a_wrong_name_lands_nothing(shop, arguments, said):
    before = shop.with_file("posts") and shop.at()

    done = shop.run("land", *arguments)

    assert (done.exit_code, shop.at()) == (2, before)
    assert said in done.stderr


def push_from_elsewhere(shop, name):
    shop.git("push", "origin", f"{shop.with_file(name, start='origin/main')}:main")


def test_push_lands_on_what_the_remote_has_gained_even_during_verify(tmp_path):
    root = tmp_path / "shop/clone"
    verify = f"test -e late.txt || git -C {root} push origin late:main"
    shop = configured(tmp_path, queue={"verify": [verify]})
    shop.git("push", "origin", "main")
    push_from_elsewhere(shop, "early")
    shop.with_file("late", start="early")

    assert shop.land(shop.feature("posts"), "--push") == ["landed"]
    assert shop.tip() == shop.at() == shop.at("origin/main")
    assert {"early.txt", "late.txt"} < set(shop.listed())


def test_what_the_remote_does_not_take_does_not_land_here(shop):
    shop.git("push", "origin", "main")
    shop.feature("posts")
    (hook := shop.remote / "hooks/pre-receive").write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    assert shop.land("posts", "--push") == ["blocked: push_refused"]
    assert shop.at() == shop.tip()

    hook.unlink()
    push_from_elsewhere(shop, "theirs")
    shop.commit("Mine")
    assert shop.land("posts", "--push") == ["blocked: diverged"]


def test_drizzle_branches_are_renumbered_by_the_tool_and_proved(drizzle):
    shop = drizzle()
    names = [shop.table_branch("posts"), shop.table_branch("likes")]
    shop.git("switch", "main")

    done = shop.cli("-C", "clone", "land", *names, "--push", cwd="..")

    assert done.returncode == 0, done.stdout
    assert "0001_likes is now 0002_likes" in done.stdout
    assert done.stdout.count("Proof of drizzle: passed") == 2
    assert "warning" not in done.stdout
    assert "No tests were run for posts, likes" in done.stdout
    assert shop.tags() == ["0000_init", "0001_posts", "0002_likes"]
