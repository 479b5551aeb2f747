import pytest

from registry.remotes.git import Git, GitError


@pytest.mark.parametrize(
    ("ending", "told"),
    [
        ("kill -TERM $PPID", r"it was ended by a signal \(Terminated"),
        ("exit 3", "it exited with status 3"),
        ("echo No. >&2; exit 3", r"failed: No\.$"),
    ],
)
def test_a_git_that_fails_without_a_word_is_told_by_how_it_ended(tmp_path, ending, told):
    with pytest.raises(GitError, match=told):
        Git(tmp_path).run("-c", f"alias.end=!{ending}", "end")
