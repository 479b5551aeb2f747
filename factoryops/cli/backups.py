"""`backup` and `restore`. They import late, since other commands would pay for the driver."""

import os
from pathlib import Path
from typing import Annotated

import typer

from factoryops.cli.output import AsJson, print_json, say
from factoryops.errors import CannotRun
from factoryops.home import Home
from factoryops.local.child_processes import still_running


def backup(
    file: Annotated[Path | None, typer.Argument(help="By default, a new one here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write the embedded database and its secrets to a file, whether or not it is running."""
    from factoryops.local import backups, postgres, stack

    home = _embedded_home()
    if not home.database.exists():
        raise CannotRun(f"There is no database in {home.path}.", "Check FACTORYOPS_HOME.")
    if file is None or file.is_dir():
        file = (file or Path()) / f"factoryops-{backups.stamp()}.tar"
    file, running = file.resolve(), home.stack.read()
    if still_running(running.get("processes", [])):
        backups.write(home, Path(running["socket_folder"]), file)
    else:
        with stack.exclusive_use(home), postgres.running_only_database(home) as socket_folder:
            backups.write(home, socket_folder, file)
    if as_json:
        return print_json({"path": str(file)})
    return say(f"Wrote {file}. It holds the secret key and an administrator's token, so guard it.")


def restore(
    file: Path,
    replace: Annotated[
        bool, typer.Option("--replace", help="Set aside the database that is there.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make the embedded database what a backup holds. FactoryOps must be stopped."""
    from factoryops.local import backups, stack

    home = _embedded_home()
    with stack.exclusive_use(home):
        if home.database.exists() and not replace:
            raise CannotRun(f"{home.path} has a database.", "`--replace` sets that one aside.")
        kept = backups.restore(home, file)
    if as_json:
        return print_json({"home": str(home.path), "replaced": kept and str(kept)})
    if kept:
        say(f"What was there is kept in {kept}.")
    return say(f"Restored into {home.path}. Run `factoryops up`.")


def _embedded_home() -> Home:
    if os.environ.get("FACTORYOPS_DATABASE_URL"):
        hint = "Back that one up with its own tools, and keep the secret key with it."
        raise CannotRun("FACTORYOPS_DATABASE_URL is set, so the database is not embedded.", hint)
    return Home.from_environment()
