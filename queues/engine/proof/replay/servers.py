"""Start the server that the program's arguments name, importing only the driver for that one."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from queues.engine.proof.replay.database import Server


def running(engine: str, *, is_open: bool) -> AbstractContextManager[Server]:
    """An open one can be reached by URL."""
    if engine == "sqlite":
        from queues.engine.proof.replay.sqlite import SqliteServer

        return nullcontext(SqliteServer(is_open=is_open))
    programs, folder = map(Path, sys.argv[1:3])
    if engine == "mysql":
        from queues.engine.proof.replay.mariadb import running_mariadb

        return running_mariadb(prefix=programs, folder=folder, is_open=is_open)
    from queues.engine.proof.replay.postgres import running_postgres

    return running_postgres(binaries=programs, folder=folder, is_open=is_open)
