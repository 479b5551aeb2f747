"""A disposable copy of a tree in which a branch's code runs.

Once that code has run, any path in the copy may be a link to somewhere else, so files go in and
come out only through `read` and `write`, which follow none.
"""

import contextlib
import fcntl
import os
import shlex
import shutil
import signal
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from queues.engine.config import Limits
from queues.engine.findings import CommandFailed, Finding, Obstacle, Unavailable, printable
from queues.engine.sandbox import obstacles, process
from queues.engine.sandbox.confinement import TOOLS, Command, Sandbox
from queues.engine.sandbox.limits import Watch
from registry.remotes.tree import Tree

if TYPE_CHECKING:
    from queues.engine.sandbox.outside_content import OutsideContent

READ_LIMIT_BYTES = 64 * 1024 * 1024
_FULL_DISK_BYTES = 16 * 1024 * 1024
# A workspace is locked a moment after it is made.
_YOUNG_SECONDS = 60
# Removing so many can take longer than the command did, so nothing waits for it.
_MANY_FILES = 10_000
# Beyond these, work does wait, or copies could pile up faster than they go.
_removals = threading.BoundedSemaphore(4)

Log = Callable[[str, process.Result], None]


@dataclass(frozen=True)
class Runner:
    """What every command of one piece of work shares."""

    sandbox: Sandbox
    scratch: Path | None = None
    timeout: float = 1800
    network: bool = False
    env: Mapping[str, str] = field(default_factory=dict)
    log: Log = lambda title, result: None
    stop: threading.Event | None = None
    # Only installs are given them, and no output may show them.
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    # Is told the title, and the end of the output so far.
    progress: Callable[[str, str], None] = lambda title, output: None
    limits: Limits | None = None
    outside_content: "OutsideContent | None" = None

    @contextmanager
    def workspace(self) -> Iterator["Workspace"]:
        if self.scratch is not None:
            self.scratch.mkdir(parents=True, exist_ok=True)
            _remove_abandoned(self.scratch)
        root = Path(tempfile.mkdtemp(prefix="factoryops-", dir=self.scratch))
        workspace, cleanup = Workspace(self, root), contextlib.ExitStack()
        try:
            cleanup.enter_context(_locked(root))
            cleanup.callback(remove_folder, root)
            (root / "tree").mkdir()
            (root / "tmp").mkdir()
            yield workspace
        finally:
            # Only in `scratch` is it removed by another, should this process end first.
            if workspace.is_large and self.scratch and _removals.acquire(blocking=False):
                threading.Thread(target=_clean_up_behind, args=[cleanup]).start()
            else:
                cleanup.close()


