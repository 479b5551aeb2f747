"""Run a project's own command beside a scratch database, which it finds in DATABASE_URL."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from queues.engine.proof.replay import servers
from queues.engine.proof.replay.database import Database, Failed, Outage
from queues.engine.proof.replay.protocol import (
    HISTORY_FOLDER,
    MISSING_EXTENSION,
    OUTCOME_FILE,
    TRIAL_FILE,
    Failure,
    Migrator,
    Script,
)

_TELLING = re.compile(r"error|fail|exist", re.IGNORECASE)


def main() -> None:
    """For a `verify` command. It exits as that does."""
    asked = json.loads(Path(TRIAL_FILE).read_text())
    Path(TRIAL_FILE).unlink()
    try:
        with (
            servers.running(asked["engine"], is_open=True) as server,
            server.database() as database,
        ):
            for script in asked["preparation"]:
                database.run(Script(*script))
            env = {**os.environ, "DATABASE_URL": database.url}
            status = subprocess.call(["/bin/sh", "-c", asked["command"]], env=env)
    except Outage as error:
        Path(OUTCOME_FILE).write_text(json.dumps({"outage": str(error)}))
        sys.exit(1)
    except Failed as failed:
        sys.exit(str(failed.failure))
    sys.exit(status if status >= 0 else 128 - status)


def migrate(migrator: Migrator, database: Database) -> None:
    done = subprocess.run(
        ["/bin/sh", "-c", migrator.command],
        cwd=migrator.cwd,
        env={**os.environ, "DATABASE_URL": database.url},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    print(said := done.stdout.decode(errors="replace"), flush=True)
    if done.returncode:
        lines = [line.strip() for line in said.splitlines() if not line.startswith("    at ")]
        error = " ".join(list(filter(_TELLING.search, lines))[:3] or lines[-3:])
        lack = MISSING_EXTENSION.search(said)
        error = lack[0] if lack else error or f"it exits with status {done.returncode}"
        raise Failed(Failure(f"`{migrator.command}`", "", error, is_missing_feature=bool(lack)))


@contextmanager
def with_targets_folder(migrator: Migrator) -> Iterator[None]:
    own, aside = Path(migrator.folder), Path(f"{HISTORY_FOLDER}.aside")
    own.rename(aside)
    Path(HISTORY_FOLDER, migrator.folder).rename(own)
    try:
        yield
    finally:
        own.rename(Path(HISTORY_FOLDER, migrator.folder))
        aside.rename(own)
