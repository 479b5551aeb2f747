"""A local bare copy of a remote, and every exchange with that remote.

A mirror is only a cache: any process may delete it, and the next use fetches what it needs.
"""

import fcntl
import hashlib
import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from registry.remotes import large_files, pins
from registry.remotes.credentials import Remote
from registry.remotes.git import TIME_LIMIT_SECONDS, Git, GitError
from registry.remotes.identity import Identity
from registry.remotes.pins import Pin
from registry.remotes.submodules import Submodule, absolute_url
from registry.remotes.waiting import waiting_for_remote
from registry.remotes.whole_commits import WholeCommits

LISTING_LIMIT_SECONDS = 30
# By the length of an id.
OBJECT_FORMATS = {40: "sha1", 64: "sha256"}
_SUBMODULES = "submodules"
_BRANCHES_AND_TAGS = ["+refs/heads/*:refs/branches/*", "+refs/tags/*:refs/tags/*"]
_TAGS = "refs/tags/*"
_TAG = re.compile(r"refs/tags/[^^]+")
_FETCH_OPTIONS = ["--no-tags", "--no-write-fetch-head", "--no-auto-maintenance"]
# Some servers give a commit by its id only while a ref is at it.
_NOT_BY_ID = re.compile("not our ref|unadvertised object")
_FORBIDDEN_IN_BRANCH = re.compile(
    r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[/.]$|^(@|HEAD)?$"
)


class RemoteUnavailable(Exception):
    """The remote could not be reached, or refused. The text holds no credential."""


class SlowDownload(RemoteUnavailable):
    """A fetch was given up for taking too long."""


class NotAtomic(RemoteUnavailable):
    """A landing deletes its candidate's ref as it moves the target. That stops a late push."""

    hint = (
        "Turn them on, as with `git config receive.advertiseAtomic true` on the server. Shadow "
        "mode and `factoryops land --push` work without."
    )

    def __init__(self) -> None:
        super().__init__(
            "The remote does not take atomic pushes. Without them, a worker that had stalled "
            "could still land an entry after it was cancelled."
        )


def is_branch_name(name: str) -> bool:
    """The rules of `git check-ref-format --branch`, which also keep a name from being an option."""
    return not _FORBIDDEN_IN_BRANCH.search(name)


def _local_ref(source: str) -> str:
    # Hashed, because "a" and "a/b" cannot both be refs, and branches come and go.
    return f"refs/fetched/{hashlib.sha256(source.encode()).hexdigest()[:2]}"


