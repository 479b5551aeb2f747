"""Tell from a failed command whether the way in which it was run is the cause.

A plain shell has the network, git's history, install scripts, the user's variables and no time
limit. To run the command again with those would undo the sandbox, so its output has to say.
"""

import re
from collections.abc import Mapping

from queues.engine.config import CONFIG_FILE
from queues.engine.findings import Certainty, Obstacle
from queues.engine.sandbox.process import NOT_FOUND_STATUS, Result

_WHERE = f"under [queue] in {CONFIG_FILE}"
_ON_THE_WORKER = "on the worker, and name its folder in FACTORYOPS_SANDBOX_PATHS"
_KILLED_STATUS = 137

PROGRAM = Obstacle(
    "A program is missing",
    f"Have `setup` in {CONFIG_FILE} install it, or install it {_ON_THE_WORKER}.",
)
_TIME = Obstacle(
    "The time limit is too short",
    f"Raise `timeout` {_WHERE}, or mend what hangs.",
    Certainty.POSSIBLE,
)
_MEMORY = Obstacle(
    "The worker ran out of memory",
    f"Give the worker more, or set NODE_OPTIONS in `env` {_WHERE}.",
)
_NETWORK = Obstacle(
    "Commands run without the network",
    f"Have `setup` download what it needs, or set `network = true` {_WHERE}.",
)
_NO_NETWORK = (
    r"\b(EAI_AGAIN|ENOTFOUND|ENETUNREACH|UnknownHostException|Could not resolve host"
    r"|Temporary failure in name resolution|[Nn]etwork is unreachable|dial tcp: lookup"
    r"|TypeError: fetch failed)\b"
)
_SIGNS = {
    r"\bEBADDEVENGINES|npm (error|ERR!) code EBADENGINE|ERR_PNPM_UNSUPPORTED_ENGINE"
    r"|The engine \"node\" is incompatible|requires at least Node"
    r"|No interpreter found for Python|requires a different Python|ensurepip is not"
    r"|currently activated Python version \S+ is not supported": Obstacle(
        "The worker's Node.js or Python does not suit the project",
        f"Install the version that it asks for {_ON_THE_WORKER}.",
        Certainty.CERTAIN,
    ),
    # A misspelt name gives this too.
    r"ERR_UNKNOWN_BUILTIN_MODULE": Obstacle(
        "The worker's Node.js may be too old", f"Install a later one {_ON_THE_WORKER}."
    ),
    r"JavaScript heap out of memory|\bMemoryError\b|Cannot allocate memory": _MEMORY,
    r"\bEROFS\b|Read-only file system": Obstacle(
        "Installed packages and the machine's files are read-only",
        f"Have it write in the tree or in $TMPDIR, or move that step into `prepare` {_WHERE}.",
    ),
    r"(?i:not a git repository)": Obstacle(
        "The copy has no .git until `verify` runs",
        "Move that step into `verify`, or use a form of the command that does not ask git.",
    ),
    r"'origin' does not appear to be a git repository|No such remote:? 'origin'": Obstacle(
        "The copy's .git has no remote",
        "Leave the fetch out. $FACTORYOPS_BASE_SHA and the target's branch are there already.",
    ),
    r"ECONNREFUSED \S+:(5432|3306)\b|port 5432 failed|Can't (reach database|connect to .*MySQL)"
    r"|\.s\.PGSQL\.5432": Obstacle(
        "Commands run without a database",
        f"Set `database` {_WHERE}, and have the command use its DATABASE_URL.",
    ),
    r"(?i:invalid environment variables|\b(missing|required|set the) [^\n]{0,60}environment var"
    r"|environment variable[^\n]{0,80}(not set|not found|not defined|missing|required|must be))"
    r"|<frozen os>\", line \d+, in __getitem__"
    r"|Failed to replace env in config|raise KeyError\(key\)|UndefinedValueError": Obstacle(
        "Commands do not get the variables of your shell",
        f"Set what it needs in `env` {_WHERE}. That also overrides CI, LANG and TZ.",
    ),
    r"(?m:\b(ba|da)?sh: [^\n]{1,200}not found$)|: command not found|Failed to spawn: "
    r"|bad interpreter|\bError 127\b|spawn(Sync)? \S+ ENOENT|/env: \S+: No such file": PROGRAM,
}
# Its name may speak of anything.
_PASSED_TEST = re.compile(r"^\s*(✓|✔|ok |--- PASS).*|^.* PASSED\b.*", re.MULTILINE)
_UNBUILT_PACKAGE = (
    r"Could not locate the bindings file|did not initialize yet|failed to install correctly"
    r"|Cannot find module '(\.prisma/client|[^'\n]*build/Release/)|postinstall script was not run"
)

# What a default `setup` has left undone, by the pattern that shows that it matters.
Omissions = Mapping[str, Obstacle]
ANY_FAILURE = ""

PYTHON_OMISSIONS: Omissions = {
    r"No module named '?\w+'?(\s|$)|PackageNotFoundError|Couldn't import Django": Obstacle(
        "The default `setup` may not have installed a Python package",
        "Start the command with `uv run`, `poetry run` or `.venv/bin/`. For extras, other groups "
        f"or a project that must be built, name your own `setup` {_WHERE}.",
    )
}


def node_omissions(plain_install: str, own_script: str | None) -> Omissions:
    cause = "The default `setup` runs no install scripts"
    omissions = {
        _UNBUILT_PACKAGE: Obstacle(
            cause, f'Set `setup = "{plain_install}"` {_WHERE}.', Certainty.CERTAIN
        )
    }
    if own_script:
        # It may write anything, so no failure shows that it does not matter.
        cure = f'If the command needs the project\'s own, add `prepare = "{own_script}"` {_WHERE}.'
        omissions[ANY_FAILURE] = Obstacle(cause, cure, Certainty.POSSIBLE)
    return omissions


def find(result: Result, *, is_offline: bool, omissions: Omissions) -> Obstacle | None:
    """The surest one."""
    if result.excess:
        key = result.excess.key
        cure = f"Raise `{key}` {_WHERE}, or mend what takes so much."
        return Obstacle(f"The limit on {key} is too low", cure, Certainty.POSSIBLE)
    output = _PASSED_TEST.sub("", f"{result.excerpt()}\n{result.last_lines(40)}")
    signs = {**({_NO_NETWORK: _NETWORK} if is_offline else {}), **_SIGNS, **omissions}
    found = [_TIME] if result.timed_out else []
    found += [obstacle for sign, obstacle in signs.items() if re.search(sign, output)]
    if by_status := {NOT_FOUND_STATUS: PROGRAM, _KILLED_STATUS: _MEMORY}.get(result.status):
        found.append(by_status)
    return max(found, key=lambda obstacle: obstacle.certainty, default=None)
