"""Back up and restore the embedded database, with the secrets that it cannot be read without."""

import hashlib
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
import zlib
from datetime import UTC, datetime
from pathlib import Path

import psycopg

from factoryops.errors import CannotRun
from factoryops.home import Home
from factoryops.local.postgres import binaries_for, running_only_database
from queues.engine.sandbox.workspace import remove_folder

FORMAT = 1
_KEPT_BEFORE_UPGRADES = 3
_MANIFEST, _SECRETS, _DUMP = "manifest.json", "secrets.json", "database.dump"


def stamp() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}"


def write(home: Home, socket_folder: Path, file: Path) -> None:
    """It is of one moment, whatever is being written meanwhile."""
    if file.exists():
        raise CannotRun(f"{file} exists, and a backup replaces nothing.")
    if not file.parent.is_dir():
        raise CannotRun(f"There is no folder {file.parent}.")
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".backup-") as name:
        parts = Home(Path(name))
        _run(home, socket_folder, "pg_dump", "--format=custom", f"--file={parts.path / _DUMP}")
        parts.secrets.update(**home.secrets.read())
        (parts.path / _MANIFEST).write_text(json.dumps({"format": FORMAT, "made": stamp()}))
        (whole := parts.path / "whole").touch(0o600)
        with whole.open("wb") as stream:
            with tarfile.open(fileobj=stream, mode="w") as archive:
                for member in (_MANIFEST, _SECRETS, _DUMP):
                    archive.add(parts.path / member, member)
            stream.flush()
            os.fsync(stream.fileno())
        whole.rename(file)


def write_before_upgrade(home: Home, schema: str) -> Path:
    """It replaces only those of the same schema, since a failed upgrade may be half done."""
    (folder := home.path / "backups").mkdir(mode=0o700, exist_ok=True)
    ending = f"{hashlib.sha256(schema.encode()).hexdigest()[:8]}.tar"
    earlier = list(folder.glob(f"before-upgrade-*-{ending}"))
    file = folder / f"before-upgrade-{stamp()}-{ending}"
    write(home, Path(home.stack.read()["socket_folder"]), file)
    for old in earlier:
        old.unlink()
    return file


def forget_old(home: Home) -> None:
    for old in sorted(home.path.glob("backups/before-upgrade-*.tar"))[:-_KEPT_BEFORE_UPGRADES]:
        old.unlink()


def restore(home: Home, file: Path) -> Path | None:
    """The caller holds `exclusive_use`. Returns the home in which what it replaced is kept."""
    staged = Home(home.path / "restoring")
    remove_folder(staged.path)
    staged.path.mkdir(mode=0o700)
    try:
        _unpack(file, staged)
        with running_only_database(staged) as socket_folder:
            _load(staged, socket_folder)
        return _swap(home, staged)
    finally:
        remove_folder(staged.path)


def _unpack(file: Path, staged: Home) -> None:
    try:
        with tarfile.open(file) as archive:
            for member in (_MANIFEST, _SECRETS, _DUMP):
                if (content := archive.extractfile(member)) is None:
                    raise KeyError(member)
                (staged.path / member).touch(0o600)
                with content, (staged.path / member).open("wb") as copy:
                    shutil.copyfileobj(content, copy)
                if member == _MANIFEST and _format(staged) != FORMAT:
                    raise CannotRun(f"{file} is from a later FactoryOps. Upgrade this one.")
        for name in ("secret_key", "owner_password", "factoryops_password"):
            json.loads(staged.secrets.path.read_bytes())[name]
    except (tarfile.TarError, zlib.error, EOFError, KeyError, TypeError, ValueError):
        raise CannotRun(f"{file} is not a whole backup. Nothing was changed.") from None


def _format(staged: Home) -> object:
    return json.loads((staged.path / _MANIFEST).read_bytes())["format"]


def _load(staged: Home, socket_folder: Path) -> None:
    login = {"user": "owner", "password": staged.secrets.read()["owner_password"]}
    with psycopg.connect(
        host=str(socket_folder), hostaddr="", port=5432, dbname="postgres", **login
    ) as connection:
        # A dump has the grants to this role, but not the role.
        connection.execute("CREATE ROLE factoryops_work NOLOGIN")
    _run(staged, socket_folder, "pg_restore", "--single-transaction", str(staged.path / _DUMP))


def _swap(home: Home, staged: Home) -> Path | None:
    kept = None
    if old := [path for path in (home.database, home.secrets.path) if path.exists()]:
        kept = Path(tempfile.mkdtemp(prefix=f"replaced-{stamp()}-", dir=home.path))
        for path in old:
            path.rename(kept / path.name)
    staged.secrets.path.rename(home.secrets.path)
    staged.database.rename(home.database)
    return kept


def _run(home: Home, socket_folder: Path, program: str, *arguments: str) -> None:
    login = {"PGHOST": str(socket_folder), "PGPORT": "5432", "PGUSER": "owner", "LC_ALL": "C"}
    login["PGPASSWORD"] = home.secrets.read()["owner_password"]
    argv = [str(binaries_for(home) / program), "--dbname=factoryops", *arguments]
    done = subprocess.run(argv, env=login, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise CannotRun(f"{program} failed, and nothing was changed. {done.stderr.strip()[-1000:]}")
