"""A repository's branches and worktrees, and which branch the others are meant for."""

from dataclasses import dataclass
from pathlib import Path

from factoryops.cli.checkout.local import Checkout
from factoryops.errors import CannotRun
from queues.engine.config import suggestion
from registry.remotes.git import Git

HEADS = "refs/heads/"
_USUAL_TARGETS = ("main", "master", "trunk")
_ORIGIN = "refs/remotes/origin/"


@dataclass(frozen=True)
class Worktree:
    checkout: Checkout
    # None while its HEAD is detached.
    branch: str | None

    def uncommitted(self) -> list[str]:
        """Staged, changed and untracked files. It leaves the index alone, which may be in use."""
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
        lines = self.checkout.git.paths(
            "status", *options, "--ignore-submodules", env={"GIT_OPTIONAL_LOCKS": "0"}
        )
        return [line[3:] for line in lines]


def worktrees(git: Git) -> list[Worktree]:
    """Those whose folders are still there."""
    found = []
    for record in "\0".join(git.paths("worktree", "list", "--porcelain", "-z")).split("\0\0"):
        fields = {key: value for key, _, value in (f.partition(" ") for f in record.split("\0"))}
        if "bare" not in fields and Path(fields["worktree"], ".git").exists():
            branch = fields.get("branch", "").removeprefix(HEADS) or None
            found.append(Worktree(Checkout(Git(Path(fields["worktree"]))), branch))
    return found


def tips(git: Git, prefix: str = HEADS, *selection: str) -> dict[str, str]:
    """The commit of each branch, by its name after `prefix`."""
    form = "--format=%(if)%(symref)%(then)%(else)%(objectname) %(refname)%(end)"
    lines = filter(None, git.text("for-each-ref", form, *selection, prefix).split("\n"))
    return {ref.removeprefix(prefix): commit for commit, ref in (x.split(" ", 1) for x in lines)}


def pinned(git: Git, name: str) -> tuple[str, str]:
    """The name to show and its commit. As with `git switch`, origin's branch will do."""
    if name in ("HEAD", "@"):
        name = _pointed_to(git, "HEAD").removeprefix(HEADS) or name
    for spelling in (f"{HEADS}{name}", name, f"{_ORIGIN}{name}"):
        if commit := git.resolve(spelling):
            return name, commit
    nearest = suggestion(name, [*tips(git), *tips(git, _ORIGIN)])
    hint = nearest.strip() if "Did you mean" in nearest else "`git branch --all` lists them."
    raise CannotRun(f"There is no branch {name!r} here.", hint, "unknown_ref")


def usual_target(git: Git, option: str) -> str:
    """origin's default branch, or else one with a usual name. `option` is how to name another."""
    default = _pointed_to(git, f"{_ORIGIN}HEAD").removeprefix(_ORIGIN)
    names = [default, *_USUAL_TARGETS] if default else _USUAL_TARGETS
    known = tips(git).keys() | tips(git, _ORIGIN).keys()
    if (name := next((name for name in names if name in known), None)) is None:
        message = "There is no branch main, master or trunk here, and no default branch of origin."
        raise CannotRun(message, f"Name the target with {option}.", "unknown_ref")
    return name


def _pointed_to(git: Git, name: str) -> str:
    asked = git.run("symbolic-ref", "--quiet", name, allow=(0, 1, 128))
    return asked.stdout.decode(errors="surrogateescape").strip()
