"""The remote's copy of the target, for `--push`. It is never forced."""

from dataclasses import dataclass

from factoryops.cli.checkout.landing.obstacles import Blocked, Overtaken
from factoryops.cli.checkout.landing.target import Target
from factoryops.errors import CannotRun
from registry.remotes.git import GitError


@dataclass(frozen=True)
class Upstream:
    target: Target
    remote: str

    @classmethod
    def of(cls, target: Target) -> "Upstream":
        """Under the target's own name, since a branch made from origin/main tracks main."""
        git = target.git
        tracked = git.text("for-each-ref", "--format=%(upstream:remotename)", target.ref)
        remotes = git.text("remote").split("\n")
        for remote in (tracked, "origin", *remotes * (len(remotes) == 1)):
            if remote and remote in remotes:
                return cls(target, remote)
        hint = "Add one with `git remote add origin URL`, or leave out --push."
        raise CannotRun(f"There is no remote to push {target.name} to.", hint)

    def newest(self, tip: str) -> str:
        """The local tip or the remote's, whichever holds the other."""
        git, name = self.target.git, self.target.name
        theirs = self._fetch()
        if theirs is None or git.is_ancestor(theirs, of=tip):
            return tip
        if git.is_ancestor(tip, of=theirs):
            return theirs
        raise Blocked(
            "diverged",
            f"{name} and {self.remote}/{name} each have commits that the other lacks.",
            f"Run `git pull --no-rebase {self.remote} {name}` on {name}, and land again.",
        )

    def push(self, commit: str, *, over: str) -> None:
        git = self.target.git
        try:
            git.run("push", "--quiet", "--", self.remote, f"{commit}:{self.target.ref}")
        except GitError as refusal:
            theirs = self._fetch()
            # The answer may have been lost on its way back.
            if theirs and git.is_ancestor(commit, of=theirs):
                return
            if theirs and not git.is_ancestor(theirs, of=over):
                raise Overtaken from None
            hint = f"Get the right to push to {self.target.name}, or leave out --push."
            message = f"{self.remote} did not take the push: {refusal}"
            raise Blocked("push_refused", message, hint) from None

    def _fetch(self) -> str | None:
        git, ref = self.target.git, self.target.ref
        try:
            lines = git.text("ls-remote", "--", self.remote, ref).splitlines()
            theirs = next((line.split()[0] for line in lines if line.endswith(f"\t{ref}")), None)
            if theirs and not git.present([theirs]):
                git.run("fetch", "--quiet", "--no-write-fetch-head", "--", self.remote, ref)
        except GitError as error:
            hint = f"See that `git fetch {self.remote}` works without asking for a password."
            raise Blocked(
                "unavailable", f"{self.remote} could not be read: {error}", hint
            ) from None
        return theirs
