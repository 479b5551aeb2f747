"""Run `makemigrations --check`, then migrate a scratch database to the target and on from there."""

from __future__ import annotations

import io
import os
import re
import runpy
import sys
from contextlib import suppress
from typing import Any

from factoryops_scratch import NoDatabase, Scratch, is_installed, run


class _SettingsAreKnown(BaseException):
    pass


def main(scratch: Scratch) -> None:
    import django
    from django.conf import settings
    from django.core.management import call_command

    is_postgres = is_installed("psycopg") or is_installed("psycopg2")
    placeholder = "postgres://placeholder@localhost/placeholder" if is_postgres else "sqlite://"
    os.environ.setdefault("DATABASE_URL", placeholder)
    _find_settings(scratch.request["settings"])
    lacking = [_use_scratch(scratch, alias, each) for alias, each in settings.DATABASES.items()]
    django.setup()

    scratch.begin("check")
    said = io.StringIO()
    try:
        options = {"check_changes": True, "dry_run": True, "interactive": False, "no_color": True}
        call_command("makemigrations", **options, stdout=said)
    except SystemExit:
        scratch.outcome["drift"] = _operations(said.getvalue())

    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    executor = MigrationExecutor(connection)
    old_ends, new = _split(executor, scratch.request["new"])
    scratch.begin("upgrade")
    _refuse_repeats(executor.loader.project_state(old_ends or []), new)
    if any(lacking):
        raise NoDatabase(next(filter(None, lacking)))
    scratch.begin("history")
    # Not the command, whose signals would run today's code against yesterday's tables.
    executor.migrate(old_ends)
    scratch.begin("upgrade")
    call_command("migrate", interactive=False, no_color=True)


def _find_settings(configured: str | None) -> None:
    """manage.py may set things up before it names them, so it is run up to its last step."""
    from django.core import management

    def stop(*_arguments: Any, **_options: Any) -> None:
        raise _SettingsAreKnown

    if configured:
        os.environ["DJANGO_SETTINGS_MODULE"] = configured
    if os.path.exists("manage.py"):
        management.ManagementUtility.execute = stop  # type: ignore[method-assign]
        sys.argv = ["manage.py", "migrate"]
        with suppress(_SettingsAreKnown):
            runpy.run_path("manage.py", run_name="__main__")


def _use_scratch(scratch: Scratch, alias: str, database: dict[str, Any]) -> str:
    """Nothing of the project's own address stays. Returns why a stand-in was needed, if it was."""
    engine, lacking = database.get("ENGINE", ""), ""
    database.clear()
    try:
        if "postg" in engine:
            login = {"NAME": "postgres", "USER": "postgres", "PORT": "5432"}
            database.update(login, ENGINE=engine, HOST=scratch.postgres())
            return ""
        if "sqlite" not in engine and "spatialite" not in engine:
            raise NoDatabase(f"there is no scratch database for the engine {engine!r}.")
    except NoDatabase as reason:
        engine, lacking = "django.db.backends.sqlite3", str(reason) * (alias == "default")
    database.update(ENGINE=engine, NAME=scratch.sqlite(alias))
    return lacking


def _operations(output: str) -> list[str]:
    found, app = [], ""
    for line in output.splitlines():
        if heading := re.match(r"Migrations for '(.+)':", line):
            app = heading[1]
        elif operation := re.match(r" {4}[-+~?a-z] (.+)", line):
            found.append(f"{operation[1]} ({app})")
    return found or [" ".join(output.split())[:500]]


def _split(executor: Any, new_files: list[str]) -> tuple[list[tuple[str, str]], list[Any]]:
    """The last of the old migrations, and the new ones in the order in which they run."""
    graph, files = executor.loader.graph, set(map(os.path.abspath, new_files))
    plan = [step for step, _ in executor.migration_plan(graph.leaf_nodes(), clean_start=True)]
    new = [
        step
        for step in plan
        if not step.replaces
        and os.path.abspath(sys.modules[step.__module__].__file__ or "") in files
    ]
    old = set(graph.nodes) - {(step.app_label, step.name) for step in new}
    beneath = {parent.key for key in old for parent in graph.node_map[key].parents}
    return sorted(old - beneath), new


def _refuse_repeats(state: Any, new: list[Any]) -> None:
    """Django's own check passes these, and on SQLite the second one empties the column."""
    from django.db.migrations import AddField, CreateModel

    for migration in new:
        app = migration.app_label
        for step in migration.operations:
            is_repeat = isinstance(step, CreateModel) and (app, step.name.lower()) in state.models
            if isinstance(step, AddField) and (app, step.model_name.lower()) in state.models:
                is_repeat = step.name in state.models[app, step.model_name.lower()].fields
            if is_repeat:
                raise ValueError(f"{migration} repeats what is there already: {step.describe()}")
            step.state_forwards(app, state)


if __name__ == "__main__":
    run(main)
