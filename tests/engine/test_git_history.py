import subprocess

import pytest

from queues.engine.sandbox import confinement, git_history
from queues.engine.sandbox.workspace import Runner
from registry.remotes.credentials import Remote
from registry.remotes.git import Git
from registry.remotes.mirror import Mirror
from registry.remotes.tree import Tree


@pytest.fixture(autouse=True)
def _short_history(monkeypatch):
    monkeypatch.setattr(git_history, "LEAST_DEPTH", 2)
    monkeypatch.setattr(git_history, "MOST_DEPTH", 12)


@pytest.fixture
def commit(plain, monkeypatch):
    """Each adds a file, a minute after the one before."""
    minutes = iter(range(1, 100))

    def make(*names):
        for name in names:
            monkeypatch.setenv("GIT_COMMITTER_DATE", f"{4_000_000_000 + 60 * next(minutes)} +0000")
            plain.write(f"{name}.txt", name)
            head = plain.commit(name)
        return head

    return make


@pytest.fixture
def ask(plain, tmp_path):
    """What each command prints in a copy of `head`, made from a mirror of the remote."""

    def run(head, base, *commands, git=None, branch="main", setup="true"):
        if git is None:
            plain.git("push", "--mirror", "origin")
            mirror = Mirror(tmp_path / "mirror", Remote(str(plain.remote)))
            for name in plain.git("branch", "--format=%(refname:short)").split():
                mirror.fetch_branch(name)
            mirror.fetch_tags()
            git = mirror.git
        with Runner(confinement.from_environment([]), tmp_path / "scratch").workspace() as copy:
            copy.fill(Tree(git, head))
            assert copy.shell(setup, title="setup").ok
            git_history.add_git_history(copy, Tree(git, head), Tree(git, base), branch)
            checked = copy.shell("git fsck", title="fsck")
            assert checked.ok, checked.output
            return [copy.shell(command, title="verify").output.strip() for command in commands]

    return run


def test_the_copy_knows_what_changed_and_is_clean(plain, commit, ask):
    base = commit("a", "b", "c", "d")
    plain.git("switch", "--create", "batch")
    head = commit("first", "second")

    answers = ask(
        *(head, base, "git diff-index --quiet HEAD; echo $?", "git status --porcelain"),
        *(f"git diff --name-only {base}", "git diff --name-only origin/release/1...HEAD"),
        *("git log --format=%s release/1..", "git log --format=%s release/1"),
        branch="release/1",
        setup="mkdir node_modules .venv && touch node_modules/a .venv/b && echo x > .git",
    )

    changed = "first.txt\nsecond.txt"
    assert answers == ["0", "", changed, changed, "second\nfirst", "d\nc\nb"]


def test_it_has_no_remote_and_nothing_of_other_branches(plain, commit, ask):
    base = commit("a")
    plain.git("switch", "--create", "other")
    other = commit("unreleased")
    plain.git("tag", "theirs")

    remotes, refs, found, mentions = ask(
        *(base, base, "git remote", "git for-each-ref --format='%(refname)'"),
        *(f"git cat-file -e {other}; echo $?", "grep -rl -e remote.git -e mirror .git"),
    )

    assert (remotes, found, mentions) == ("", "1", "")
    assert refs.split() == ["refs/heads/main", "refs/remotes/origin/main"]


def test_describe_answers_as_in_a_full_clone(plain, commit, ask):
    commit("a", "b")
    plain.git("branch", "slow")
    commit("c")
    plain.git("switch", "slow")
    commit("begun")
    plain.git("switch", "main")
    commit("d")
    plain.git("tag", "--annotate", "--message=Release", "v1.0")
    commit("e")
    plain.git("tag", "web-v3")
    plain.git("merge", "--no-edit", "slow")
    commit("f")
    plain.git("tag", "v1.1-nightly")
    head = commit("g", "h", "i")
    commands = ["git describe --dirty", "git describe --tags", "git describe --tags --match=web-*"]

    answers = ask(head, head, *commands, "git rev-parse --is-shallow-repository")

    assert answers == [*(plain.git(*command.split()[1:]) for command in commands), "true"]
    assert answers[0].startswith("v1.0-7-g")


def test_tags_follow_the_remote_and_history_has_a_bound(plain, commit, ask):
    plain.git("tag", "v1")
    head = commit(*"abcdefghijklmn")
    plain.git("tag", "nightly/1", "HEAD~5")
    assert ask(head, head, "git tag", "git rev-list --count HEAD") == ["nightly/1", "7"]

    plain.git("tag", "--delete", "nightly/1")
    plain.git("tag", "nightly", "HEAD~1")
    assert ask(head, head, "git tag", "git rev-list --count HEAD") == ["nightly", "3"]


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none"])
def test_an_author_may_have_only_part_of_the_repository(plain, commit, ask, tmp_path, option):
    commit("a", "b", "c")
    plain.git("push", "origin", "main")
    plain.git("config", "uploadpack.allowFilter", "true", cwd=plain.remote)
    subprocess.run(["git", "clone", option, plain.remote.as_uri(), tmp_path / "part"], check=True)
    git = Git(tmp_path / "part")
    head = git.resolve("HEAD")

    (subjects,) = ask(head, head, "git log --format=%s", git=git)

    assert subjects.split() == (["c"] if option == "--depth=1" else ["c", "b"])


def test_verify_commands_can_ask_what_has_changed(world, plain):
    asked = "git describe --tags main; git diff --name-only $FACTORYOPS_BASE_SHA; git status -s"
    plain.configure(queue={"verify": [asked]})
    plain.git("push", "origin", "main:refs/tags/v1")

    entries = world.land(plain, *map(plain.file_branch, ("a", "b", "c")))

    logs = [world.admin.get(f"entries/{entry['id']}/logs/").json()["results"] for entry in entries]
    outputs = [log["output"].split() for each in logs for log in each]
    assert world.outcomes(entries) == ["landed"] * 3
    assert {described.partition("-")[0] for described, *_paths in outputs} == {"v1"}
    assert [path for _described, *paths in outputs for path in paths] == ["a.txt", "b.txt", "c.txt"]
