"""Hold a hook or a command at a chosen moment, so that a fault can strike just then."""

import fcntl
import shlex
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

# It takes a trap by renaming it, waits for its lock, and runs whatever was written into it.
_FUNCTION = """reach() {{
    for trap in {folder}/*.$1; do
        if [ -e "$trap" ] && mv "$trap" "$trap.$$.$2" 2>/dev/null; then
            flock "$trap.$$.$2" true
            . "$trap.$$.$2"
            return
        fi
    done
}}
"""


@dataclass(frozen=True)
class Caught:
    process: psutil.Process
    # The commit that is being pushed, if it is a hook.
    commit: str


class Trap:
    def __init__(self, file):
        self._file, self._path = file, Path(file.name).with_suffix("")

    def caught(self):
        for path in self._path.parent.glob(f"{self._path.name}.*"):
            pid, commit = path.name.split(".")[2:]
            return Caught(psutil.Process(int(pid)), commit)
        return None

    def release(self, command=""):
        self._path.unlink(missing_ok=True)
        if not self._file.closed:
            self._file.write(command)
            self._file.flush()
            fcntl.flock(self._file, fcntl.LOCK_UN)
            self._file.close()


class Traps:
    def __init__(self, folder):
        self._folder = folder
        folder.mkdir()
        self.shell_function = _FUNCTION.format(folder=shlex.quote(str(folder)))

    @contextmanager
    def set(self, moment):
        """For the next script that runs `reach MOMENT`."""
        path = self._folder / f"{uuid.uuid4().hex}.{moment}"
        with open(f"{path}.draft", "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            Path(file.name).rename(path)
            trap = Trap(file)
            try:
                yield trap
            finally:
                trap.release()