class Mirror:
    def __init__(
        self,
        folder: Path,
        remote: Remote,
        *,
        is_read_only: bool = False,
        object_format: str = "sha1",
        identity: Identity | None = None,
    ) -> None:
        self.remote, self.is_read_only, self.object_format = remote, is_read_only, object_format
        self.identity = identity or Identity()
        self.git = Git(folder, isolated=True)
        if not (ready := folder / "ready").exists():
            self._create()
        made = ready.stat()
        self._whole = WholeCommits(self.git, (made.st_ino, made.st_ctime_ns))
        # A Mirror is made anew for each piece of work.
        self._pinned: set[str] = set()

    def default_branch(self) -> str | None:
        listing = self._exchange("ls-remote", ["--symref"], ["HEAD"], LISTING_LIMIT_SECONDS)
        match = re.search(r"^ref: refs/heads/(.+)\tHEAD$", listing, re.MULTILINE)
        return match[1] if match else None

    def list_refs(self, *patterns: str) -> dict[str, str]:
        # git matches patterns only here. Without this, a forge sends every pull request's refs.
        are_branches = patterns and all(one.startswith("refs/heads/") for one in patterns)
        options = ["--heads"] if are_branches else []
        listing = self._exchange("ls-remote", options, patterns, LISTING_LIMIT_SECONDS)
        pairs = (line.split("\t", 1) for line in listing.split("\n") if line)
        return {ref: commit for commit, ref in pairs}

    def fetch_branch(self, branch: str, listed: Mapping[str, str] | None = None) -> str | None:
        """The commit that the branch is at, now held locally; None if there is no such branch.

        `listed` spares asking the remote, if that has just been done.
        """
        ref = f"refs/heads/{branch}"
        commit = (self.list_refs(ref) if listed is None else listed).get(ref)
        if commit is None or self.holds(commit):
            return commit
        with self._lock():
            # Whoever had the lock may have fetched it.
            return commit if self.holds(commit) else self._fetch_locked(ref)

    def fetch_tags(self) -> None:
        """Make the tags here the remote's, for commands that run `git describe`."""
        listed = self.list_refs(_TAGS)
        held = self.git.run("show-ref", "--tags", allow=(0, 1)).stdout.decode(errors="replace")
        wanted = {f"{id_} {ref}" for ref, id_ in listed.items() if _TAG.fullmatch(ref)}
        if wanted != set(held.split("\n")[:-1]):
            with self._lock():
                self._exchange("fetch", [*_FETCH_OPTIONS, "--prune"], [f"+{_TAGS}:{_TAGS}"])

    def holds(self, commit: str) -> bool:
        return commit in self.held([commit])

    def held(self, commits: Collection[str]) -> set[str]:
        return self._whole.among(commits)

    def obtain(self, commit: str, *, ref: str) -> bool:
        """Make sure of holding a commit that `ref` once led to. False if it is gone."""
        if self.holds(commit):
            return True
        if ref in self.list_refs(ref):
            self._fetch(ref)
        if not self.holds(commit):
            try:
                self._fetch(commit)
            except RemoteUnavailable as error:
                if not _NOT_BY_ID.search(str(error)):
                    raise
        return self.holds(commit)

    def submodule(self, wanted: Submodule) -> "Mirror | None":
        """A mirror inside this one that holds its commit. None if its remote has no such commit."""
        remote = self.remote.beside(absolute_url(wanted.url, self.remote.url))
        folder = self.git.directory / _SUBMODULES / hashlib.sha256(remote.url.encode()).hexdigest()
        mirror = Mirror(folder, remote, is_read_only=True, object_format=self.object_format)
        if not mirror.obtain(wanted.commit, ref="HEAD"):
            # Some servers give no commit by its id.
            with mirror._lock():
                mirror._exchange("fetch", [*_FETCH_OPTIONS, "--prune"], _BRANCHES_AND_TAGS)
        return mirror if mirror.holds(wanted.commit) else None

    @property
    def large_file_store(self) -> Path:
        return self.git.directory / "lfs"

    def fetch_large_files(self, commit: str, server: str) -> None:
        """With no `server`, git-lfs finds the one that goes with the remote."""
        if server:
            self.remote.beside(server)
        settings = {
            "remote.origin.url": self.remote.url,
            # Relative, since it also holds for a remote that is a folder.
            "lfs.storage": self.large_file_store.name,
            "lfs.fetchrecentalways": "false",
            "lfs.transfer.maxretries": "2",
        } | ({"lfs.url": server} if server else {})
        self._ask(["lfs", *large_files.FETCH, "origin", commit], settings)

    def pin(self, commit: str) -> None:
        """Keep a submitted commit that is held, whatever becomes of its branch."""
        if commit not in self._pinned:
            self.git.run("update-ref", Pin.new(commit).ref, commit)
            self._pinned.add(commit)

    def fetch_and_pin(self, commit: str, *, ref: str, patience: float | None = None) -> bool:
        """As `obtain`, and with no lock. With `patience`, it shares a fetch with others who wait.

        Raises SlowDownload if the commit is not here after that many seconds.
        """
        own, seconds = Pin.new(commit), patience or TIME_LIMIT_SECONDS
        deadline = time.monotonic() + seconds
        try:
            # Another's commit may be gone or damaged, which must not fail this one.
            if not (patience and self._fetch_with_others(own, patience)):
                self._fetch_pins([own], deadline - time.monotonic())
        except RemoteUnavailable as error:
            if time.monotonic() >= deadline:
                if not self.holds(commit):
                    raise SlowDownload(f"git fetch gave no answer in {seconds:g} s") from None
            elif not _NOT_BY_ID.search(str(error)):
                raise
            elif not self.obtain(commit, ref=ref):
                return False
            self.pin(commit)
        self._whole.add(commit)
        self._pinned.add(commit)
        return True

    def pins(self) -> list[Pin]:
        refs = self.git.text("for-each-ref", "--format=%(refname)", pins.PREFIX)
        return list(map(Pin, refs.split()))

    def unpin(self, spent: Collection[Pin]) -> None:
        if spent:
            orders = "".join(f"delete {pin.ref}\n" for pin in spent)
            with self._lock():
                for pin in spent:
                    (self.git.directory / f"{pin.ref}.lock").unlink(missing_ok=True)
                self.git.run("update-ref", "--stdin", stdin=orders.encode())

    def compact(self) -> None:
        """Once enough has gathered, pack it, and drop what no ref has led to for some days."""
        with self._lock():
            self.git.run("gc", "--auto", "--quiet", "--cruft", "--prune=3.days.ago")
        large_files.prune(self.large_file_store)
        for ready in self.git.directory.glob(f"{_SUBMODULES}/*/ready"):
            Mirror(ready.parent, self.remote).compact()

    def push(self, updates: Mapping[str, tuple[str, str]]) -> None:
        """Move each ref from its expected commit to its new one, all or none. "" is no ref."""
        if self.is_read_only:
            raise RemoteUnavailable("In shadow mode, nothing is written to the remote.")
        leases = [f"--force-with-lease={ref}:{old}" for ref, (old, _) in updates.items()]
        refspecs = [f"{new}:{ref}" for ref, (_, new) in updates.items()]
        self._exchange("push", ["--atomic", "--no-verify", "--no-follow-tags", *leases], refspecs)
        self._whole.add(*(new for _old, new in updates.values() if new))

    def try_push(self) -> None:
        """Go as far as logging in for a push such as a landing's, and send nothing."""
        options = ["--dry-run", "--atomic", "--no-verify", "--no-follow-tags"]
        try:
            self._exchange("push", options, [":refs/factoryops/trial"], LISTING_LIMIT_SECONDS)
        except RemoteUnavailable as error:
            if "does not support --atomic" in str(error):
                raise NotAtomic from None
            raise

    def pack(self, commit: str, *, beyond: Collection[str]) -> bytes:
        """What a machine that has those commits needs in order to have this one."""
        wanted = "".join(f"{name}\n" for name in (commit, *(f"^{known}" for known in beyond)))
        return self.git.run(
            "pack-objects", "--revs", "--stdout", "-q", stdin=wanted.encode()
        ).stdout

    def unpack(self, pack: bytes) -> None:
        self.git.run("unpack-objects", "-q", stdin=pack)

    def _fetch_with_others(self, own: Pin, seconds: float) -> bool:
        with suppress(RemoteUnavailable):
            return pins.fetch_together(self.git.directory, own, self._fetch_pins, seconds=seconds)
        return False

    def _fetch_pins(self, wanted: Sequence[Pin], seconds: float) -> None:
        if seconds <= 0:
            raise SlowDownload
        self._exchange("fetch", _FETCH_OPTIONS, [f"{p.commit}:{p.ref}" for p in wanted], seconds)

    def _fetch(self, source: str) -> str:
        with self._lock():
            return self._fetch_locked(source)

    def _fetch_locked(self, source: str) -> str:
        self._exchange("fetch", _FETCH_OPTIONS, [f"+{source}:{_local_ref(source)}"])
        self._whole.add(commit := self.git.text("rev-parse", _local_ref(source)))
        return commit

    def _exchange(
        self,
        command: str,
        options: list[str],
        refs: Collection[str],
        timeout: float = TIME_LIMIT_SECONDS,
    ) -> str:
        return self._ask([command, *options, "--", self.remote.url, *refs], {}, timeout)

    def _ask(
        self, arguments: list[str], settings: Mapping[str, str], timeout: float = TIME_LIMIT_SECONDS
    ) -> str:
        # Not isolated: the operator's proxy, certificate and SSH settings apply to the network.
        git, remote = Git(self.git.directory), self.remote.ready()
        env = {**remote.environment(*settings.items()), "GIT_DIR": str(git.directory)}
        try:
            with waiting_for_remote():
                done = git.run(*arguments, env=env, timeout=timeout)
        except GitError as error:
            raise RemoteUnavailable(remote.redact(str(error))) from None
        return done.stdout.decode(errors="replace")

    def _create(self) -> None:
        self.git.directory.mkdir(parents=True, exist_ok=True)
        with self._lock():
            self.git.run(
                "init", "--quiet", "--bare", "--template=", f"--object-format={self.object_format}"
            )
            self.git.run("config", "core.hooksPath", "/dev/null")
            self.git.run("config", "gc.autoDetach", "false")
            (self.git.directory / "ready").touch()

    @contextmanager
    def _lock(self) -> Iterator[None]:
        with (self.git.directory / "factoryops-lock").open("w") as file:
            # Whoever has it may be in a fetch that hangs.
            with waiting_for_remote():
                fcntl.flock(file, fcntl.LOCK_EX)
            # All but new pins change only under this lock, so these were left by a killed git.
            folder = self.git.directory
            for leftover in (*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")):
                if leftover.parent != folder / pins.PREFIX:
                    leftover.unlink(missing_ok=True)
            yield
