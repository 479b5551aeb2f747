"""Repositories with branches that are ready to land."""

import json
import shutil
import subprocess
import time
from pathlib import Path

from factoryops.demo.shop import PROJECT
from registry.remotes.git import SERVICE, Git

_PEOPLE = SERVICE.variables("AUTHOR") | SERVICE.variables("COMMITTER")
_KIT_CONFIG = {"dialect": "postgresql", "schema": "schema.ts", "out": "drizzle"}
_IMPORTS = 'import { integer, pgTable } from "drizzle-orm/pg-core";\n'


class Workload:
    def __init__(self, folder: Path) -> None:
        self.remote, self.clone = folder / "remote.git", folder / "clone"
        self.branches: list[str] = []
        self.clone.mkdir(parents=True)
        self.git("init", "--bare", "--initial-branch=main", str(self.remote))
        self.git("init", "--initial-branch=main")
        self.git("remote", "add", "origin", str(self.remote))

    def git(self, *arguments: str, stdin: bytes = b"") -> str:
        return Git(self.clone, isolated=True).text(*arguments, stdin=stdin, env=_PEOPLE)

    def write(self, path: str, text: str) -> None:
        (self.clone / path).parent.mkdir(parents=True, exist_ok=True)
        with (self.clone / path).open("a") as file:
            file.write(text)

    def commit(self) -> None:
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Work")

    def copy_of_remote(self, path: Path) -> Path:
        """Each run lands on a remote of its own."""
        return shutil.copytree(self.remote, path)


class Plain(Workload):
    """Each branch adds a file that is in no namespace."""

    def __init__(self, folder: Path, *, branches: int, files: int = 100, config: str = "") -> None:
        super().__init__(folder)
        self.branches = [f"work{at}" for at in range(branches)]
        head = "commit refs/heads/{}\ncommitter b <b@b.invalid> 0 +0000\ndata 0\n"
        file = "M 644 inline {0}\ndata <<E\n{0}\nE\n"
        stream = [head.format("main"), *(file.format(f"d{n // 100}/f{n}") for n in range(files))]
        stream += [f"M 644 inline .factoryops.toml\ndata <<E\n{config}E\n"] * bool(config)
        for name in self.branches:
            stream += [head.format(name), "from refs/heads/main\n", file.format(f"new/{name}")]
        self.git("fast-import", stdin="".join(stream).encode())
        self.git("push", "origin", "--all")

    def bare_loop(self, remote: Path) -> float:
        self.git("checkout", "--force", "--detach", "main")
        started = time.perf_counter()
        for name in self.branches:
            self.git("merge", "--no-ff", "--no-edit", name)
            self.git("push", str(remote), "HEAD:refs/heads/main")
        return time.perf_counter() - started


class DrizzleWorkload(Workload):
    def __init__(self, folder: Path, *, verify: str) -> None:
        super().__init__(folder)
        shutil.copytree(PROJECT, self.clone, dirs_exist_ok=True)
        subprocess.run(["npm", "ci", "--ignore-scripts", "--silent"], cwd=self.clone, check=True)
        self.write(".gitignore", "node_modules\n.mergetrain*\n")
        self.write(".factoryops.toml", f"[queue]\nverify = [{verify!r}]\n")
        self.write("drizzle.config.json", json.dumps(_KIT_CONFIG))

    def generate(self, name: str) -> None:
        argv = ["node", "node_modules/drizzle-kit/bin.cjs", "generate", f"--name={name}"]
        said = subprocess.run(argv, cwd=self.clone, capture_output=True, text=True).stdout
        if "Your SQL migration file" not in said:
            raise RuntimeError(said)


class Colliding(DrizzleWorkload):
    """Each branch adds a table, and generates the same next Drizzle migration."""

    def __init__(self, folder: Path, *, branches: int, verify: str, with_sql: bool = False) -> None:
        super().__init__(folder, verify=verify)
        self.write("schema.ts", _IMPORTS)
        self.write("reports/migrations/001_start.sql", "")
        self.add_table("start")
        self.branches = [f"work{at}" for at in range(branches)]
        for name in self.branches:
            self.git("switch", "--create", name, "main")
            if with_sql:
                self.write(f"reports/migrations/002_{name}.sql", f"-- {name}\n")
            self.add_table(name)
        self.git("switch", "--detach", "main")
        self.git("push", "origin", "--all")

    def add_table(self, name: str) -> None:
        table = f'\nexport const {name} = pgTable("{name}", {{\n  id: integer("id"),\n}});\n'
        self.write("schema.ts", table)
        self.generate(name)
        self.commit()

    def floor(self, verify: str) -> float:
        """One bare `generate` for each branch, and one verification."""
        seconds = 0.0
        for name in self.branches:
            self.git("checkout", name, "--", "schema.ts")
            started = time.perf_counter()
            self.generate(name)
            seconds += time.perf_counter() - started
            self.git("reset", "--hard")
            self.git("clean", "--force", "drizzle")
        started = time.perf_counter()
        subprocess.run(verify, shell=True, check=True)
        return seconds + time.perf_counter() - started
