"""FACTORYOPS_HOME: the folder that holds one installation's secrets, database and caches."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from factoryops.errors import CannotRun


@dataclass(frozen=True)
class PrivateFile:
    """A JSON object that only its owner can read, and that is never seen half written."""

    path: Path

    def read(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self.path.read_text(encoding="utf-8-sig")))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (ValueError, TypeError):
            raise CannotRun(f"{self.path} is damaged. Restore it from a backup.") from None

    def update(self, **values: Any) -> None:
        content = json.dumps(self.read() | values, indent=2)
        partial = self.path.with_suffix(".partial")
        with open(partial, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(content + "\n")
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self.path)


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def from_environment(cls) -> "Home":
        data = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "factoryops")
        return cls(Path(os.environ.get("FACTORYOPS_HOME") or data).expanduser().resolve())

    @property
    def secrets(self) -> PrivateFile:
        return PrivateFile(self.path / "secrets.json")

    @property
    def stack(self) -> PrivateFile:
        """What a running stack is: its URL, its socket and its processes."""
        return PrivateFile(self.path / "stack.json")

    @property
    def database(self) -> Path:
        return self.path / "postgres"

    @property
    def demo(self) -> "Home":
        return Home(self.path / "demo")

    def log(self, name: str) -> Path:
        return self.path / "logs" / f"{name}.log"
