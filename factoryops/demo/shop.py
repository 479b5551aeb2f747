"""A small Drizzle project with a remote of its own, and the branches that agents write for it."""

import shutil
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from factoryops.errors import CannotRun
from registry.remotes.git import Git, Person

PROJECT = Path(__file__).with_name("project")
QUIET_OWNER, RETIREE, SUCCESSOR = "schema-lead", "agent-5", "agent-1"

_OWNERS = f"/drizzle/ @{RETIREE}\n/src/ @{QUIET_OWNER}\n"
_FOUNDED_AGO = timedelta(days=120)
_CONFIG = """\
import { defineConfig } from "drizzle-kit";

export default defineConfig({ dialect: "postgresql", schema: "./src/schema.ts", out: "./drizzle" });
"""
_SCHEMA = """\
import { integer, pgTable, serial, text } from "drizzle-orm/pg-core";

export const customers = pgTable("customers", {
  id: serial("id").primaryKey(),
  email: text("email").notNull(),
});

export const orders = pgTable("orders", {
  id: serial("id").primaryKey(),
  customerId: integer("customer_id").references(() => customers.id),
});
"""
_CUSTOMER_COLUMN = '  email: text("email").notNull(),\n'


@dataclass(frozen=True)
class Task:
    agent: str
    branch: str
    # A new table of this name, or else this column for customers.
    table: str = ""
    column: str = ""
    backfill: str = ""
    forgets_snapshot: bool = False


TASKS = (
    Task("agent-1", "reviews", table="reviews"),
    Task("agent-2", "coupons", table="coupons"),
    Task(
        "agent-3",
        "nicknames",
        column="nickname",
        backfill="UPDATE customers SET nickname = split_part(email, '@', 1);\n",
    ),
    Task("agent-4", "phones", column="phone"),
    Task("agent-5", "wishlists", table="wishlists", forgets_snapshot=True),
    Task("agent-6", "readme"),
)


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
        (self.clone / "src").mkdir()
        (self.clone / "src/schema.ts").write_text(_SCHEMA)
        (self.clone / "drizzle.config.ts").write_text(_CONFIG)
        (self.clone / ".gitignore").write_text("node_modules/\n")
        self._run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
        self.kit("generate", "--name=init")
        (self.clone / "CODEOWNERS").write_text(_OWNERS)
        self._push(QUIET_OWNER, "main", ago=_FOUNDED_AGO)

    def do(self, task: Task) -> list[str]:
        """Work as an agent would, and return the migrations that drizzle-kit made."""
        self.git.run("switch", "--create", task.branch, "main")
        before, schema = self.migrations(), _SCHEMA
        if task.table:
            schema += (
                f'\nexport const {task.table} = pgTable("{task.table}", {{\n'
                '  id: serial("id").primaryKey(),\n  note: text("note"),\n});\n'
            )
        if task.column:
            added = f'  {task.column}: text("{task.column}"),\n'
            schema = schema.replace(_CUSTOMER_COLUMN, _CUSTOMER_COLUMN + added)
        if schema == _SCHEMA:
            (self.clone / "README.md").write_text("# Shop\n")
        else:
            (self.clone / "src/schema.ts").write_text(schema)
            self.kit("generate", f"--name={task.branch}")
        if task.backfill:
            self.kit("generate", "--custom", f"--name=fill_{task.branch}")
            (self.clone / f"drizzle/{self.migrations()[-1]}.sql").write_text(task.backfill)
        if task.forgets_snapshot:
            max(self.clone.glob("drizzle/meta/*_snapshot.json")).unlink()
        self._push(task.agent, task.branch)
        return [tag for tag in self.migrations() if tag not in before]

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

    def _push(self, author: str, branch: str, ago: timedelta = timedelta()) -> None:
        person = Person(author, f"{author}@example.invalid")
        self.git.run("add", "--all")
        names = person.variables("AUTHOR") | person.variables("COMMITTER")
        when = f"{datetime.now(UTC) - ago:%Y-%m-%dT%H:%M:%SZ}"
        names |= {"GIT_AUTHOR_DATE": when, "GIT_COMMITTER_DATE": when}
        self.git.run("commit", f"--message=Add {branch}", env=names)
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
