"""The ladder in the queue and in `restack`: the repository's word, levels and notes."""

import pytest

from queues.engine.change import Change
from queues.engine.config import MergeConfig
from queues.engine.merge.trees import merge
from registry.remotes.tree import Tree
from tests.merge.examples import versions
from tests.support.projects import codes
from tests.support.trees import tree_of

APPENDED = "z\n«T t\n»«B b\n»"
FAR_APART = "«T a→A»\nx\ny\nz\n«B b→B»\n"
KEYS = '{\n  "z": 1«T ,\n  "t": 2»«B ,\n  "b": 3»\n}\n'
KEY_TWICE = '{\n«T   "share": 1,\n»  "x": 1,\n  "y": 1,\n«B   "share": 2,\n»  "z": 1\n}\n'
IMPORTS = 'import { z«T , t»«B , b» } from "x";\n'
EDITS = "let a = «T 1→2»;\nlet b = «B 1→2»;\n"


@pytest.fixture
def merging(tmp_path):
    def merge_files(base, target, branch, *, is_judged=True, **config):
        git = tree_of(tmp_path, {}).git
        start = git.commit(tree_of(tmp_path, base).id, parents=[], message="Start")
        onto, head = (
            git.commit(tree_of(tmp_path, side).id, parents=[start], message="Work")
            for side in (target, branch)
        )
        change = Change(Tree(git, head), Tree(git, onto), Tree(git, start), (start,), "main")
        return merge(change, [], MergeConfig(**config), is_judged=is_judged)

    return merge_files


def trees(examples):
    return [{path: versions(text)[side] for path, text in examples.items()} for side in range(3)]


def rungs(merged):
    return {path: file.rung for path, file in merged.merged.items()}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"a.json": "data", "a.ts": "insertions", "b.ts": "syntax"}),
        ({"is_judged": False}, {"a.json": "data", "a.ts": "insertions"}),
        ({"level": "insertions"}, {"a.json": "data", "a.ts": "insertions"}),
        ({"level": "git"}, {}),
        ({"never": ["*.ts"]}, {"a.json": "data"}),
    ],
)
def test_the_config_says_how_far_down_the_ladder_a_file_goes(merging, options, expected):
    examples = {"a.json": KEYS, "a.ts": IMPORTS, "b.ts": EDITS}

    merged = merging(*trees(examples | {"clean.ts": FAR_APART}), **options)

    assert rungs(merged) == expected
    assert merged.conflicts.keys() == examples.keys() - expected.keys()
    assert {file.is_withheld for file in merged.conflicts.values()} <= {"never" in options}
    for path in expected:
        assert merged.tree.read_text(path) == versions(examples[path])[3]


def test_only_the_targets_attributes_count(merging):
    attributes = "«T *.log merge=union\npins.txt -merge\n*.dat binary\n»"
    examples = {
        ".gitattributes": attributes,
        "sub/.gitattributes": "«B * merge=union\n»",
        "a.log": APPENDED,
        "pins.txt": FAR_APART,
        "a.dat": FAR_APART,
        "one-side.dat": "«T a→b»\n",
        "sub/a.txt": APPENDED,
    }

    merged = merging(*trees(examples), level="git")

    assert (rungs(merged), merged.tree.read("a.log")) == ({"a.log": "repository"}, b"z\nt\nb\n")
    withheld = {path: file.is_withheld for path, file in merged.conflicts.items()}
    assert withheld == {"pins.txt": True, "a.dat": True, "sub/a.txt": False}


def test_a_file_that_the_target_has_moved_is_merged_and_checked_under_its_new_name(merging):
    padding = "".join(f'  "key{number}": {number},\n' for number in range(20))
    examples = {
        "a.json": KEYS.replace("{\n", "{\n" + padding),
        "b.json": KEY_TWICE.replace('  "x"', padding.upper() + '  "x"'),
    }
    base, target, branch = trees(examples)

    merged = merging(base, {f"new-{path}": text for path, text in target.items()}, branch)

    assert rungs(merged) == {"new-a.json": "data"}
    assert [f.description for f in merged.conflicts.values()] == [
        "new-b.json: both change the key share"
    ]


def test_what_is_merged_and_what_is_left_are_named_by_their_lines(merging):
    left = "«T moves\nthe rest\n»1\n2\n3\n«T t\n»«B b\nb\n»4\n"
    base, target, branch = trees({"a.json": KEYS, "a.txt": left, "gone.json": KEYS})
    del target["gone.json"]

    merged = merging(base, target, branch)

    assert [(note.code, note.message) for note in merged.merged["a.json"].notes] == [
        ("conflict_merged", "a.json was merged by key (data rung), at lines 3-4.")
    ]
    assert [file.description for file in merged.conflicts.values()] == [
        "a.txt (lines 4-5)",
        "gone.json: removed or moved by one side",
    ]
    assert (merged.conflicts["a.txt"].hunks[0].target, merged.conflicts["gone.json"].marked) == (
        "t\n",
        None,
    )


def diverge(project, examples):
    """Leaves the branches `target` and `branch`, and the checkout on the second."""
    base, *sides = trees(examples)
    with project.on_main():
        for path, text in base.items():
            project.write(path, text)
    for name, files in zip(("target", "branch"), sides, strict=True):
        with project.branch(name):
            for path, text in files.items():
                project.write(path, text)
    project.git("switch", "branch")


def test_the_queue_lands_data_insertions_and_unions_together(world, plain):
    examples = {"en.json": KEYS, "a.ts": IMPORTS, "a.log": APPENDED}
    diverge(plain, examples | {".gitattributes": "*.log merge=union\n"})

    _, entry = world.land(plain, "target", "branch")

    assert world.outcome(entry) == "landed"
    assert codes(entry["findings"], "info") == ["conflict_merged"] * 3
    assert {p: plain.show(p).decode() for p in examples} == {
        path: versions(text)[3] for path, text in examples.items()
    }


@pytest.mark.parametrize(("verify", "outcome"), [([], "rejected: conflict"), (["true"], "landed")])
def test_the_queue_merges_edits_only_if_it_will_verify_them(world, plain, verify, outcome):
    plain.configure(queue={"verify": verify})
    diverge(plain, {"a.ts": EDITS})

    assert world.outcomes(world.land(plain, "target", "branch")) == ["landed", outcome]


def test_restack_runs_no_driver_and_leaves_unmerged_what_git_would_pass(plain, tmp_path):
    ran = tmp_path / "ran"
    plain.git("config", "merge.mine.driver", f"touch {ran}")
    examples = {
        ".gitattributes": "pins.txt -merge\n«B *.ts merge=mine\n*.txt merge=union\n»",
        "a.ts": IMPORTS,
        "a.txt": APPENDED,
        "en.json": KEY_TWICE,
        "pins.txt": FAR_APART,
    }
    diverge(plain, examples)

    status, answer = plain.cli_json("restack", "--onto", "target")

    assert (status, codes(answer["findings"])[0]) == (1, "conflict")
    assert not ran.exists()
    unmerged = plain.git("diff", "--name-only", "--diff-filter=U").split()
    assert unmerged == ["a.txt", "en.json", "pins.txt"]
    assert "<<<<<<< target" in plain.read("a.txt")
    assert plain.read("a.ts") == versions(IMPORTS)[3]
    assert plain.cli("restack", "--continue").returncode == 2
    assert plain.cli("restack", "--abort").returncode == 0
    assert plain.git("status", "--porcelain") == ""
