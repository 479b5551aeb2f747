"""Start PostgreSQL, the web server, the workers and beat; keep them alive; leave none behind."""

import fcntl
import os
import secrets
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import httpx

from factoryops.client import trusting_nobody
from factoryops.errors import CannotRun
from factoryops.home import Home
from factoryops.local import child_processes
from factoryops.local.child_processes import Child
from factoryops.local.forking import ForkServer
from factoryops.local.postgres import SOCKET_PREFIX, Cluster
from factoryops.local.preloaded import LISTENER
from factoryops.variables import drain_seconds
from queues.engine.kinds import KINDS
from queues.engine.sandbox.workspace import remove_folder

_START_SECONDS = 120
_STOP_SECONDS = 6
_STAGING_SLOTS = 8
_WEB_THREADS = 96
# In a user's shell these are about their own project.
_FOREIGN_VARIABLES = ("CELERY_", "DJANGO_", "GUNICORN_", "PG", "WEB_CONCURRENCY")


@dataclass
class Stack:
    home: Home
    host: str = "127.0.0.1"
    # 0 for any that is free.
    port: int = 8000
    workers: int = 4
    variables: Mapping[str, str] = field(default_factory=dict)
    tell: Callable[[str], None] = print
    shares_logs: bool = False
    url: str = field(default="", init=False)
    _drain: float = field(default_factory=drain_seconds, init=False)
    _children: list[Child] = field(default_factory=list, init=False)
    _recorded: Mapping[str, int] = field(default_factory=dict, init=False)

    @contextmanager
    def running(self) -> Iterator["Stack"]:
        """The caller must hold `exclusive_use` of the home."""
        KINDS.load()
        with ExitStack() as cleanup:
            listener = cleanup.enter_context(self._listen())
            self._prepare_home()
            cleanup.callback(self.home.stack.path.unlink, missing_ok=True)
            cluster = (
                None
                if self._environment.get("FACTORYOPS_DATABASE_URL")
                else Cluster(self.home, cleanup)
            )
            if cluster:
                self.home.stack.update(socket_folder=str(cluster.socket_folder))
            forks = ForkServer(self._environment, self.home.log("prepare"))
            cleanup.callback(forks.stop)
            cleanup.callback(self._stop)
            forks.log.write_bytes(b"")
            forks.start()
            if cluster:
                cluster.await_ready(self._start(cluster.server()))
            self._prepare_database(forks)
            for child in self._application(forks, listener):
                self._start(child)
            self._await_health()
            stopping = threading.Event()
            keeper = threading.Thread(target=self._keep_alive, args=[stopping])
            keeper.start()
            cleanup.callback(keeper.join)
            cleanup.callback(stopping.set)
            yield self

    @property
    def _environment(self) -> dict[str, str]:
        has_own_database = bool(os.environ.get("FACTORYOPS_DATABASE_URL"))
        foreign = tuple(name for name in _FOREIGN_VARIABLES if name != "PG" or not has_own_database)
        kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        hosts = [kept.get("FACTORYOPS_ALLOWED_HOSTS"), httpx.URL(self.url).host]
        return kept | {
            "DJANGO_SETTINGS_MODULE": "factoryops.settings",
            "FACTORYOPS_HOME": str(self.home.path),
            "FACTORYOPS_ALLOWED_HOSTS": ",".join(filter(None, hosts)),
            "PYTHONUNBUFFERED": "1",
            "PYTHONUTF8": "1",
            **self.variables,
        }

    def _listen(self) -> socket.socket:
        """Bound here, so that a taken port is known at once and a restart drops no request."""
        is_v6 = ":" in self.host
        try:
            family = socket.AF_INET6 if is_v6 else socket.AF_INET
            listener = socket.create_server((self.host, self.port), family=family, backlog=512)
        except OSError as error:
            raise CannotRun(
                f"Cannot listen on {self.host}:{self.port}: {os.strerror(error.errno or 0)}. "
                "Choose another port with `--port N`."
            ) from None
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        self.url = f"http://{f'[{host}]' if is_v6 else host}:{listener.getsockname()[1]}"
        return listener

    def _prepare_home(self) -> None:
        home = self.home
        known = home.secrets.read()
        if home.database.exists() and not known:
            raise CannotRun(f"{home.secrets.path} is missing. Restore it from a backup.")
        names = ("secret_key", "owner_password", "factoryops_password")
        if missing := {name: secrets.token_urlsafe(48) for name in names if name not in known}:
            home.secrets.update(**missing)
        for name in ("scratch", "broker"):
            remove_folder(home.path / name)
        for name in ("logs", "broker", "mirrors", "scratch", "installs"):
            (home.path / name).mkdir(mode=0o700, exist_ok=True)

    def _prepare_database(self, forks: ForkServer) -> None:
        with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
            if not forks.run(["django", "prepare"], output):
                said = forks.log.read_text(errors="replace")
                last_lines = said.strip().rpartition("\n  ")[2].partition("\n")[2] or said
                raise CannotRun(
                    f"The database or the broker could not be prepared.\n{last_lines.strip()}"
                )
            output.seek(0)
            for line in output.read().splitlines():
                self.tell(line)

    def _application(self, forks: ForkServer, listener: socket.socket) -> Iterator[Child]:
        def child(name: str, argv: list[str], listener: int | None = None) -> Child:
            launch = partial(forks.fork, argv, listener=listener)
            return Child(name, launch, self.home.log(name), shares_log=self.shares_logs)

        web = [f"--bind=fd://{LISTENER}", f"--threads={_WEB_THREADS}", "--workers=1"]
        web += ["--graceful-timeout=2", "--no-control-socket", "--log-level=warning"]
        web.append("factoryops.wsgi")
        yield child("web", ["gunicorn", *web], listener.fileno())
        celery = ["celery", "--quiet", "--app=factoryops.celery"]
        alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        slots = {"control": 16, "staging": _STAGING_SLOTS, "verifying": self.workers}
        for name, count in slots.items():
            options = [f"--queues={name}", f"--concurrency={count}", f"--hostname={name}@%h"]
            yield child(name, [*celery, "worker", *options, *alone])
        yield child("beat", [*celery, "beat"])

    def _start(self, child: Child) -> Child:
        self._children.append(child)
        child.start()
        self._record()
        return child

    def _record(self) -> None:
        pids = {child.name: pid for child in self._children if (pid := child.pid)}
        if pids != self._recorded:
            facts = {"children": pids, "processes": child_processes.identify(pids.values())}
            self.home.stack.update(url=self.url, pid=os.getpid(), **facts)
            self._recorded = pids

    def _await_health(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        with httpx.Client(trust_env=False, timeout=2, verify=trusting_nobody()) as client:
            while time.monotonic() < deadline:
                for child in self._children:
                    if child.pid is None:
                        raise CannotRun(f"{child.name} did not start.\n{child.log_tail()}")
                with suppress(httpx.TransportError):
                    if client.get(f"{self.url}/healthz").is_success:
                        return
                time.sleep(0.2)
        raise CannotRun(f"The stack did not become ready. See the logs in {self.home.path}/logs.")

    def _keep_alive(self, stopping: threading.Event) -> None:
        while not stopping.wait(0.2):
            for child in self._children:
                # Trouble such as a full disk must not end the keeping.
                with suppress(OSError):
                    if child.restart_if_dead():
                        self.tell(
                            f"{child.name} had stopped and was started again. See {child.log}."
                        )
                    child.trim_log()
            # In every round, since the one that started a child may have been unable to write.
            with suppress(OSError):
                self._record()

    def _stop(self) -> None:
        pids = [pid for child in self._children if (pid := child.pid)]
        below = child_processes.identify(child_processes.descendants(pids))
        # The database goes last, so that workers can hand back what they hold.
        for is_database in (False, True):
            group = [c for c in self._children if (c.name == "postgres") == is_database]
            for child in group:
                child.ask_to_stop()
            deadline = time.monotonic() + _STOP_SECONDS + (0 if is_database else self._drain)
            for child in group:
                child.kill(not_before=deadline)
        child_processes.end_leftovers(below, grace=0)


@contextmanager
def exclusive_use(home: Home) -> Iterator[None]:
    """Keep any other stack out of the home, and clear away what a killed one left running."""
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home.path / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            other = home.stack.read()
            where = f" at {other['url']} (process {other['pid']})" if "url" in other else ""
            raise CannotRun(
                f"FactoryOps is already running on {home.path}{where}. Stop it, or set another "
                "FACTORYOPS_HOME."
            ) from None
        earlier = home.stack.read()
        child_processes.end_leftovers(earlier.get("processes", []), grace=_STOP_SECONDS)
        if (folder := Path(earlier.get("socket_folder", ""))).name.startswith(SOCKET_PREFIX):
            remove_folder(folder)
        home.stack.path.unlink(missing_ok=True)
        yield
