"""`doctor`: what this machine lacks, and how to mend each thing."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from factoryops.cli.options import TargetName
from factoryops.cli.output import FAULT_FOUND, AsJson, print_json, say
from factoryops.cli.progress import Progress
from factoryops.errors import CannotRun
from factoryops.home import Home
from factoryops.sdk import Api
from queues.engine.config import QueueConfig
from queues.engine.proof import extensions
from queues.engine.proof.binaries import (
    INSTALL_HINT,
    OLDEST_VERSION,
    major_version,
    postgres_folders,
)
from queues.engine.sandbox import confinement, enforcement
from registry.diagnosis import Check

_STYLES = {"ok": "green", "warning": "yellow", "error": "bold red", "not checked": "dim"}


def doctor(
    as_json: AsJson = False,
    repo: Annotated[
        str | None, typer.Option(metavar="NAME", help="Check this repository in their place.")
    ] = None,
    target: TargetName = None,
) -> None:
    """Check this machine's programs and sandbox, and the server if there is one."""
    checks = _machine() if repo is None else _repository(repo, target)
    if as_json:
        print_json({"checks": list(map(asdict, checks))})
    for check in () if as_json else checks:
        say((f"{check.status:12}", _STYLES[check.status]), f"{check.name:11} {check.detail}")
        if check.hint:
            say((f"{'hint':>22}  ", "cyan"), check.hint)
    if any(check.status == "error" for check in checks):
        raise typer.Exit(FAULT_FOUND)


def _machine() -> list[Check]:
    sandbox = _sandbox()
    return [
        _program("git", (2, 38), "Install git 2.38 or later."),
        _program("node", (18, 0), "Install Node.js 18 or later, which drizzle-kit needs."),
        _program("npm", (7, 0), "Install npm 7 or later."),
        *_postgres(),
        sandbox,
        *_default_limits(is_confined=sandbox.status != "warning"),
        *_server(),
    ]


def _repository(name: str, target: str | None) -> list[Check]:
    with Api.from_environment() as api, Progress() as progress:
        report = api.queues.diagnose(name, target=target, on_activity=progress.show)
    return [Check(**check) for check in report["checks"]]


def _program(name: str, oldest: tuple[int, int], hint: str) -> Check:
    if not (path := shutil.which(name)):
        return Check(name, "error", "not found", hint)
    said = subprocess.run([path, "--version"], capture_output=True, text=True).stdout.strip()
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < oldest:
        return Check(name, "error", said or "does not run", hint)
    return Check(name, "ok", said)


def _postgres() -> list[Check]:
    for folder in postgres_folders():
        if (version := major_version(folder)) >= OLDEST_VERSION:
            return [Check("postgres", "ok", f"version {version} in {folder}"), _extensions(folder)]
    return [Check("postgres", "error", "no usable server programs were found", INSTALL_HINT)]


def _extensions(folder: Path) -> Check:
    """A missing one is no fault until a project needs it, and `--repo` then says so."""
    states, cures = [], []
    for name, title in ((extensions.PGVECTOR, "pgvector"), ("postgis", "PostGIS")):
        if extensions.has_extension(folder, name):
            states.append(f"{title} is installed")
        elif name == extensions.PGVECTOR and extensions.can_fetch_pgvector():
            states.append(f"{title} is fetched when a proof needs it")
        else:
            states.append(f"{title} is not installed")
            cures.append(f"If you use {title}: `{extensions.install_command(folder, name)}`.")
    return Check("extensions", "ok", "; ".join(states), " ".join(cures))


def _sandbox() -> Check:
    if os.environ.get("FACTORYOPS_SANDBOX") == "off":
        return Check(
            "sandbox", "warning", "off: a branch's code runs with all of the worker's rights"
        )
    if problem := confinement.bubblewrap_problem():
        hint = (
            "Install bubblewrap and allow it user namespaces. To run branch code unconfined, set "
            "FACTORYOPS_SANDBOX=off."
        )
        return Check("sandbox", "error", problem, hint)
    return Check("sandbox", "ok", "bubblewrap works")


def _default_limits(*, is_confined: bool) -> Iterator[Check]:
    home = Home.from_environment().path
    return enforcement.examine(QueueConfig().limits, home, is_confined=is_confined)


def _server() -> Iterator[Check]:
    try:
        api = Api.from_environment()
    except CannotRun as error:
        status: Literal["not checked", "error"] = (
            "not checked" if error.code == "no_server" else "error"
        )
        yield Check("server", status, str(error), error.hint)
        return
    with api:
        try:
            silent = api.silent_parts()
            queues = api.queues.all()
        except CannotRun as error:
            yield Check("server", "error", str(error), error.hint)
            return
    if silent:
        hint = "See the logs folder in FACTORYOPS_HOME."
        yield Check("server", "error", f"no sign of life from: {', '.join(silent)}", hint)
    else:
        yield Check("server", "ok", "the database, beat and all workers are alive")
    for queue in queues:
        for problem in filter(None, (queue["remote_problem"], queue["config_problem"])):
            yield Check("queue", "warning", f"{queue['repository']} {queue['target']}: {problem}")
