"""What every proof needs in order to have a scratch database started in the sandbox."""

import hashlib
import importlib.util
import json
import secrets
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import queues
from queues.engine.findings import Unavailable
from queues.engine.proof import binaries, extensions
from queues.engine.proof.replay import cluster
from queues.engine.proof.replay.protocol import MISSING_EXTENSION, TEMPLATE_FILE, Programs
from queues.engine.sandbox.workspace import Runner, remove_folder
from queues.engine.workbench import Workbench

# Collecting garbage during the imports, and at the exit, would be a quarter of Python's time.
_START = (
    "import gc, sys; gc.set_threshold(200_000); sys.path += {!r}; "
    "from queues.engine.proof.replay.{} import main; main(); gc.freeze()"
)
_CHOSEN_POSTGRES = "the PostgreSQL that has these extensions"


@dataclass(frozen=True)
class ReplayProgram:
    argv: list[str]
    # What the sandbox must show it.
    shown: list[Path]
    # Where each engine's server will lie, with its socket.
    homes: Mapping[str, Path]


def programs_for(engine: str, bench: Workbench) -> Programs | None:
    """MySQL and MariaDB stand in for each other."""
    if engine == "postgresql":
        folder, _extensions = bench.remembered.get(_CHOSEN_POSTGRES, (None, ()))
        found = [(engine, folder or next(iter(binaries.postgres_folders()), None))]
    else:
        found = [("mysql", binaries.mysql_folder()), ("mariadb", binaries.mariadb_folder())]
        found.sort(key=lambda pair: pair[0] != engine)
    return next((Programs(product, str(folder)) for product, folder in found if folder), None)


@contextmanager
def replay_program(
    module: str, bench: Workbench, *engines: str, in_memory: bool = False
) -> Iterator[ReplayProgram]:
    """The command that runs a module of `replay`, which can then start those engines."""
    servers = {}
    for engine in (engine for engine in engines if engine != "sqlite"):
        if (programs := programs_for(engine, bench)) is None:
            hint = binaries.INSTALL_HINT if engine == "postgresql" else binaries.MARIADB_HINT
            name = "PostgreSQL" if engine == "postgresql" else "MariaDB"
            raise Unavailable(f"That needs {name}'s server programs.", hint)
        servers[engine] = programs._replace(template=_template(programs, bench.runner))
    with _program(module, servers, "/dev/shm" if in_memory else "/tmp") as program:
        yield program


def switch_postgres(said: str, bench: Workbench) -> bool:
    """If that error is about a missing extension, go on with a server that has it."""
    if not (name := _missing_extension(said)):
        return False
    _folder, known = bench.remembered.get(_CHOSEN_POSTGRES, (None, frozenset()))
    if name in known or not (folder := extensions.postgres_with({*known, name})):
        return False
    bench.remembered[_CHOSEN_POSTGRES] = (folder, known | {name})
    return True


def extension_hint(said: str) -> str:
    cure = "Install that extension there"
    if (name := _missing_extension(said)) and (folders := binaries.postgres_folders()):
        cure = f"On that machine, run `{extensions.install_command(folders[0], name)}`"
    return f"{cure}, or set FACTORYOPS_POSTGRES_BIN to a build with it."


def outage(detail: str) -> Unavailable:
    message = f"The scratch database did not work. {detail}"
    return Unavailable(message, "Run `factoryops doctor` on that machine.")


def _missing_extension(said: str) -> str:
    found = MISSING_EXTENSION.search(said)
    return (found[1] or found[2]) if found else ""


@contextmanager
def _program(
    module: str, servers: Mapping[str, Programs], place: str = "/tmp"
) -> Iterator[ReplayProgram]:
    package = Path(queues.__file__).parent
    drivers = filter(None, map(importlib.util.find_spec, ("psycopg", "pymysql")))
    libraries = sorted({Path(driver.origin).parent.parent for driver in drivers if driver.origin})
    start = _START.format(list(map(str, [package.parent, *libraries])), module)
    shown = [Path(sys.prefix), Path(sys.base_prefix), package, *libraries]
    shown += [Path(programs.folder).parent for programs in servers.values()]
    shown += [Path(programs.template) for programs in servers.values() if programs.template]
    # A socket's path must be short. The sandbox has a /tmp and a /dev/shm of its own.
    homes = {engine: Path(f"{place}/factoryops-proof-{secrets.token_hex(8)}") for engine in servers}
    given = json.dumps({engine: [servers[engine], str(homes[engine])] for engine in servers})
    with ExitStack() as cleanup:
        for home in homes.values():
            cleanup.callback(remove_folder, home)
        yield ReplayProgram([sys.executable, "-I", "-c", start, given], shown, homes)


def _template(programs: Programs, runner: Runner) -> str:
    """Making an empty server's files takes longer than most proofs, so it is done once.

    No branch's code runs meanwhile, and each proof unpacks a copy of its own.
    """
    initializer = cluster.initializer(programs, Path("/"))
    with suppress(OSError):
        built = Path(initializer[0]).stat().st_ctime_ns
        key = hashlib.sha256(repr([initializer, built]).encode()).hexdigest()[:16]
        archive = binaries.cache_folder() / "empty-servers" / f"{programs.product}-{key}.tar"
        if not archive.exists():
            archive.parent.mkdir(parents=True, exist_ok=True)
            quiet = replace(runner, env={}, network=False, log=lambda title, result: None)
            with quiet.workspace() as workspace, _program("template", {"": programs}) as program:
                workspace.run(program.argv, title="make an empty server", programs=program.shown)
                unfinished = archive.with_suffix(f".{secrets.token_hex(4)}")
                shutil.move(workspace.tree / TEMPLATE_FILE, unfinished)
                unfinished.rename(archive)
        return str(archive)
    return ""
