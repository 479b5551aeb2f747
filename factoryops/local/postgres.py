"""A private PostgreSQL cluster in FACTORYOPS_HOME, reachable only through its socket."""

import contextlib
import fcntl
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import psutil
import psycopg
from psycopg import sql

from factoryops.errors import CannotRun
from factoryops.home import Home
from factoryops.local.child_processes import Child, Process, spawn
from queues.engine.proof.binaries import (
    INSTALL_HINT,
    OLDEST_VERSION,
    major_version,
    postgres_folders,
)

SOCKET_PREFIX = "factoryops-socket-"
_START_SECONDS = 120


class Cluster:
    def __init__(self, home: Home, cleanup: contextlib.ExitStack) -> None:
        self._home = home
        self._data = home.database
        self._cleanup = cleanup
        self._account = _unprivileged_account()
        self._binaries = binaries_for(home)
        # In /tmp, because a socket's path must be short.
        self.socket_folder = Path(tempfile.mkdtemp(prefix=SOCKET_PREFIX, dir="/tmp"))
        cleanup.callback(shutil.rmtree, self.socket_folder, ignore_errors=True)
        self._hand_over(self.socket_folder)

    def server(self, *options: str) -> Child:
        if not self._data.exists():
            self._initialise()
        data, launch = self._reach(self._data)
        settings = ["--listen_addresses=", "--port=5432", "--max_connections=350", "--jit=off"]
        argv = [str(self._binaries / "postgres"), "-D", data, "-k", str(self.socket_folder)]

        def start(output: IO[Any]) -> Process:
            self._unlock()
            return spawn([*argv, *settings, *options], signal.SIGINT, output, **launch)

        return Child("postgres", start, self._home.log("postgres"), signal.SIGINT)

    def await_ready(self, server: Child) -> None:
        """Wait out any recovery, then make the application's role and database if they are new."""
        secrets, deadline = self._home.secrets.read(), time.monotonic() + _START_SECONDS
        login = {"user": "owner", "password": secrets["owner_password"], "dbname": "postgres"}
        while True:
            try:
                connection = psycopg.connect(
                    host=str(self.socket_folder), hostaddr="", port=5432, autocommit=True, **login
                )
                break
            except psycopg.OperationalError as error:
                is_refused = "password authentication failed" in str(error)
                if is_refused or server.pid is None or time.monotonic() > deadline:
                    raise CannotRun(f"PostgreSQL did not start.\n{server.log_tail()}") from None
                time.sleep(0.05)
        with connection:
            if not connection.execute("SELECT FROM pg_roles WHERE rolname = 'factoryops'").rowcount:
                create = sql.SQL("CREATE ROLE factoryops LOGIN NOINHERIT PASSWORD {}")
                connection.execute(create.format(secrets["factoryops_password"]))
            if not connection.execute(
                "SELECT FROM pg_database WHERE datname = 'factoryops'"
            ).rowcount:
                connection.execute("CREATE DATABASE factoryops")

    def _initialise(self) -> None:
        # Renamed when whole, so that an interrupted first start leaves no half cluster.
        partial = self._data.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(mode=0o700)
        self._hand_over(partial)
        password = self.socket_folder / "password"
        password.write_text(self._home.secrets.read()["owner_password"])
        self._hand_over(password)
        data, launch = self._reach(partial)
        options = ["--username=owner", f"--pwfile={password}", "--auth=scram-sha-256"]
        command = [str(self._binaries / "initdb"), *options, "--encoding=UTF8", "--no-locale", data]
        done = subprocess.run(command, capture_output=True, text=True, **launch)
        password.unlink()
        if done.returncode:
            raise CannotRun(f"PostgreSQL's initdb failed: {done.stderr.strip()}")
        partial.rename(self._data)

    def _reach(self, folder: Path) -> tuple[str, dict[str, Any]]:
        """How PostgreSQL is to name the folder, and how to launch it."""
        launch: dict[str, Any] = {"cwd": "/", "env": {"LC_ALL": "C", "PATH": os.defpath}}
        if (account := self._account) is None:
            return str(folder), launch
        # Root's home is closed to that account, so it is handed this one folder, already open.
        opened = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        descriptor = fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, 20)
        os.close(opened)
        self._cleanup.callback(os.close, descriptor)
        launch |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        return f"/proc/self/fd/{descriptor}", launch | {"pass_fds": [descriptor]}

    def _hand_over(self, path: Path) -> None:
        if self._account:
            os.chown(path, self._account.pw_uid, self._account.pw_gid)

    def _unlock(self) -> None:
        """PostgreSQL takes a zombie, or a stranger with a reused id, for a running server."""
        lock = self._data / "postmaster.pid"
        with contextlib.suppress(FileNotFoundError, ValueError, psutil.Error):
            holder = psutil.Process(int(lock.read_text().partition("\n")[0]))
            if holder.status() == "zombie" or holder.name() != "postgres":
                lock.unlink()


@contextlib.contextmanager
def running_only_database(home: Home, *options: str) -> Iterator[Path]:
    """Run a home's database and nothing else, and give the folder of its socket."""
    (home.path / "logs").mkdir(mode=0o700, exist_ok=True)
    with contextlib.ExitStack() as cleanup:
        cluster = Cluster(home, cleanup)
        server = cluster.server(*options)
        server.start()
        cleanup.callback(lambda: server.kill(not_before=time.monotonic() + _START_SECONDS))
        cleanup.callback(server.ask_to_stop)
        cluster.await_ready(server)
        yield cluster.socket_folder


def binaries_for(home: Home) -> Path:
    """The folder of the programs that can open its database."""
    versions = {folder: major_version(folder) for folder in postgres_folders()}
    usable = [folder for folder, version in versions.items() if version >= OLDEST_VERSION]
    if home.database.exists():
        wanted = int(re.sub(r"\D", "", (home.database / "PG_VERSION").read_text()))
        found = " and ".join(sorted({str(versions[folder]) for folder in usable})) or "none"
        if not (usable := [folder for folder in usable if versions[folder] == wanted]):
            raise CannotRun(
                f"The database in {home.database} was made by PostgreSQL {wanted}, and no other "
                f"major version can open it. This machine has {found}. Nothing was changed.",
                f"Install {wanted} again, or set FACTORYOPS_POSTGRES_BIN to its programs' folder. "
                "To move on from it, run `factoryops backup FILE` while it is there, and then "
                "`factoryops restore FILE --replace` with the new version.",
            )
    if not usable:
        raise CannotRun(f"PostgreSQL's server programs were not found. {INSTALL_HINT}")
    return usable[0]


def _unprivileged_account() -> pwd.struct_passwd | None:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return None
    with contextlib.suppress(KeyError):
        return pwd.getpwnam("postgres")
    return pwd.getpwnam("nobody")
