"""What every proof needs in order to have a scratch database started in the sandbox."""

import importlib.util
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import queues
from queues.engine.findings import Unavailable
from queues.engine.sandbox.workspace import remove_folder

EXTENSION_HINT = "Install that extension there, or set FACTORYOPS_POSTGRES_BIN to a build with it."

_START = "import sys; sys.path += {!r}; from queues.engine.proof.replay.{} import main; main()"


@contextmanager
def server_folder() -> Iterator[Path]:
    """A path for the server to make, which is removed afterwards."""
    # In /tmp, because a socket's path must be short. In the sandbox, that is a /tmp of its own.
    folder = Path(f"/tmp/factoryops-proof-{secrets.token_hex(8)}")
    try:
        yield folder
    finally:
        remove_folder(folder)


def replay_program(module: str) -> tuple[list[str], list[Path]]:
    """The command that runs a module of `replay`, and the folders that it must be shown."""
    package = Path(queues.__file__).parent
    drivers = filter(None, map(importlib.util.find_spec, ("psycopg", "pymysql")))
    libraries = sorted({Path(driver.origin).parent.parent for driver in drivers if driver.origin})
    start = _START.format(list(map(str, [package.parent, *libraries])), module)
    programs = [Path(sys.prefix), Path(sys.base_prefix), package, *libraries]
    return [sys.executable, "-I", "-c", start], programs


def outage(detail: str) -> Unavailable:
    message = f"The scratch database did not work. {detail}"
    return Unavailable(message, "Run `factoryops doctor` on that machine.")
