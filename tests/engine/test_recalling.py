"""A mirror asks git once about objects, and never about what can change."""

import pytest

from registry.remotes.git import Git, GitError
from registry.remotes.tree import Tree


@pytest.fixture
def runs(monkeypatch):
    started, start = [], Git._start
    monkeypatch.setattr(Git, "_start", lambda *given: started.append(given[1]) or start(*given))
    return started


def test_commits_are_compared_once_and_branches_each_time(plain, runs):
    git, first = Git(plain.remote, isolated=True), plain.tip()
    second = plain.tip(plain.file_branch("docs"))

    for _ in range(2):
        assert Tree(git, first).changed_paths(Tree(git, second)) == ["docs.txt"]
    assert len(runs) == 1

    assert Tree(git, first).changed_paths(Tree(git, "docs")) == ["docs.txt"]
    plain.file_branch("docs", "other.txt")
    assert Tree(git, first).changed_paths(Tree(git, "docs")) == ["other.txt"]


def test_an_object_that_was_missing_is_found_once_it_has_come(plain):
    git, other = Git(plain.remote, isolated=True), Git(plain.path, isolated=True)
    blob = other.write_blob(b"late")
    assert other.read_blobs([blob]) == [b"late"]

    with pytest.raises(GitError, match="missing"):
        git.read_blobs([blob])
    with pytest.raises(GitError, match="missing"):
        git.sizes([blob])
    Git(plain.remote).write_blob(b"late")

    assert git.sizes([blob]) == [4]
    assert git.read_blobs([blob]) == [b"late"]


def test_a_blob_is_read_once_in_whatever_company_it_is_asked_for(plain, runs):
    git, contents = Git(plain.remote, isolated=True), [b"", b"one\n", b"x" * 300_000]
    empty, one, large = map(Git(plain.remote).write_blob, contents)
    written = git.write_blob(b"own")
    assert git.read_blobs([empty, one, one]) == [b"", b"one\n", b"one\n"]
    runs.clear()

    assert git.read_blobs([written, one, empty]) == [b"own", b"one\n", b""]
    assert git.sizes([one, empty, written]) == [4, 0, 3]
    assert runs == []

    # It is too large to keep.
    for _ in range(2):
        assert git.read_blobs([one, large, empty]) == [b"one\n", contents[2], b""]
    assert len(runs) == 2
    assert git.sizes([one, large]) == [4, 300_000]
