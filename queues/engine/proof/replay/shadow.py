"""Run another program while a scratch PostgreSQL is up, and exit with that program's status."""

import os
import subprocess
import sys

from queues.engine.proof.replay import servers
from queues.engine.proof.replay.database import Outage


def main() -> None:
    try:
        with servers.running("postgresql"):
            status = subprocess.call(sys.argv[2:])
    except Outage as error:
        print(error)
        status = os.EX_TEMPFAIL
    sys.exit(status)
