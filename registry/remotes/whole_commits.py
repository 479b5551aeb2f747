"""Which commits a mirror holds together with their files and history.

A fetch writes a commit before its files. So one that is under way, or was cut short, leaves commits
that are there and yet of no use.
"""

import threading
from collections.abc import Collection, Hashable

from cachetools import TTLCache

from registry.remotes.git import Git

# Brief, since `gc` may drop a commit that no ref leads to.
_seen = TTLCache[tuple[Hashable, str], None](maxsize=4096, ttl=60)
_seen_lock = threading.Lock()
# With these to stop at, a check need not walk back over all that was landed from here.
_MOST_BOUNDARIES = 8


class WholeCommits:
    def __init__(self, git: Git, generation: Hashable) -> None:
        """`generation` changes when the mirror is deleted and made again."""
        self._git, self._key = git, (git, generation)

    def add(self, *commits: str) -> None:
        with _seen_lock:
            _seen.update({(self._key, commit): None for commit in commits})

    def among(self, commits: Collection[str]) -> set[str]:
        with _seen_lock:
            known = {commit for commit in commits if (self._key, commit) in _seen}
        if not (unknown := set(commits) - known) or self._check(unknown):
            return set(commits)
        if len(unknown) == 1:
            return known
        return known | {commit for commit in self._git.present(unknown) if self._check([commit])}

    def _check(self, commits: Collection[str]) -> bool:
        """As a fetch does before it moves a ref."""
        with _seen_lock:
            known = [commit for key, commit in _seen if key == self._key][-_MOST_BOUNDARIES:]
        names = [*(f"{commit}^{{commit}}" for commit in commits), *(f"^{one}" for one in known)]
        walk = self._git.run(
            *("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"),
            stdin="".join(f"{name}\n" for name in names).encode(),
            allow=(0, 128),
        )
        if walk.returncode == 0:
            self.add(*commits)
        return walk.returncode == 0
