"""Ask the project's own `prisma migrate diff` how its migrations and its schema differ."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from queues.engine.kinds.prisma.detect import external_names, schema_files
from queues.engine.kinds.prisma.project import LOCK_FILE, Project
from queues.engine.proof import scratch
from queues.engine.sandbox.workspace import failure
from queues.engine.workbench import Workbench
from registry import globs
from registry.remotes.tree import Tree

_SCRATCH = ".factoryops-prisma"
_LAUNCHER = Path(__file__).with_name("launch.cjs")
_DIFFERENT_STATUS = 2
_HEADING = re.compile(r"\[[-+*]\] ")


class NoEngine(Exception):
    """Says why Prisma cannot compare here."""


def differences(
    project: Project, tree: Tree, provider: str, scripts: Mapping[str, bytes], bench: Workbench
) -> list[str]:
    """What is left to do after these scripts, which run in the order of their names."""
    schema = tree.read_many(schema_files(project, tree))
    if not schema:
        raise NoEngine("no schema file was found")
    if provider == "mysql":
        raise NoEngine("Prisma is given no shadow database for MySQL")
    if not _depends_on_prisma(project, tree):
        raise NoEngine("no package.json names Prisma")
    external = {group: external_names(tree, project.config, group) for group in ("tables", "enums")}
    files = {
        "launch.cjs": _LAUNCHER.read_bytes(),
        f"migrations/{LOCK_FILE}": f'provider = "{provider}"\n'.encode(),
        **{f"migrations/{name}/migration.sql": sql for name, sql in scripts.items()},
        **{f"schema/{at}-{Path(path).name}": schema[path] for at, path in enumerate(schema)},
    }
    with (
        scratch.replay_program("shadow", bench, provider) as shadow,
        bench.checkout(tree, only=project.workdir) as workspace,
    ):
        request = {"provider": provider, "socket": str(shadow.homes.get(provider)), **external}
        files["request.json"] = json.dumps(request).encode()
        for path, content in files.items():
            workspace.write(globs.join(project.workdir, f"{_SCRATCH}/{path}"), content)
        command = ["node", f"{_SCRATCH}/launch.cjs"]
        located = workspace.run([*command, "--locate"], title="find Prisma", cwd=project.workdir)
        if not located.ok:
            raise NoEngine(
                located.last_lines(1).removeprefix("cannot compare: ") or "Node.js failed"
            )
        result = workspace.run(
            [*shadow.argv, *command] if shadow.homes else command,
            title="prisma migrate diff",
            cwd=project.workdir,
            programs=shadow.shown if shadow.homes else (),
        )
    if shadow.homes and result.status == os.EX_TEMPFAIL:
        raise scratch.outage(result.excerpt())
    if result.ok:
        return []
    if result.status == _DIFFERENT_STATUS and not result.was_stopped:
        return parse_summary(result.output) or ["Prisma finds a difference, and does not say which"]
    hint = "Run `npx prisma validate` and `factoryops check`, and commit what mends it."
    raise failure(result, what="`prisma migrate diff`", code="verify_failed", hint=hint)


def parse_summary(output: str) -> list[str]:
    """One item for each indented line, so that an old difference stays the same beside new ones."""
    sections: list[tuple[str, list[str]]] = []
    for line in output.splitlines():
        if _HEADING.match(line):
            sections.append((line.strip(), []))
        elif sections and line.startswith("  ") and line.strip():
            sections[-1][1].append(line.strip().removeprefix("- "))
    return [
        difference
        for heading, items in sections
        for difference in [f"{heading}: {item}" for item in items] or [heading]
    ]


def _depends_on_prisma(project: Project, tree: Tree) -> bool:
    manifests = (globs.join(folder, "package.json") for folder in globs.ancestors(project.workdir))
    return any(b"prisma" in tree.read(path) for path in filter(tree.has_file, manifests))
