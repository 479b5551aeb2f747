"""Find a PostgreSQL that has an extension, or say how to get one. Only the standard library."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from queues.engine.proof import binaries

PGVECTOR = "vector"
# Where the package's name does not follow from the extension's.
_PACKAGES = {
    PGVECTOR: "pgvector",
    "pg_stat_kcache": "pg-stat-kcache",
    "pg_hint_plan": "pg-hint-plan",
}
_INSTALL_SECONDS = 900


def has_extension(folder: Path, name: str) -> bool:
    with suppress(OSError):
        said = subprocess.run([folder / "pg_config", "--sharedir"], capture_output=True, text=True)
        return Path(said.stdout.strip(), "extension", f"{name}.control").is_file()
    return False


def postgres_with(names: Collection[str]) -> Path | None:
    """One of this machine's, or else for pgvector one that conda-forge provides."""
    for folder in binaries.postgres_folders():
        if all(has_extension(folder, name) for name in names):
            return folder
    own = _with_pgvector() if PGVECTOR in names and can_fetch_pgvector() else None
    return own if own and all(has_extension(own, name) for name in names) else None


def can_fetch_pgvector() -> bool:
    return bool(_conda()) and not os.environ.get("FACTORYOPS_POSTGRES_BIN")


def debian_package(folder: Path, name: str) -> str:
    package = "postgis-3" if name.startswith("postgis") else _package(name).removeprefix("pg-")
    known = _PACKAGES.get(name, package)
    return f"postgresql-{binaries.major_version(folder)}-{known}"


def install_command(folder: Path, name: str) -> str:
    """For the package manager that this PostgreSQL came from."""
    if (folder.parent / "conda-meta").is_dir():
        conda = Path(_conda() or "conda").name
        return f"{conda} install -p {folder.parent} -c conda-forge {_package(name)}"
    if "Cellar" in folder.parts:
        return f"brew install {_package(name)}"
    if folder.parent.name.startswith("pgsql-"):
        return f"sudo dnf install '{_package(name)}*_{binaries.major_version(folder)}'"
    return f"sudo apt-get install {debian_package(folder, name)}"


def _package(name: str) -> str:
    return "postgis" if name.startswith("postgis") else _PACKAGES.get(name, name.replace("_", "-"))


def _conda() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def _with_pgvector() -> Path | None:
    # Root's servers run as `nobody`, who cannot enter root's home.
    cache = Path("/var/cache/factoryops") if os.geteuid() == 0 else binaries.cache_folder()
    prefix = cache / "pgvector"
    with suppress(OSError, subprocess.SubprocessError):
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "pgvector.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (prefix / "complete").exists():
                shutil.rmtree(prefix, ignore_errors=True)
                create = [str(_conda()), "create", "--yes", "--quiet", "--prefix", str(prefix)]
                create += ["--override-channels", "--channel=conda-forge", "pgvector", "postgresql"]
                subprocess.run(
                    create, capture_output=True, check=True, timeout=_INSTALL_SECONDS, umask=0o022
                )
                (prefix / "complete").touch()
        return prefix / "bin"
    return None
