"""Run another program while a scratch PostgreSQL is up, and exit with that program's status."""

import os
import subprocess
import sys
from pathlib import Path

from queues.engine.proof.replay.database import Outage
from queues.engine.proof.replay.postgres import running_postgres


def main() -> None:
    binaries, folder, *command = sys.argv[1:]
    try:
        with running_postgres(binaries=Path(binaries), folder=Path(folder)):
            status = subprocess.call(command)
    except Outage as error:
        print(error)
        status = os.EX_TEMPFAIL
    sys.exit(status)
