"""The demo's repository, with a remote of its own, and the tools that are run in it."""

import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

from factoryops.demo import features
from factoryops.demo.features import Feature
from factoryops.errors import CannotRun
from registry.remotes.git import Git, Person

PROJECT = Path(__file__).with_name("project")
QUIET_OWNER, RETIREE, SUCCESSOR = "schema-lead", "agent-5", "agent-1"

_OWNERS = f"/drizzle/ @{RETIREE}\n/src/ @{QUIET_OWNER}\n"
_FOUNDED_AGO = timedelta(days=120)


class Shop:
    def __init__(self, folder: Path) -> None:
        self.remote = folder / "shop.git"
        self.clone = folder / "shop"
        self.git = Git(self.clone, isolated=True)

    def create(self) -> None:
        shutil.copytree(PROJECT, self.clone)
        self.git.run("init", "--bare", "--initial-branch=main", str(self.remote))
        self.git.run("init", "--initial-branch=main")
        self.git.run("remote", "add", "origin", str(self.remote))
        for path, text in features.START.items():
            (self.clone / path).parent.mkdir(parents=True, exist_ok=True)
            (self.clone / path).write_text(text)
        self._run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
        self.kit("generate", "--name=init")
        (self.clone / "CODEOWNERS").write_text(_OWNERS)
        self._push(QUIET_OWNER, "main", "Open the shop", ago=_FOUNDED_AGO)

    def build(self, feature: Feature) -> list[str]:
        """Work as an agent would, and return the migrations that drizzle-kit made."""
        self.git.run("switch", "--create", feature.branch, "main")
        before = self.migrations()
        feature.write(self.clone)
        if feature.has_table:
            self.kit("generate", f"--name={feature.branch}")
        if feature.seed:
            self.kit("generate", "--custom", f"--name=seed_{feature.branch}")
            (self.clone / f"drizzle/{self.migrations()[-1]}.sql").write_text(feature.seed)
        self._push(feature.agent, feature.branch, feature.summary)
        return [tag for tag in self.migrations() if tag not in before]

    def test(self) -> str:
        """Run the tests of what is checked out, and say how many passed. A failure is raised."""
        output = self._run(*features.VERIFY.split())
        return f"{re.findall(r'pass ([0-9]+)', output)[-1]} tests pass"

    def conflicts(self, first: str, other: str) -> list[str]:
        """What git itself says to a merge of the two."""
        said = self.git.run(
            "merge-tree", "--write-tree", first, other, allow=(0, 1)
        ).stdout.decode()
        return [line for line in said.splitlines() if line.startswith("CONFLICT")]

    def pull_main(self) -> None:
        self.git.run("switch", "main")
        self.git.run("pull", "--ff-only", "origin", "main")

    def migrations(self) -> list[str]:
        return sorted(file.stem for file in self.clone.glob("drizzle/*.sql"))

    def kit(self, *arguments: str) -> str:
        """Run drizzle-kit, and return its last line."""
        output = self._run("node", "node_modules/drizzle-kit/bin.cjs", *arguments)
        return output.strip().rpartition("\n")[2]

    def _push(self, author: str, branch: str, message: str, ago: timedelta = timedelta()) -> None:
        person = Person(author, f"{author}@example.invalid")
        self.git.run("add", "--all")
        names = person.variables("AUTHOR") | person.variables("COMMITTER")
        when = f"{datetime.now(UTC) - ago:%Y-%m-%dT%H:%M:%SZ}"
        names |= {"GIT_AUTHOR_DATE": when, "GIT_COMMITTER_DATE": when}
        self.git.run("commit", f"--message={message}", env=names)
        self.git.run("push", "origin", branch)

    def _run(self, *argv: str) -> str:
        if shutil.which(argv[0]) is None:
            raise CannotRun(f"The demo needs {argv[0]}.", "Run `factoryops doctor`.")
        done = subprocess.run(
            argv, cwd=self.clone, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode:
            raise CannotRun(f"`{' '.join(argv)}` failed:\n{(done.stdout + done.stderr)[-1500:]}")
        return done.stdout