@dataclass
class Workspace:
    runner: Runner
    root: Path
    borrowed: dict[str, Path] = field(default_factory=dict)
    # What the install needs later commands to be given, and what it has left undone.
    variables: dict[str, str] = field(default_factory=dict)
    omissions: dict[str, Obstacle] = field(default_factory=dict)
    # The paths at which a Git LFS pointer was replaced.
    large_files: list[str] = field(default_factory=list)
    # It has many files of its own, or a copy of installed packages.
    is_large: bool = False

    @property
    def tree(self) -> Path:
        return self.root / "tree"

    def fill(self, tree: Tree, only: Iterable[str] | None = None) -> None:
        """Start afresh with these files."""
        remove_folder(self.tree)
        self.tree.mkdir()
        self.borrowed.clear()
        outside, only = self.runner.outside_content, None if only is None else set(only)
        self.is_large = len(tree.files if only is None else only) >= _MANY_FILES
        tree.export(self.tree, only, as_pointers=outside is not None)
        self.large_files = outside.add(tree, self.tree, only) if outside else []
        # It is on the PATH, so a branch may not bring its own.
        if (tools := self.tree / TOOLS).is_symlink() or tools.is_file():
            tools.unlink()
        remove_folder(tools)

    def run(
        self,
        argv: Sequence[str],
        *,
        title: str = "",
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        downloads: bool = False,
        programs: Sequence[Path] = (),
        with_secrets: bool = False,
    ) -> process.Result:
        runner = self.runner
        command = Command(
            argv,
            self.root,
            cwd,
            env={**self.variables, **(env or {})},
            overrides={**runner.env, **(runner.secrets if with_secrets else {})},
            network=runner.network,
            downloads=downloads,
            programs=programs,
            borrowed=self.borrowed,
        )
        launch = runner.sandbox.prepare(command)

        def progress(output: str) -> None:
            # Half a secret could not be masked.
            runner.progress(title or argv[0], "" if downloads and runner.secrets else output)

        result = process.run(
            launch.argv,
            cwd=launch.cwd,
            env=launch.env,
            timeout=runner.timeout,
            stop=runner.stop,
            progress=progress,
            watch=runner.limits and Watch(runner.limits, self.root, is_confined=launch.is_confined),
        )
        # Asked at once: writing the log may wait for the database until there is room again.
        lacked_room = not result.ok and is_disk_full(self.root)
        for secret in sorted(runner.secrets.values(), key=len, reverse=True):
            result = replace(result, output=result.output.replace(printable(secret), "***"))
        runner.log(title or shlex.join(argv), result)
        if -result.status in (signal.SIGKILL, signal.SIGTERM) and not result.was_stopped:
            message = f"`{title or argv[0]}` was killed from outside, perhaps for lack of memory."
            raise Unavailable(message, "Check the worker's machine. The entry tries again.")
        if lacked_room:
            message = f"`{title or argv[0]}` failed, and the worker's disk is full."
            raise Unavailable(message, "Make room on that machine. The entry tries again.")
        # Whatever its status, since drizzle-kit exits with 0 after most errors.
        obstacle = obstacles.find(result, is_offline=launch.is_offline, omissions=self.omissions)
        return replace(result, obstacle=obstacle)

    def shell(
        self, line: str, *, title: str, cwd: str = ".", env: Mapping[str, str] | None = None
    ) -> process.Result:
        return self.run(["/bin/sh", "-c", line], title=f"{title}: {line}", cwd=cwd, env=env)

    def read(self, path: str) -> bytes | None:
        """The content of a regular file; None for anything else."""
        try:
            with self._parent(path, create=False) as (folder, name):
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                with open(name, "rb", opener=lambda n, _: os.open(n, flags, dir_fd=folder)) as file:
                    details = os.fstat(file.fileno())
                    if stat.S_ISREG(details.st_mode) and details.st_size <= READ_LIMIT_BYTES:
                        return file.read(READ_LIMIT_BYTES)
        except OSError:
            pass
        return None

    def write(self, path: str, content: bytes) -> None:
        try:
            with self._parent(path, create=True) as (folder, name):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=folder)
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with open(os.open(name, flags, 0o644, dir_fd=folder), "wb") as file:
                    file.write(content)
        except (NotADirectoryError, IsADirectoryError, FileExistsError) as error:
            message = f"{path} cannot be written: a link or a file stands in its way."
            raise CommandFailed(
                Finding("verify_failed", message, "Run `factoryops check`.")
            ) from error

    @contextmanager
    def _parent(self, path: str, *, create: bool) -> Iterator[tuple[int, str]]:
        *folders, name = PurePosixPath(path).parts
        if path.startswith("/") or ".." in folders:
            raise ValueError(f"{path} is outside the workspace")
        with contextlib.ExitStack() as opened:
            current = os.open(self.tree, os.O_RDONLY | os.O_DIRECTORY)
            opened.callback(os.close, current)
            for folder in folders:
                if create:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=current)
                flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
                current = os.open(folder, flags, dir_fd=current)
                opened.callback(os.close, current)
            yield current, name


def failure(result: process.Result, *, what: str, code: str, hint: str) -> CommandFailed:
    message = f"{what} {result.ending}.\n{result.excerpt()}".rstrip()
    return CommandFailed(
        Finding(result.code_or(code), message, hint),
        program_missing=result.status == process.NOT_FOUND_STATUS,
        obstacle=result.obstacle,
    )


def is_disk_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < _FULL_DISK_BYTES


def remove_folder(root: Path) -> None:
    """Remove it even if a command made parts of it read-only."""
    shutil.rmtree(root, ignore_errors=True)
    for folder, children, _files in os.walk(root):
        for child in (Path(folder, name) for name in children):
            if not child.is_symlink():
                with contextlib.suppress(OSError):
                    child.chmod(0o700)
    shutil.rmtree(root, ignore_errors=True)


def _clean_up_behind(cleanup: contextlib.ExitStack) -> None:
    try:
        cleanup.close()
    finally:
        _removals.release()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)


def _remove_abandoned(scratch: Path) -> None:
    """Those of workers that were killed."""
    for root in scratch.glob("factoryops-*"):
        with contextlib.suppress(OSError):
            if time.time() - root.stat().st_mtime > _YOUNG_SECONDS:
                with _locked(root):
                    remove_folder(root)
