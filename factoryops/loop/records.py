"""What the loop keeps on disk about one item, so that another loop can carry on after kill -9."""

import fcntl
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, cast

from factoryops.home import PrivateFile
from factoryops.loop.feedback import Feedback
from factoryops.sdk.work_items import Claim
from queues.engine.sandbox.workspace import remove_folder


class Record:
    """Change it only while it is `locked`."""

    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        self.work_item = int(name.partition("-")[0])
        self.folder = root / "state" / name
        self.log = root / "logs" / f"{name}.log"
        # It is there if the command has succeeded, and that work has not been judged yet.
        self.finished = self.folder / "finished"
        # It is there from a claim until what came of it is known.
        self.in_progress = self.folder / "in-progress"
        self.feedback_file = self.folder / "feedback.json"
        self._facts = PrivateFile(self.folder / "facts.json")

    @classmethod
    def of(cls, root: Path, claim: Claim) -> Self:
        # The name is that of a folder and of a branch too.
        words = "-".join(re.findall(r"\w+", claim["task_id"], re.ASCII))[:60]
        return cls(root, f"{claim['work_item']}-{words}".rstrip("-"))

    @classmethod
    def all(cls, root: Path) -> list[Self]:
        return [cls(root, file.parent.name) for file in sorted(root.glob("state/*/facts.json"))]

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with locking(self.folder):
            # Whoever had the lock may have removed it.
            self.folder.mkdir(exist_ok=True)
            yield

    def is_locked(self) -> bool:
        try:
            with locking(self.folder, fcntl.LOCK_NB):
                return False
        except (BlockingIOError, FileNotFoundError):
            return True

    @contextmanager
    def with_no_command(self) -> Iterator[int]:
        """Wait until the command of a loop that was killed has gone too.

        The watcher of a command holds this lock for as long as the command may run.
        """
        self.log.parent.mkdir(exist_ok=True)
        self.log.touch()
        with locking(self.log) as handle:
            yield handle

    def get(self, name: str, default: Any = None) -> Any:
        return self._facts.read().get(name, default)

    def set(self, **facts: Any) -> None:
        self._facts.update(**facts)

    def begin(self, claim: Claim) -> None:
        """Keep of the last claim only what still holds under this one."""
        last, previous = self.get("claim"), claim["previous"]
        if last is None or previous is None or last["contract"] != claim["contract"]:
            self.finished.unlink(missing_ok=True)
            self.feedback_file.unlink(missing_ok=True)
        elif previous["ending"] == "submitted":
            self.finished.unlink(missing_ok=True)
        self.set(claim=claim)
        self.in_progress.touch()

    def read_feedback(self) -> Feedback | None:
        try:
            return cast(Feedback, json.loads(self.feedback_file.read_bytes()))
        except (FileNotFoundError, ValueError):
            return None

    def write_feedback(self, feedback: Feedback) -> None:
        self.feedback_file.unlink(missing_ok=True)
        PrivateFile(self.feedback_file).update(**feedback)

    def remove(self) -> None:
        """The log stays."""
        remove_folder(self.folder)


@contextmanager
def locking(path: Path, flags: int = 0) -> Iterator[int]:
    """Against other threads as well as other processes."""
    handle = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | flags)
        yield handle
    finally:
        os.close(handle)
