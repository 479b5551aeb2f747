"""The one place that runs git: argument lists, time limits and typed errors."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from registry.process_groups import ending_with_parent, kill_group
from registry.remotes import object_cache

TIME_LIMIT_SECONDS = 600
_EXCHANGES = ("fetch", "lfs", "ls-remote", "push")

# Hooks export these, and they would point git at another repository.
_REPOSITORY_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_DIR",
        "GIT_INDEX_FILE",
        "GIT_NAMESPACE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_WORK_TREE",
    }
)

_MISSING = re.compile(rb"[0-9a-f]{40} missing\n")
_ISOLATION = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    # By default git 3 keeps refs in a table, and enters no bare repository that is not named.
    "GIT_DEFAULT_REF_FORMAT": "files",
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "safe.bareRepository",
    "GIT_CONFIG_VALUE_0": "all",
}


class GitError(Exception):
    """git failed or could not be run."""


@dataclass(frozen=True)
class Person:
    name: str
    email: str

    def variables(self, role: str) -> dict[str, str]:
        return {f"GIT_{role}_NAME": self.name, f"GIT_{role}_EMAIL": self.email}


SERVICE = Person("FactoryOps", "factoryops@localhost")


@dataclass(frozen=True)
class Git:
    directory: Path
    # A mirror ignores the machine's git config, whose filters a branch's attributes could start.
    isolated: bool = False

    def run(
        self,
        *arguments: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        allow: Collection[int] = (0,),
        timeout: float = TIME_LIMIT_SECONDS,
    ) -> subprocess.CompletedProcess[bytes]:
        with contextlib.ExitStack() as stack:
            argv, source = ["git", *arguments], subprocess.PIPE
            if arguments[0] in _EXCHANGES:
                # These can hang on a remote. SIGTERM lets git remove its lock files.
                argv, (source, held) = ending_with_parent(argv, signal.SIGTERM), os.pipe()
                stack.callback(os.close, held)
                stack.callback(os.close, source)
            process = stack.enter_context(self._start(argv, source, env or {}))
            try:
                stdout, stderr = process.communicate(stdin or None, timeout)
            except subprocess.TimeoutExpired:
                raise GitError(f"git {arguments[0]} gave no answer in {timeout:g} s") from None
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGTERM)
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(2)
                    kill_group(process.pid)
        if process.returncode not in allow:
            said = (stderr or stdout).decode(errors="replace").strip()
            raise GitError(f"git {arguments[0]} failed: {said[-2000:] or _ending(process)}")
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def recall(
        self,
        *arguments: str,
        about: Iterable[str],
        stdin: bytes = b"",
        allow: Collection[int] = (0,),
    ) -> bytes:
        """The output of a command that depends on nothing but those objects and their history.

        A mirror runs it once. A checkout always does, since it may be deepened or configured anew.
        """
        if not (self.isolated and all(map(is_object_id, about))):
            return self.run(*arguments, stdin=stdin, allow=allow).stdout
        question = (self, arguments, stdin)
        if (known := object_cache.get(question)) is not None:
            return known
        output = self.run(*arguments, stdin=stdin, allow=allow).stdout
        # `cat-file` says so and succeeds, and a fetch may yet bring the object.
        if not (stdin and _MISSING.search(output)):
            object_cache.put(question, output, question_bytes=len(stdin))
        return output

    def text(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin, env=env).stdout).strip()

    def paths(self, *arguments: str, env: Mapping[str, str] | None = None) -> list[str]:
        """The fields of a command that was given -z."""
        return os.fsdecode(self.run(*arguments, env=env).stdout).split("\0")[:-1]

    def resolve(self, revision: str) -> str | None:
        """The commit that a name stands for."""
        found = self.run(
            *("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"),
            allow=(0, 1, 128),
        )
        return found.stdout.decode().strip() if found.returncode == 0 else None

    def present(self, commits: Iterable[str]) -> set[str]:
        """Those of the commit ids that this repository holds."""
        listing = self.text(
            "cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=_lines(commits)
        )
        return {line.split()[0] for line in listing.splitlines() if line.endswith(" commit")}

    def reachable(self, commits: Iterable[str], *, tip: str) -> set[str]:
        """Those of the commit ids that are `tip` or its ancestors."""
        known = self.present(commits)
        beyond = self.text("rev-list", "--stdin", stdin=_lines([*known, f"^{tip}"]))
        return known - set(beyond.split())

    def is_ancestor(self, commit: str, *, of: str) -> bool:
        """False too if this repository lacks that commit."""
        asked = self.run("merge-base", "--is-ancestor", commit, of, allow=(0, 1, 128))
        return asked.returncode == 0 or (
            asked.returncode == 128 and commit in self.reachable([commit], tip=of)
        )

    def diff_trees(self, old: str, new: str, *options: str) -> list[str]:
        """The fields that `git diff-tree` gives for all files."""
        fields = self.recall("diff-tree", "-r", "-z", *options, old, new, about=[old, new])
        return os.fsdecode(fields).split("\0")[:-1]

    def differences(self, pairs: Sequence[tuple[str, str]]) -> list[list[str]]:
        """The paths that differ in each pair of commits."""
        if not pairs:
            return []
        ids = [name for old, new in pairs for name in (new, old)]
        if not all(map(is_object_id, ids)):
            listing = self.text("cat-file", "--batch-check=%(objectname)", stdin=_lines(ids))
            ids = listing.split("\n")
        lines = _lines(map(" ".join, zip(ids[::2], ids[1::2], strict=True)))
        options = ("--stdin", "--always", "-r", "-z", "--raw", "--no-renames")
        fields = iter(os.fsdecode(self.run("diff-tree", *options, stdin=lines).stdout).split("\0"))
        found: list[list[str]] = []
        for field in filter(None, fields):
            if field.startswith(":"):
                found[-1].append(next(fields))
            else:
                found.append([])
        if len(found) != len(pairs):
            raise GitError("git diff-tree failed: a commit is missing")
        return found

    def read_blobs(self, ids: Sequence[str]) -> list[bytes]:
        contents = self._cached_blobs(ids)
        if wanted := [blob_id for blob_id in ids if blob_id not in contents]:
            stream, start = self.run("cat-file", "--batch", stdin=_lines(wanted)).stdout, 0
            for blob_id in wanted:
                header_end = stream.index(b"\n", start)
                size = stream[start:header_end].split()[-1]
                if not size.isdigit():
                    raise GitError(f"object {blob_id} is missing")
                start = header_end + 1 + int(size) + 1
                contents[blob_id] = stream[header_end + 1 : start - 1]
                self._cache_blob(blob_id, contents[blob_id])
        return [contents[blob_id] for blob_id in ids]

    def sizes(self, ids: Iterable[str]) -> list[int]:
        ids = list(ids)
        sizes = {blob_id: len(content) for blob_id, content in self._cached_blobs(ids).items()}
        if wanted := [blob_id for blob_id in ids if blob_id not in sizes]:
            listing = self.recall(
                "cat-file", "--batch-check=%(objectsize)", about=wanted, stdin=_lines(wanted)
            )
            for blob_id, size in zip(wanted, listing.splitlines(), strict=True):
                if not size.isdigit():
                    raise GitError(f"object {blob_id} is missing")
                sizes[blob_id] = int(size)
        return [sizes[blob_id] for blob_id in ids]

    def write_blob(self, content: bytes) -> str:
        blob_id = self.text("hash-object", "-w", "--stdin", "--no-filters", stdin=content)
        self._cache_blob(blob_id, content)
        return blob_id

    def commit(
        self,
        tree: str,
        *,
        parents: Sequence[str],
        message: str,
        author: Person | None = SERVICE,
        committer: Person | None = SERVICE,
        date: str = "",
    ) -> str:
        """Write a commit and move no ref. A person of None is the one git is configured with."""
        people = {
            **(author.variables("AUTHOR") if author else {}),
            **(committer.variables("COMMITTER") if committer else {}),
            **({"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date} if date else {}),
        }
        options = [part for parent in parents for part in ("-p", parent)]
        # `commit-tree` does not heed that setting by itself.
        setting = ("config", "--type=bool", "--default=false", "commit.gpgSign")
        if committer is None and self.text(*setting) == "true":
            options.append("-S")
        return self.text(
            "commit-tree", tree, *options, stdin=message.encode(errors="replace"), env=people
        )

    def _cached_blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        found = ((blob_id, object_cache.get((self, blob_id))) for blob_id in ids)
        return {blob_id: content for blob_id, content in found if content is not None}

    def _cache_blob(self, blob_id: str, content: bytes) -> None:
        if self.isolated and is_object_id(blob_id):
            object_cache.put((self, blob_id), content)

    def _start(
        self, argv: list[str], stdin: int, env: Mapping[str, str]
    ) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                argv,
                cwd=self.directory,
                env={**self._environment(), **env},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise GitError(f"git could not be started: {error}") from error

    def _environment(self) -> dict[str, str]:
        environment = {
            name: value
            for name, value in os.environ.items()
            if name not in _REPOSITORY_VARIABLES and not name.startswith("FACTORYOPS_")
        }
        environment |= {"GIT_TERMINAL_PROMPT": "0", "GIT_NO_REPLACE_OBJECTS": "1", "LC_ALL": "C"}
        if self.isolated:
            environment |= _ISOLATION
        return environment


def is_object_id(name: str) -> bool:
    """Unlike any other name, it stands for the same thing for ever."""
    return bool(re.fullmatch(r"[0-9a-f]{40}(?:[0-9a-f]{24})?", name))


def _ending(process: subprocess.Popen[bytes]) -> str:
    """For a git that said nothing, as when its connection is cut while it writes."""
    if process.returncode < 0:
        return f"it was ended by a signal ({signal.strsignal(-process.returncode)})"
    return f"it exited with status {process.returncode}"


def _lines(items: Iterable[str]) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()
