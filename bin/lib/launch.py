"""Set up what is missing, then become the command. It uses the standard library alone.

Usage: launch.py TOOLS_FOLDER PURPOSE MODULE [ARGUMENT ...], where PURPOSE is `run` or `test`.
A MODULE with a hyphen in it, such as lint-imports, is an installed script.
"""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from queues.engine.proof import binaries, extensions  # noqa: E402 (the path had to come first)


@dataclass(frozen=True)
class Program:
    name: str
    is_present: Callable[[], object]
    # Its packages, by package manager.
    apt: str
    brew: str
    conda: str
    # What has to be done without, for one that is not essential.
    otherwise: str = ""


def has_version(name: str, *oldest: int) -> bool:
    if not shutil.which(name):
        return False
    said = subprocess.run([name, "--version"], capture_output=True, text=True).stdout
    return tuple(map(int, re.findall(r"\d+", said)[:2])) >= oldest


def succeeds(*argv: str) -> bool:
    return subprocess.run(argv, capture_output=True).returncode == 0


def has_postgres() -> bool:
    versions = map(binaries.major_version, binaries.postgres_folders())
    return any(version >= binaries.OLDEST_VERSION for version in versions)


GIT = Program("git 2.38+", lambda: has_version("git", 2, 38), "git", "git", "git")
SERVER = [
    Program("PostgreSQL 14+", has_postgres, "postgresql", "postgresql@17", "postgresql=17"),
    Program(
        "Node.js 18+",
        lambda: has_version("node", 18) and shutil.which("npm"),
        *("nodejs npm", "node", "nodejs=22"),
    ),
    Program(
        "bubblewrap",
        lambda: sys.platform != "linux" or shutil.which("bwrap"),
        *("bubblewrap", "bubblewrap", "bubblewrap"),
        otherwise="there is no sandbox",
    ),
]
TESTS = [
    Program("ssh", lambda: shutil.which("ssh"), "openssh-client", "openssh", "openssh"),
    Program(
        "MariaDB",
        binaries.mariadb_folder,
        *("mariadb-server-core mariadb-client-core", "mariadb", ""),
        otherwise="the tests of MySQL's proof are skipped",
    ),
    Program(
        "Active Record",
        lambda: shutil.which("gem") and succeeds("gem", "list", "-ie", "activerecord"),
        *("ruby-activerecord ruby-pg", "", ""),
        otherwise="the tests with Rails are skipped",
    ),
    Program("Redis", lambda: shutil.which("redis-server"), "redis-server", "redis", "redis-server"),
    Program("git-lfs", lambda: shutil.which("git-lfs"), "git-lfs", "git-lfs", "git-lfs"),
    Program("GnuPG", lambda: shutil.which("gpg-agent"), "gpg gpg-agent", "gnupg", "gnupg"),
    Program(
        "PgBouncer",
        lambda: shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer"),
        *("pgbouncer", "pgbouncer", ""),
        otherwise="the tests of PgBouncer are skipped",
    ),
    Program(
        "Chromium",
        lambda: any(map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))),
        *("chromium", "", ""),
        otherwise="the browser test is skipped",
    ),
]


def say(text: str) -> None:
    print(f"factoryops: {text}", file=sys.stderr, flush=True)


