"""Where a branch's code runs.

Under bubblewrap it sees the system's programs, its own copy of the tree and nothing else of the
machine. What is mounted is a list of what is allowed, so a new secret is hidden by default.
"""

import os
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Protocol

from queues.engine.findings import Unavailable

_TREE = Path("/workspace")
_USER_ID = "1000"
# If the machine runs out of memory, the kernel kills this command before any part of the service.
_START = '{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null; exec "$@"'
_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_SYSTEM_SETTINGS = (
    *("alternatives", "ca-certificates", "fonts", "ld.so.cache", "localtime", "os-release"),
    # Without its settings, Debian's PHP loads no extension.
    "php",
    *("pki/ca-trust", "pki/tls/certs", "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf"),
)
_NETWORK_SETTINGS = ("hosts", "nsswitch.conf", "resolv.conf")
_TOOLCHAIN_PROGRAMS = (
    *("node", "npm", "pnpm", "yarn", "bun", "python3", "go"),
    *("cargo", "bundle", "php", "composer"),
)
_CERTIFICATE_VARIABLES = (
    *("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "PIP_CERT"),
    *("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NPM_CONFIG_CAFILE", "npm_config_cafile"),
)
_DOWNLOAD_VARIABLES = (
    *_CERTIFICATE_VARIABLES,
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("NPM_CONFIG_REGISTRY", "npm_config_registry", "PIP_INDEX_URL", "UV_DEFAULT_INDEX"),
    *("ALL_PROXY", "all_proxy", "PIP_EXTRA_INDEX_URL", "UV_INDEX_URL", "UV_NATIVE_TLS"),
    *("YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY", "BUN_CONFIG_REGISTRY"),
    *("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_PYTHON_INSTALL_MIRROR", "UV_SYSTEM_CERTS", "GOPROXY"),
    *("PIP_DEFAULT_TIMEOUT", "UV_HTTP_TIMEOUT", "pnpm_config_registry"),
)
# Projects validate their environment, so nothing is added that a CI service would not set.
_COMMON_VARIABLES = {"CI": "true", "LANG": "C.UTF-8", "TZ": "UTC"}
# Where `setup` puts a package manager that the machine lacks, for later commands to find too.
TOOLS = ".factoryops-tools"
# Every step asks whether bubblewrap works, and steps come in bursts.
_TRUSTED_SECONDS = 5
_trusted_until: dict[str, float] = {}


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    # Holds `tree`, the copy to work in, and `tmp`.
    root: Path
    cwd: str = "."
    # What the queue sets for it, and what overrides every other variable.
    env: Mapping[str, str] = field(default_factory=dict)
    overrides: Mapping[str, str] = field(default_factory=dict)
    network: bool = False
    # A download also gets the operator's proxy and certificate settings.
    downloads: bool = False
    # Folders of the machine that the command needs to read, at their own paths.
    programs: Sequence[Path] = ()
    # Read-only folders to show inside the tree, by their path there.
    borrowed: Mapping[str, Path] = field(default_factory=dict)


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    is_offline: bool = False
    is_confined: bool = False


class Sandbox(Protocol):
    @property
    def can_lend(self) -> bool:
        """Whether it can show a folder read-only, which spares copying it."""

    def prepare(self, command: Command) -> Launch: ...


@dataclass(frozen=True)
class Unconfined:
    """No walls: for FACTORYOPS_SANDBOX=off, and for people in their own checkout."""

    keep_environment: bool = False
    can_lend = False

    def prepare(self, command: Command) -> Launch:
        temporary = str(command.root / "tmp")
        if self.keep_environment:
            env = {**command.env, **os.environ, **command.overrides}
        else:
            machine = {"PATH": os.environ.get("PATH", os.defpath), "HOME": temporary}
            machine["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup")
            env = {**machine, "TMPDIR": temporary, **_variables(command)}
        env["PATH"] = _with_tools(env.get("PATH", os.defpath), command.root / "tree")
        return Launch(command.argv, command.root / "tree" / command.cwd, env)


@dataclass(frozen=True)
class Bubblewrap:
    program: str
    # Stay hidden even where they lie inside a folder that is shown.
    private: Sequence[Path]
    toolchains: Sequence[Path]
    can_lend = True

    def prepare(self, command: Command) -> Launch:
        # Not root inside, whoever runs the worker: PostgreSQL refuses root.
        argv = [self.program, "--unshare-all", "--unshare-user", "--uid", _USER_ID]
        argv += ["--gid", _USER_ID, "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
        argv += ["--proc", "/proc", "--dev", "/dev", "--bind", str(command.root / "tmp"), "/tmp"]
        argv += self._machine_mounts(command)
        argv += ["--bind", str(command.root / "tree"), str(_TREE)]
        for path, source in command.borrowed.items():
            argv += ["--ro-bind", str(source), str(_TREE / path)]
        if online := command.network or command.downloads:
            argv.append("--share-net")
        variables = _variables(command)
        # These would act on bubblewrap itself, outside the walls.
        for name in [name for name in variables if name.startswith(("LD_", "GCONV_"))]:
            argv += ["--setenv", name, variables.pop(name)]
        # Through a shell, so that a missing program has status 127, as it has unconfined.
        argv += ["--chdir", str(_TREE / command.cwd), "--", "/bin/sh", "-c", _START, "sh"]
        folders = [str(top / "bin" if (top / "bin").is_dir() else top) for top in self.toolchains]
        machine = {"PATH": ":".join([*folders, *_SYSTEM_PATH]), "HOME": "/tmp", "TMPDIR": "/tmp"}
        env = {**machine, **variables}
        env["PATH"] = _with_tools(env["PATH"], _TREE)
        return Launch(
            [*argv, *command.argv], Path("/"), env, is_offline=not online, is_confined=True
        )

    def _machine_mounts(self, command: Command) -> list[str]:
        online = command.network or command.downloads
        settings = [*_SYSTEM_SETTINGS, *(_NETWORK_SETTINGS if online else ())]
        shown = [Path(folder) for folder in _SYSTEM_FOLDERS]
        shown += [*(Path("/etc", name) for name in settings), *self.toolchains]
        extra = list(command.programs)
        if command.downloads:
            extra += [Path(os.environ[n]) for n in _CERTIFICATE_VARIABLES if os.environ.get(n)]
        shown += [path for path in extra if not any(path.is_relative_to(top) for top in shown)]

        argv = []
        for path in shown:
            argv += ["--ro-bind-try", str(path), str(path)]
        for path in self.private:
            if path.is_dir() and any(path.is_relative_to(top) for top in shown):
                argv += ["--tmpfs", str(path), "--remount-ro", str(path)]
        own_settings = {
            "passwd": f"sandbox:x:{_USER_ID}:{_USER_ID}::/tmp:/bin/sh\n",
            "group": f"sandbox:x:{_USER_ID}:\n",
            **({} if online else {"hosts": "127.0.0.1 localhost\n::1 localhost\n"}),
        }
        for name, content in own_settings.items():
            (command.root / name).write_text(content)
            argv += ["--ro-bind", str(command.root / name), f"/etc/{name}"]
        return argv


@dataclass(frozen=True)
class Missing:
    """Stands in where bubblewrap does not work, so that changes which run no code still land."""

    problem: str
    can_lend = False

    def prepare(self, command: Command) -> Launch:
        raise Unavailable(
            f"This worker has no working sandbox, so it runs no branch code: {self.problem}",
            "Run `factoryops doctor` on the worker's machine. To run branch code unconfined, "
            "start the worker with FACTORYOPS_SANDBOX=off.",
        )


def from_environment(private: Sequence[Path]) -> Sandbox:
    if os.environ.get("FACTORYOPS_SANDBOX") == "off":
        return Unconfined()
    if problem := bubblewrap_problem():
        return Missing(problem)
    hidden = [path.resolve() for path in private]
    named = os.environ.get("FACTORYOPS_SANDBOX_PATHS", "").split(os.pathsep)
    toolchains = [*(Path(path).resolve() for path in named if path), *_found_toolchains()]
    return Bubblewrap(str(shutil.which("bwrap")), hidden, list(dict.fromkeys(toolchains)))


def bubblewrap_problem() -> str | None:
    program = shutil.which("bwrap")
    if program is None:
        return "bubblewrap (bwrap) is not installed."
    if time.monotonic() < _trusted_until.get(program, 0):
        return None
    options = ["--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc"]
    trial = subprocess.run([program, *options, "true"], capture_output=True, text=True, timeout=30)
    if trial.returncode:
        return trial.stderr.strip() or "bwrap failed."
    _trusted_until[program] = time.monotonic() + _TRUSTED_SECONDS
    return None


def _found_toolchains() -> list[Path]:
    """The install folders of programs from outside the system, such as nvm's Node.js."""
    toolchains = []
    for name in _TOOLCHAIN_PROGRAMS:
        named = shutil.which(name) or "/"
        found = _real_program(named)
        top = found.parent.parent
        # It works as it is. Beside the file that Debian's npm links to lies an `npm` that does not.
        if os.path.dirname(named) in _SYSTEM_PATH and any(map(top.is_relative_to, _SYSTEM_FOLDERS)):
            continue
        # The folder above ~/bin or ~/.local/bin holds far more than a toolchain.
        is_personal = (Path.home() / ".local").is_relative_to(top)
        is_system = str(found.parent) in _SYSTEM_PATH or "node_modules" in found.parts
        if found.parent.name == "bin" and not (is_personal or is_system):
            toolchains.append(top)
    return toolchains


@cache
def _real_program(path: str) -> Path:
    """rustup's stand-ins need its home, which is not shown: it lies beside Cargo's tokens."""
    rustup = Path(path).with_name("rustup") if path.endswith("/cargo") else None
    if rustup and rustup.exists() and rustup.samefile(path):
        argv = [str(rustup), "which", "cargo"]
        path = subprocess.run(argv, cwd="/", capture_output=True, text=True).stdout.strip() or "/"
    return Path(path).resolve()


def _with_tools(path: str, tree: Path) -> str:
    """A pinned package manager goes first. Python's tools go last: they bring an interpreter."""
    return os.pathsep.join([f"{tree / TOOLS}/node_modules/.bin", path, f"{tree / TOOLS}/bin"])


def _variables(command: Command) -> dict[str, str]:
    passed = _DOWNLOAD_VARIABLES if command.downloads else ()
    operators = {name: os.environ[name] for name in passed if name in os.environ}
    return {**_COMMON_VARIABLES, **operators, **command.env, **command.overrides}
