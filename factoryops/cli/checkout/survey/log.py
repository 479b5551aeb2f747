"""The commits that are surveyed, and the signs of merges that left no merge commit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from registry.remotes.git import Git

_FIELDS = ("%H", "%P", "%at", "%ct", "%s")
# As GitHub, Gitea and GitLab end the subject of a squashed request.
_REQUEST = re.compile(r"\([#!]\d+\)\s*$")


@dataclass(frozen=True)
class Commit:
    sha: str
    parents: list[str]
    authored_at: int
    committed_at: int
    subject: str

    @property
    def looks_squashed(self) -> bool:
        return len(self.parents) == 1 and bool(_REQUEST.search(self.subject))

    @property
    def looks_rebased(self) -> bool:
        """Or amended, or cherry-picked: git does not record which."""
        is_rewritten = self.committed_at != self.authored_at
        return len(self.parents) == 1 and is_rewritten and not self.looks_squashed


def read(git: Git, selection: Sequence[str]) -> list[Commit]:
    """The newest first."""
    fields = git.paths("log", "-z", f"--format={'%x00'.join(_FIELDS)}", *selection, "--")
    records = zip(*[iter(fields)] * len(_FIELDS), strict=True)
    return [
        Commit(sha, parents.split(), int(authored or 0), int(committed or 0), subject)
        for sha, parents, authored, committed, subject in records
    ]
