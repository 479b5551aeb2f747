"""`check --static` on 200 and on 2,000 migrations, and against `drizzle-kit check`."""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import typer

from factoryops.demo.shop import PROJECT

SIZES = (200, 2000)
ROUNDS = 5
TABLES = 20
MOST_GROWTH = 12

Files = Iterator[tuple[str, str]]
_OURS = (sys.executable, "-P", "-m", "factoryops", "check", "--static", "--strict")


def run(argv: Sequence[str | Path], folder: Path) -> str:
    return subprocess.run(argv, cwd=folder, check=True, capture_output=True, text=True).stdout


def write(folder: Path, files: Files) -> None:
    for path, text in files:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def drizzle_project() -> Files:
    columns = ", ".join(f'c{at}: text("c{at}")' for at in range(8))
    tables = (f'export const t{at} = pgTable("t{at}", {{ {columns} }});' for at in range(TABLES))
    yield "schema.ts", "\n".join(['import { pgTable, text } from "drizzle-orm/pg-core";', *tables])
    yield (
        "drizzle.config.json",
        '{"dialect": "postgresql", "schema": "schema.ts", "out": "drizzle"}',
    )


def drizzle(count: int, snapshot: dict[str, object]) -> Files:
    """Each snapshot is the one that drizzle-kit wrote, with ids of its own."""
    yield from drizzle_project()
    entries = []
    for at in range(count):
        ids = {"id": str(uuid.UUID(int=at + 1)), "prevId": str(uuid.UUID(int=at))}
        yield f"drizzle/meta/{at:04}_snapshot.json", json.dumps(snapshot | ids, indent=2)
        yield f"drizzle/{at:04}_step.sql", f"SELECT {at};\n"
        entries.append({"idx": at, "version": "7", "when": at + 1, "tag": f"{at:04}_step"})
    journal = {"version": "7", "dialect": "postgresql", "entries": entries}
    yield "drizzle/meta/_journal.json", json.dumps(journal, indent=2)


def django(count: int) -> Files:
    for at in range(1, count + 1):
        parents = [("app", f"{at - 1:04}_step")] if at > 1 else []
        field = f'migrations.AddField("item", "f{at}", models.TextField(null=True))'
        head = "from django.db import migrations, models\nclass Migration(migrations.Migration):\n"
        body = f"    dependencies = {parents}\n    operations = [{field}]\n"
        yield f"app/migrations/{at:04}_step.py", head + body


def alembic(count: int) -> Files:
    for at in range(count):
        parent = f"r{at - 1:011x}" if at else None
        ids = f'revision = "r{at:011x}"\ndown_revision = {parent!r}\n'
        yield f"db/versions/r{at:011x}.py", f'{ids}def upgrade():\n    op.drop_table("t{at}")\n'


def flyway(count: int) -> Files:
    return ((f"db/migration/V1_{at}__step.sql", f"SELECT {at};\n") for at in range(count))


def repository(folder: Path, files: Files) -> Path:
    write(folder, files)
    run(["git", "init"], folder)
    run(["git", "add", "--all"], folder)
    run(["git", "-c", "user.name=b", "-c", "user.email=b@b.invalid", "commit", "-m", "b"], folder)
    return folder


def seconds(argv: Sequence[str | Path], folder: Path, expected: str) -> float:
    started = time.perf_counter()
    if expected not in (said := run(argv, folder)):
        raise RuntimeError(f"{folder.name}: {said}")
    return time.perf_counter() - started


def measure(root: Path) -> dict[tuple[str, int], list[float]]:
    tool = shutil.copytree(PROJECT, root / "tool")
    run(["npm", "ci", "--ignore-scripts", "--no-audit"], tool)
    kit = ("node", tool / "node_modules/drizzle-kit/bin.cjs")
    write(tool, drizzle_project())
    run([*kit, "generate"], tool)
    snapshot = json.loads((tool / "drizzle/meta/0000_snapshot.json").read_text())
    kinds: dict[str, Callable[[int], Files]] = {
        "drizzle": lambda count: drizzle(count, snapshot),
        **{one.__name__: one for one in (django, alembic, flyway)},
    }
    folders = {
        (kind, size): repository(root / f"{kind}-{size}", files(size))
        for kind, files in kinds.items()
        for size in SIZES
    }
    times: dict[tuple[str, int], list[float]] = {}
    for _ in range(ROUNDS):
        for (kind, size), folder in folders.items():
            times.setdefault((kind, size), []).append(seconds(_OURS, folder, "no errors"))
            if kind == "drizzle":
                own = seconds([*kit, "check"], folder, "Everything's fine")
                times.setdefault(("drizzle-kit check", size), []).append(own)
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        times = measure(Path(root))
    median = {key: statistics.median(each) for key, each in times.items()}
    for (name, size), each in times.items():
        print(f"{name:18}{size:6} {median[name, size]:6.2f} s ({min(each):.2f} to {max(each):.2f})")
    small, large = SIZES
    ours = [name for name, size in times if size == large and name != "drizzle-kit check"]
    growth = max(median[name, large] / median[name, small] for name in ours)
    share = median["drizzle", large] / median["drizzle-kit check", large]
    print(f"greatest growth       {growth:6.2f} (under {MOST_GROWTH})")
    print(f"to drizzle-kit check  {share:6.2f} (under 1)")
    raise typer.Exit(int(growth >= MOST_GROWTH or share >= 1))


if __name__ == "__main__":
    typer.run(main)