def run(*argv: str | Path) -> bool:
    """Its output is shown only if it fails, and never on standard output."""
    done = subprocess.run(
        argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode:
        say(f"that failed:\n{done.stdout.decode(errors='replace')[-2000:]}")
    return done.returncode == 0


def with_apt(packages: list[str], _tools: Path) -> None:
    sudo = [] if os.geteuid() == 0 else ["sudo", "-n"]
    may = not sudo or (shutil.which("sudo") and succeeds(*sudo, "true"))
    if shutil.which("apt-get") and may:
        say(f"installing with apt: {' '.join(packages)}")
        apt = [
            *sudo,
            "env",
            "DEBIAN_FRONTEND=noninteractive",
            "apt-get",
            "-oDPkg::Lock::Timeout=300",
        ]
        run(*apt, "update")
        run(*apt, "install", "--yes", "--no-install-recommends", *packages)


def with_brew(packages: list[str], _tools: Path) -> None:
    if shutil.which("brew") and os.geteuid() != 0:
        say(f"installing with Homebrew: {' '.join(packages)}")
        run("brew", "install", *packages)


def with_conda(packages: list[str], tools: Path) -> None:
    if conda := shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda"):
        say(f"installing from conda-forge into {tools}: {' '.join(packages)}")
        verb = "install" if (tools / "conda-meta").is_dir() else "create"
        run(conda, verb, "-y", "-p", tools, "--override-channels", "-c", "conda-forge", *packages)
        os.environ["PATH"] = f"{tools / 'bin'}{os.pathsep}{os.environ['PATH']}"


def install_programs(wanted: list[Program], tools: Path) -> None:
    missing = [program for program in wanted if not program.is_present()]
    for manager, install in (("apt", with_apt), ("brew", with_brew), ("conda", with_conda)):
        if packages := [name for program in missing for name in getattr(program, manager).split()]:
            install(packages, tools)
            missing = [program for program in missing if not program.is_present()]
    if not missing:
        return
    command, names = "brew install", [program.brew for program in missing if program.brew]
    if shutil.which("apt-get"):
        command, names = "sudo apt-get install", [program.apt for program in missing]
    advice = f" Run: {command} {' '.join(names)}" if names else ""
    say(f"could not install {', '.join(program.name for program in missing)}.{advice}")
    if not all(program.otherwise for program in missing):
        sys.exit(2)
    say(f"going on, but {' and '.join(program.otherwise for program in missing)}.")


def install_pgvector(tools: Path) -> None:
    """Beside PostgreSQL, if its package manager has it. If not, a proof turns to conda-forge."""
    folder = binaries.postgres_folders()[0]
    if extensions.has_extension(folder, extensions.PGVECTOR):
        return
    package = extensions.debian_package(folder, extensions.PGVECTOR)
    if "Cellar" in folder.parts:
        with_brew(["pgvector"], tools)
    elif folder.is_relative_to("/usr/lib/postgresql") and shutil.which("apt-cache"):
        offer = subprocess.run(["apt-cache", "show", package], capture_output=True).stdout
        if offer:
            with_apt([package], tools)


def fastest_python() -> str:
    """The system's build of this version, if it has one. pyenv's takes a third longer."""
    system = f"/usr/bin/python3.{sys.version_info.minor}"
    has_venv = shutil.which(system) and succeeds(system, "-I", "-c", "import ensurepip")
    return system if has_venv else sys.executable


def virtual_environment(requirements: list[str], cache: Path) -> Path:
    """The interpreter of an environment that holds exactly what those files ask for."""
    folder = ROOT / ".venv"
    owner = (folder if folder.exists() else ROOT).stat().st_uid
    if owner != os.geteuid() or not os.access(ROOT, os.W_OK):
        folder = cache / f"venv-{hashlib.sha256(bytes(ROOT)).hexdigest()[:12]}"
    python = folder / "bin" / "python"
    facts = [bytes(ROOT), *((ROOT / name).read_bytes() for name in requirements)]
    stamp = folder / f"{requirements[-1]}.installed"
    digest = hashlib.sha256(b"\0".join(facts)).hexdigest()
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if python.exists() and stamp.exists() and stamp.read_text() == digest:
            return python
        say(f"installing the Python packages of {requirements[-1]} into {folder}")
        if not (python.exists() and (folder / "bin" / "pip").exists()):
            for part in ("bin", "lib"):
                shutil.rmtree(folder / part, ignore_errors=True)
            for old in folder.glob("*.installed"):
                old.unlink()
            run(fastest_python(), "-I", "-m", "venv", folder)
        if not run(python, "-I", "-m", "pip", "install", "--requirement", ROOT / requirements[-1]):
            sys.exit(2)
        for packages in folder.glob("lib/python*/site-packages"):
            (packages / "factoryops.pth").write_text(f"{ROOT}\n")
        stamp.write_text(digest)
    return python


def add_mcp_sdk(python: Path) -> None:
    """Few need it, so it comes at its first use, in the version that the tests run."""
    pins = ROOT / "requirements-dev.txt"
    stamp = python.parents[1] / "mcp.installed"
    digest = hashlib.sha256(pins.read_bytes()).hexdigest()
    with stamp.with_name("lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (stamp.exists() and stamp.read_text() == digest):
            say("installing the MCP SDK")
            if not run(python, "-I", "-m", "pip", "install", "--constraint", pins, "mcp"):
                sys.exit(2)
            stamp.write_text(digest)


def command_in(arguments: tuple[str, ...]) -> str:
    """The command of `factoryops` that these will run, or "" if they only ask for help."""
    while arguments and arguments[0].startswith("-C"):
        arguments = arguments[2 if arguments[0] == "-C" else 1 :]
    return arguments[0] if arguments and "--help" not in arguments else ""


def main(tools: str, purpose: str, module: str, *arguments: str) -> None:
    is_test = purpose == "test"
    command = "" if is_test else command_in(arguments)
    if is_test or command in ("up", "demo"):
        install_programs([GIT, *SERVER, *(TESTS if is_test else [])], Path(tools))
        install_pgvector(Path(tools))
    requirements = ["requirements.txt", *(["requirements-dev.txt"] if is_test else [])]
    python = virtual_environment(requirements, Path(tools).parent)
    if command == "mcp":
        add_mcp_sdk(python)
    # The caller's own Python settings and folder must not stand in for any of our modules.
    for name in ("PYTHONPATH", "PYTHONHOME"):
        os.environ.pop(name, None)
    script = python.with_name(module)
    os.execv(python, [python, "-P", *([script] if "-" in module else ["-m", module]), *arguments])


if __name__ == "__main__":
    main(*sys.argv[1:])
