"""Start a PostgreSQL that nobody else can reach.

This file is also copied into projects and run by their own Python, from 3.8, with no packages.
"""

from __future__ import annotations

import os
import pwd
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Iterator

_SETTINGS = {
    "listen_addresses": "",
    "fsync": "off",
    "full_page_writes": "off",
    "autovacuum": "off",
    "jit": "off",
    "shared_buffers": "32MB",
    "max_connections": "20",
    "max_locks_per_transaction": "4096",
    "dynamic_shared_memory_type": "mmap",
}


class Outage(Exception):
    """The engine itself could not be started."""


def outage_in(folder: Path) -> Outage:
    """Told by the end of the server's log."""
    return Outage((folder / "log").read_text(errors="replace")[-1000:])


def make_home(folder: Path, env: dict[str, str]) -> dict[str, Any]:
    """Make a server's folder, and return the options that start its programs there."""
    folder.mkdir(mode=0o700)
    launch: dict[str, Any] = {"cwd": folder, "env": env, "stderr": subprocess.STDOUT}
    # Servers refuse to run as root.
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        launch.update(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
    return launch


@contextmanager
def started_postgres(binaries: Path, folder: Path, port: int = 0) -> Iterator[None]:
    """Its socket, in `folder`, trusts the user `postgres`. A port asks for a password."""
    launch = make_home(folder, {"LC_ALL": "C"})
    options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
    options.append("--auth-host=scram-sha-256")
    reach = {"listen_addresses": "127.0.0.1", "port": port, "max_connections": 100} if port else {}
    settings = [f"--{name}={value}" for name, value in {**_SETTINGS, **reach}.items()]
    with (folder / "log").open("w") as log:
        try:
            if subprocess.call([binaries / "initdb", *options, "data"], stdout=log, **launch):
                raise outage_in(folder)
            command = [str(binaries / "postgres"), "-D", "data", "-k", str(folder), *settings]
            process = subprocess.Popen(command, stdout=log, **launch)
        except OSError as error:
            raise Outage(str(error)) from None
        with process:
            try:
                while not _is_ready(folder):
                    if process.poll() is not None:
                        raise outage_in(folder)
                    time.sleep(0.01)
                yield
            finally:
                process.send_signal(signal.SIGQUIT)


def _is_ready(folder: Path) -> bool:
    with suppress(OSError):
        return (folder / "data" / "postmaster.pid").read_text().split()[-1:] == ["ready"]
    return False
