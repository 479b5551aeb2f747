"""Staging has had drizzle-kit read the candidate's schema, and leaves the result for the proof.

The two are separate steps, often in separate processes. On another machine the tool runs again.
"""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from queues.engine.kinds.drizzle.metadata import Survey
from queues.engine.kinds.drizzle.project import Project
from queues.engine.workbench import Workbench
from registry.remotes.tree import Tree

_SURVEY = TypeAdapter(Survey)
_KEPT_SECONDS = 3600


def leave(project: Project, tree: Tree, bench: Workbench, found: Survey) -> None:
    if file := _file(project, tree, bench):
        with suppress(OSError, ValueError):
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(_SURVEY.dump_json(found))
            for old in file.parent.iterdir():
                if time.time() - old.stat().st_mtime > _KEPT_SECONDS:
                    old.unlink()


def take(project: Project, tree: Tree, bench: Workbench) -> Survey | None:
    """Only once, so that whatever is tried again asks the tool again."""
    if file := _file(project, tree, bench):
        with suppress(OSError, ValidationError):
            content = file.read_bytes()
            file.unlink()
            return _SURVEY.validate_json(content)
    return None


def _file(project: Project, tree: Tree, bench: Workbench) -> Path | None:
    """Named after all that the tool was given."""
    if (runner := bench.runner).scratch is None:
        return None
    given = [tree.git, tree.id, project.name, project.workdir, project.config, project.options]
    given += [bench.setup, bench.prepare, runner.env, runner.secrets, runner.network]
    return runner.scratch / "surveys" / hashlib.sha256(ascii(given).encode()).hexdigest()
