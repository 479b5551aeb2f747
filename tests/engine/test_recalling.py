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
    git.write_blob(b"late")

    assert git.read_blobs([blob]) == [b"late"]
