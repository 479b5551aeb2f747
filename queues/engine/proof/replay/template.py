"""Make an empty server's files, and pack them for later proofs."""

import json
import sys
import tarfile
from pathlib import Path

from queues.engine.proof.replay.cluster import Home
from queues.engine.proof.replay.protocol import TEMPLATE_FILE, Programs


def main() -> None:
    ((programs, folder),) = json.loads(sys.argv[1]).values()
    Home(Programs(*programs), Path(folder)).fill()
    with tarfile.open("unfinished.tar", "w") as archive:
        archive.add(Path(folder, "data"), "data")
    Path("unfinished.tar").rename(TEMPLATE_FILE)
