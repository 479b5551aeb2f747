"""Start a server that the program's first argument names, importing only the driver for it."""

import json
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from queues.engine.proof.replay.cluster import Home
from queues.engine.proof.replay.database import Server
from queues.engine.proof.replay.protocol import Programs


def running(engine: str, *, is_open: bool = False) -> AbstractContextManager[Server]:
    """An open one can be reached by URL."""
    if engine == "sqlite":
        from queues.engine.proof.replay.sqlite import SqliteServer

        return nullcontext(SqliteServer(is_open=is_open))
    programs, folder = json.loads(sys.argv[1])[engine]
    home = Home(Programs(*programs), Path(folder))
    home.fill()
    if engine == "postgresql":
        from queues.engine.proof.replay.postgres_server import running_postgres

        return running_postgres(home, is_open=is_open)
    from queues.engine.proof.replay.mysql_server import running_mysql

    return running_mysql(home, is_open=is_open)
