"""Find the databases' server programs, which most systems keep off the PATH."""

import glob
import os
import re
import shutil
import subprocess
from pathlib import Path

_USUAL_PLACES = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql@*/bin",
    "/usr/local/opt/postgresql@*/bin",
    "/home/linuxbrew/.linuxbrew/opt/postgresql@*/bin",
)
OLDEST_VERSION = 14
INSTALL_HINT = (
    "Install PostgreSQL 14 or later (`apt-get install postgresql` or `brew install "
    "postgresql@17`), or set FACTORYOPS_POSTGRES_BIN to the folder that holds its initdb."
)
MARIADB_HINT = (
    "Install it (`apt-get install mariadb-server-core mariadb-client-core` or `brew install "
    "mariadb`), or set FACTORYOPS_MARIADB_BIN to the folder that holds mariadb-install-db."
)


def postgres_folders() -> list[Path]:
    """Every folder with a server in it, the preferred one first."""
    if chosen := os.environ.get("FACTORYOPS_POSTGRES_BIN"):
        folders = [Path(chosen)]
    else:
        usual = [folder for pattern in _USUAL_PLACES for folder in glob.glob(pattern)]
        usual.sort(key=lambda folder: int((re.findall(r"\d+", folder) or [0])[-1]), reverse=True)
        on_path = shutil.which("initdb")
        folders = [*([Path(on_path).resolve().parent] if on_path else []), *map(Path, usual)]
    complete = (f for f in folders if (f / "initdb").is_file() and (f / "postgres").is_file())
    return list(dict.fromkeys(folder.resolve() for folder in complete))


def major_version(folder: Path) -> int:
    """0 for a program that does not run."""
    try:
        said = subprocess.run([folder / "postgres", "--version"], capture_output=True, text=True)
    except OSError:
        return 0
    return int((re.findall(r"\d+", said.stdout) or [0])[0])


def mariadb_folder() -> Path | None:
    found = shutil.which(
        "mariadb-install-db", path=os.environ.get("FACTORYOPS_MARIADB_BIN") or None
    )
    prefix = Path(found or "/").resolve().parent.parent
    has_server = any((prefix / folder / "mariadbd").is_file() for folder in ("sbin", "bin"))
    return prefix / "bin" if found and has_server else None


def mysql_folder() -> Path | None:
    """Of MySQL 8 or later. MariaDB also has a program of this name."""
    found = shutil.which("mysqld", path=os.environ.get("FACTORYOPS_MYSQL_BIN") or None)
    if not found or (server := Path(found).resolve()).name != "mysqld":
        return None
    said = subprocess.run([server, "--version"], capture_output=True, text=True).stdout
    version = re.search(r"Ver (\d+)", said)
    return server.parent if version and int(version[1]) >= 8 and "MariaDB" not in said else None


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "factoryops")
