"""A generated project with parallel work in it, and the timing of commands on that."""

import json
import os
import random
import resource
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from registry.remotes.git import Git

MODULES, FUNCTIONS = 500, 20

Files = dict[str, str]


class Project:
    """500 Python modules, a changelog, a list of routes and SQL migrations."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.git, self._random = Git(folder, isolated=True), random.Random(1)
        self._stream: list[str] = []
        self._commits = 0
        functions = "\n\n".join(f"def f{at}(value):\n    return 0\n" for at in range(FUNCTIONS))
        self.files = {f"src/p{at // 25}/m{at}.py": functions for at in range(MODULES)}
        self._modules = list(self.files)
        self.files |= {
            "CHANGELOG.md": "# Changelog\n\n## Unreleased\n\n- The start\n",
            "routes.py": 'ROUTES = [\n    "home",\n]\n',
            "version.py": "VERSION = 0\n",
            **{f"migrations/{at:04}_step.sql": f"SELECT {at};\n" for at in range(1, 21)},
        }
        self.tip = self.commit("main", self.files, [])

    def edits(self, name: str, count: int) -> Files:
        """One function in each of so many modules."""
        found = {}
        for path in self._random.sample(self._modules, count):
            lines = self.files[path].split("\n")
            lines[self._random.randrange(FUNCTIONS) * 4 + 1] = f'    return "{name}"'
            found[path] = "\n".join(lines)
        return found

    def entry(self, name: str) -> Files:
        return {"CHANGELOG.md": f"{self.files['CHANGELOG.md']}- Add {name}\n"}

    def feature(self, name: str) -> Files:
        number = sum(path.startswith("migrations/") for path in self.files) + 1
        return {
            "routes.py": self.files["routes.py"].replace("]", f'    "{name}",\n]'),
            f"migrations/{number:04}_{name}.sql": f"CREATE TABLE {name} (id int);\n",
        }

    def commit(self, branch: str, files: Files, parents: Sequence[int]) -> int:
        self._commits += 1
        self._stream += [
            f"commit refs/heads/{branch}\nmark :{self._commits}\n",
            f"committer b <b@b.invalid> {1_600_000_000 + self._commits} +0000\ndata 0\n",
            *(f"{word} :{mark}\n" for word, mark in zip(("from", "merge"), parents, strict=False)),
            *(f"M 644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in files.items()),
        ]
        return self._commits

    def write(self) -> None:
        self.git.run("init", "--initial-branch=main")
        self.git.run("fast-import", stdin="".join(self._stream).encode())
        self.git.run("reset", "--hard")


def factoryops(folder: Path, *arguments: str) -> Any:
    argv = [sys.executable, "-P", "-m", "factoryops", *arguments, "--json"]
    return json.loads(subprocess.run(argv, cwd=folder, check=True, capture_output=True).stdout)


def bare_merges(git: Git, pairs: Iterable[Sequence[str]], objects: Path) -> int:
    """One `git merge-tree` for each pair, writing to a new folder. Returns how many conflict."""
    objects.mkdir()
    own = git.text("rev-parse", "--path-format=absolute", "--git-path", "objects")
    env = {"GIT_OBJECT_DIRECTORY": os.fspath(objects), "GIT_ALTERNATE_OBJECT_DIRECTORIES": own}
    command = ("merge-tree", "--write-tree", "--allow-unrelated-histories")
    return sum(git.run(*command, *pair, env=env, allow=(0, 1)).returncode for pair in pairs)


def cpu_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    """Of the processes that it starts, and so not of the loop that starts them."""

    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before, result = spent(), work()
    return spent() - before, result


def summary(seconds: Sequence[float]) -> str:
    return f"{statistics.median(seconds):6.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"
