"""What drizzle-kit lacks, told from its config or from how it fails, and what would supply it."""

import re
from collections.abc import Collection

from queues.engine.findings import Obstacle

_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")
_UNBUILT = re.compile(r"Cannot find module '[^']*node_modules/[^']*'|ERR_PACKAGE_PATH_NOT_EXPORTED")
_NO_PACKAGE = re.compile(
    r"Cannot find (module|package)|MODULE_NOT_FOUND|Could not resolve|is not installed"
    r"|Please install|File '[^']*' not found"
)
_ABOUT_VARIABLES = re.compile(r"environment|\benv\b|not set|required|missing|undefined", re.I)
_OF_NODE = ("ERR_", "MODULE_", "NODE_")
_LOGIN = "placeholder:placeholder@localhost/placeholder"
_ADDRESSES = {
    "mysql": f"mysql://{_LOGIN}",
    "singlestore": f"mysql://{_LOGIN}",
    "sqlite": "file:placeholder.db",
    "turso": "file:placeholder.db",
}


def placeholders(config: str, dialect: str | None) -> dict[str, str]:
    """Configs often throw without credentials, although `generate` connects to nothing."""
    by_pattern = {
        r"UR[LI]|DSN|CONNECTION": _ADDRESSES.get(str(dialect), f"postgresql://{_LOGIN}"),
        r"PORT$": "5432",
        r"HOST|USER|PASS|TOKEN|SECRET|KEY|DATABASE(_NAME)?$|DB(_NAME)?$|_ID$": "placeholder",
    }
    names = {"DATABASE_URL", *re.findall(r"""\benv(?:\.|\[["'])([A-Z][A-Z0-9_]*)""", config)}
    values = {
        name: next((v for pattern, v in by_pattern.items() if re.search(pattern, name)), None)
        for name in names
    }
    return {name: value for name, value in values.items() if value}


def lacks_package(output: str) -> bool:
    return bool(_NO_PACKAGE.search(output))


def obstacle_in(output: str, configured: Collection[str], build: str) -> Obstacle | None:
    if _UNBUILT.search(output):
        return Obstacle(
            "`setup` builds no package",
            "If that is a workspace package that must be built, name the command as `prepare` "
            f'under [queue] in .factoryops.toml, such as `prepare = "{build}"`.',
        )
    said = [line for line in output.splitlines() if not line.startswith("    at ")]
    names = dict.fromkeys(_VARIABLE.findall("\n".join(said)))
    unset = [name for name in names if name not in configured and not name.startswith(_OF_NODE)]
    if unset and any(map(_ABOUT_VARIABLES.search, said)):
        table = ", ".join(f'{name} = "placeholder"' for name in unset[:5])
        return Obstacle(
            "Commands do not get the variables of your shell",
            f"If it needs variables, add `env = {{ {table} }}` under [queue] in .factoryops.toml.",
        )
    return None
