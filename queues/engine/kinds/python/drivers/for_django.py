"""Run `makemigrations --check`, then migrate a scratch database to the target and on from there."""

from __future__ import annotations

import io
import os
import re
import runpy
import sys
from contextlib import suppress
from typing import Any, Callable

from factoryops_scratch import NoDatabase, Scratch, is_installed, run

_TYPES = {
    "DecimalField": "decimal({max_digits},{decimal_places})",
    "GenericIPAddressField": "inet",
    "JSONField": "json",
}
# The migration that is being applied, if any.
_running: list[Any] = []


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
    lacking = {alias: _use_scratch(scratch, alias, alias) for alias in settings.DATABASES}
    django.setup()

    scratch.begin("check")
    said = io.StringIO()
    try:
        options = {"check_changes": True, "dry_run": True, "interactive": False, "no_color": True}
        # An app that has no migrations yet is looked at only if it is named.
        call_command("makemigrations", *_own_apps(), **options, stdout=said)
    except SystemExit:
        scratch.outcome["drift"] = _operations(said.getvalue())

    from django.db import connections
    from django.db.migrations.executor import MigrationExecutor

    executor = MigrationExecutor(connections["default"])
    loader = executor.loader
    packages = (sys.modules[str(loader.migrations_module(app)[0])] for app in loader.migrated_apps)
    scratch.note_loaded(folder for package in packages for folder in package.__path__)
    plan = [
        step for step, _ in executor.migration_plan(loader.graph.leaf_nodes(), clean_start=True)
    ]
    old_ends, new = _split(loader.graph, plan, scratch.request["new"])
    scratch.begin("upgrade")
    _refuse_repeats(loader.project_state(old_ends or []), new)
    _name_migrations_in_errors()
    second_runs = []
    for alias in _migrated_aliases(settings):
        if lacking[alias]:
            raise NoDatabase(lacking[alias])
        second_runs.append(_migrate(scratch, alias, old_ends))
    for on_rows in second_runs:
        on_rows()
    if new and plan[-len(new) :] != new:
        scratch.begin("fresh")
        _use_scratch(scratch, "default", "factoryops_fresh")
        call_command("migrate", interactive=False, no_color=True)


def _migrate(scratch: Scratch, alias: str, old_ends: list[tuple[str, str]]) -> Callable[[], None]:
    from django.core.management import call_command
    from django.db import connections
    from django.db.migrations.executor import MigrationExecutor

    def note(execute: Any, sql: Any, *rest: Any) -> Any:
        # The command's signals write too, which no migration is to blame for.
        if _running:
            scratch.statements.append(str(sql))
        try:
            return execute(sql, *rest)
        except Exception as error:
            error.statement = str(sql)  # type: ignore[attr-defined]
            raise

    def history() -> Any:
        try:
            # Not the command, whose signals would run today's code against yesterday's tables.
            return MigrationExecutor(connections[alias]).migrate(old_ends)
        finally:
            connections.close_all()

    def upgrade() -> None:
        try:
            with connections[alias].execute_wrapper(note):
                call_command("migrate", database=alias, interactive=False, no_color=True)
        finally:
            connections.close_all()
            _forget_content_types()

    on_rows: Callable[[], None] = scratch.migrate(alias, history, upgrade, _hints)
    return on_rows


def _name_migrations_in_errors() -> None:
    from django.db.migrations.executor import MigrationExecutor

    apply = MigrationExecutor.apply_migration

    def apply_and_name(executor: Any, state: Any, migration: Any, **options: Any) -> Any:
        _running.append(migration)
        try:
            return apply(executor, state, migration, **options)
        except Exception as error:
            error.migration = str(migration)  # type: ignore[attr-defined]
            raise
        finally:
            _running.pop()

    MigrationExecutor.apply_migration = apply_and_name  # type: ignore[method-assign, assignment]


def _forget_content_types() -> None:
    """Their ids are kept in memory, and the second run starts without their rows."""
    if models := sys.modules.get("django.contrib.contenttypes.models"):
        models.ContentType.objects.clear_cache()


def _hints(state: Any) -> dict[str, Any]:
    """What the fields allow and the database does not say. Data migrations rely on it."""
    from django.db.models import EmailField, URLField

    hints: dict[str, Any] = {}
    for model in state.apps.get_models():
        for field in model._meta.local_concrete_fields:
            hint = hints.setdefault(model._meta.db_table, {}).setdefault(field.column, {})
            kind = field.get_internal_type()
            if kind in _TYPES:
                hint["type"] = _TYPES[kind].format(**vars(field))
            if kind == "JSONField" and field.default is list:
                hint["labels"] = ["[]", '["a", "b"]']
            if isinstance(field, (EmailField, URLField)):
                hint["meaning"] = "email" if isinstance(field, EmailField) else "url"
            if field.choices and kind != "BooleanField":
                hint["labels"] = [str(value) for value, _ in field.flatchoices if value is not None]
    return hints


def _own_apps() -> list[str]:
    from django.apps import apps

    paths = {app.label: os.path.relpath(app.path) for app in apps.get_app_configs()}
    return [app for app, path in paths.items() if not re.search(r"^\.\.|-packages/", path)]


def _migrated_aliases(settings: Any) -> list[str]:
    """Without a router every migration runs on the default database."""
    others = settings.DATABASES.items() if settings.DATABASE_ROUTERS else ()
    own = (alias for alias, each in others if not each.get("TEST", {}).get("MIRROR"))
    return list(dict.fromkeys(["default", *own]))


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


def _use_scratch(scratch: Scratch, alias: str, name: str) -> str:
    """Nothing of the project's own address stays. Returns why a stand-in was needed, if it was."""
    from django.conf import settings
    from django.db import connections

    # Django's settings and connections share this very dict.
    database, lacking = settings.DATABASES[alias], ""
    database.update(dict.fromkeys(("NAME", "USER", "PASSWORD", "HOST", "PORT"), ""), OPTIONS={})
    engine = database.get("ENGINE", "")
    try:
        if "postg" in engine:
            login = {**scratch.database(name, "postgresql"), "port": "5432"}
        elif "sqlite" in engine or "spatialite" in engine:
            login = scratch.database(name, "sqlite")
        elif "mysql" in engine and ("MySQLdb" in sys.modules or is_installed("MySQLdb")):
            login = scratch.database(name, "mysql")
        else:
            raise NoDatabase(f"there is no scratch database for the engine {engine!r}.")
    except NoDatabase as reason:
        lacking, login = str(reason), scratch.database(name, "sqlite")
        database.update(ENGINE="django.db.backends.sqlite3")
    database.update({key.upper(): value for key, value in login.items()})
    with suppress(AttributeError):
        del connections[alias]
    return lacking


def _operations(output: str) -> list[str]:
    found, app = [], ""
    for line in output.splitlines():
        if heading := re.match(r"Migrations for '(.+)':", line):
            app = heading[1]
        elif operation := re.match(r" {4}[-+~?a-z] (.+)", line):
            found.append(f"{operation[1]} ({app})")
    return found or [" ".join(output.split())[:500]]


def _split(
    graph: Any, plan: list[Any], new_files: list[str]
) -> tuple[list[tuple[str, str]], list[Any]]:
    """The last of the old migrations, and the new ones in the order in which they run."""
    files = set(map(os.path.abspath, new_files))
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
