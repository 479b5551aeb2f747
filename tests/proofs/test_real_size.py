"""The short cuts that a large repository needs give the same answers as the long way."""

import threading

import pytest

from queues.engine import parse_cache
from queues.engine.sandbox import workspace as workspaces
from queues.engine.sandbox.confinement import Unconfined
from queues.engine.sandbox.installing import SetupPlan
from registry.globs import Patterns
from registry.remotes.git import Git
from tests.support.trees import tree_of

PATHS = ["a/b.ts", "ab/c", "a.b/c", ".env", "b/a/x", "é/x", "a b/c", "[id]/x", "a+b", "(a)/x"]


@pytest.mark.parametrize(
    "pattern",
    [
        ".",
        "a",
        "a*",
        "a//b.ts",
        "{a,b}",
        "a{,b}",
        "@(a|b)",
        "!(a)",
        "**/a",
        "?b",
        "[ab]",
        ".e*",
        "é",
    ],
)
def test_patterns_select_what_they_hold(pattern):
    patterns = Patterns([pattern], literal=["[id]", "a b", "a+b", "(a)"])

    selected = patterns.select(PATHS)

    assert selected == [path for path in PATHS if path in patterns]
    assert len(selected) > 4


def test_an_install_reads_its_manifests_at_any_depth(tmp_path):
    inputs = [".yarn/x/y.cjs", "a/package.json", "a/patches/x", "b/requirements-dev.txt", "own/x"]
    others = ["a/index.ts", "dispatches/x", "my-package.json"]
    tree = tree_of(tmp_path, dict.fromkeys([*inputs, *others], "{}"))

    assert SetupPlan(None, ["."], ["own"]).inputs(tree) == inputs


def test_a_long_history_is_read_in_portions(tmp_path, monkeypatch):
    texts = {f"{at}.json": f"{at:010}" for at in range(20)}
    tree, asked, read = tree_of(tmp_path, texts), [], Git.read_blobs
    monkeypatch.setattr(parse_cache, "_BYTES_AT_ONCE", 50)
    monkeypatch.setattr(Git, "read_blobs", lambda git, ids: asked.append(ids) or read(git, ids))

    assert parse_cache.parse_once(tree.git, tree.files, lambda blob: blob.decode()) == texts
    assert max(map(len, asked)) == 5


def test_nothing_waits_for_a_large_copy_to_go_until_they_pile_up(tmp_path, monkeypatch):
    tree, scratch = tree_of(tmp_path, {"a": "", "b": ""}), tmp_path / "scratch"
    may_go, removers, remove = threading.Event(), set(), workspaces.remove_folder

    def slowly(folder):
        if folder.parent == scratch and threading.current_thread() is not threading.main_thread():
            removers.add(threading.current_thread())
            may_go.wait(30)
        remove(folder)

    monkeypatch.setattr(workspaces, "remove_folder", slowly)
    monkeypatch.setattr(workspaces, "_MANY_FILES", 2)
    monkeypatch.setattr(workspaces, "_removals", threading.BoundedSemaphore(4))
    for _ in range(5):
        with workspaces.Runner(Unconfined(), scratch).workspace() as workspace:
            workspace.fill(tree)
    left = len(list(scratch.iterdir()))
    may_go.set()
    for remover in removers:
        remover.join()

    assert (left, list(scratch.iterdir())) == (4, [])
