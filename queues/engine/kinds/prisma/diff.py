"""Ask the project's own `prisma migrate diff` how its migrations and its schema differ."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from queues.engine.findings import Unavailable
from queues.engine.kinds.prisma.detect import external_names, schema_files
from queues.engine.kinds.prisma.project import LOCK_FILE, Project
from queues.engine.proof import scratch
from queues.engine.proof.binaries import INSTALL_HINT, postgres_folders
from queues.engine.sandbox import process
from queues.engine.sandbox.workspace import Workspace, failure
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
    if not _depends_on_prisma(project, tree):
        raise NoEngine("no package.json names Prisma")
    external = {group: external_names(tree, project.config, group) for group in ("tables", "enums")}
    files = {
        "launch.cjs": _LAUNCHER.read_bytes(),
        f"migrations/{LOCK_FILE}": f'provider = "{provider}"\n'.encode(),
        **{f"migrations/{name}/migration.sql": sql for name, sql in scripts.items()},
        **{f"schema/{at}-{Path(path).name}": schema[path] for at, path in enumerate(schema)},
    }
    with scratch.server_folder() as socket, bench.checkout(tree, only=project.workdir) as workspace:
        request = {"provider": provider, "socket": str(socket), **external}
        files["request.json"] = json.dumps(request).encode()
        for path, content in files.items():
            workspace.write(globs.join(project.workdir, f"{_SCRATCH}/{path}"), content)
        command = ["node", f"{_SCRATCH}/launch.cjs"]
        located = workspace.run([*command, "--locate"], title="find Prisma", cwd=project.workdir)
        if not located.ok:
            raise NoEngine(
                located.last_lines(1).removeprefix("cannot compare: ") or "Node.js failed"
            )
        if provider == "sqlite":
            result = workspace.run(command, title="prisma migrate diff", cwd=project.workdir)
        else:
            result = _beside_postgres(command, socket, project, workspace)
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


def _beside_postgres(
    command: list[str], socket: Path, project: Project, workspace: Workspace
) -> process.Result:
    if not (servers := postgres_folders()):
        raise Unavailable("The proof needs PostgreSQL's server programs.", INSTALL_HINT)
    argv, programs = scratch.replay_program("shadow")
    result = workspace.run(
        [*argv, str(servers[0]), str(socket), *command],
        title="prisma migrate diff",
        cwd=project.workdir,
        programs=[*programs, servers[0].parent],
    )
    if result.status == os.EX_TEMPFAIL:
        raise scratch.outage(result.excerpt())
    return result
