"""What drizzle-kit lacks, told from how it fails, and which key of the config would supply it."""

import re
from collections.abc import Collection

_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")
_UNBUILT = re.compile(r"Cannot find module '[^']*node_modules/[^']*'|ERR_PACKAGE_PATH_NOT_EXPORTED")
_ABOUT_VARIABLES = re.compile(r"environment|\benv\b|not set|required|missing|undefined", re.I)
_OF_NODE = ("ERR_", "MODULE_", "NODE_")


def hint_for(output: str, given: Collection[str], build: str) -> str | None:
    if _UNBUILT.search(output):
        return (
            "If that is a workspace package that must be built, name the command as `prepare` "
            f'under [queue] in .factoryops.toml, such as `prepare = "{build}"`.'
        )
    said = [line for line in output.splitlines() if not line.startswith("    at ")]
    names = dict.fromkeys(_VARIABLE.findall("\n".join(said)))
    unset = [name for name in names if name not in given and not name.startswith(_OF_NODE)][:5]
    if unset and any(map(_ABOUT_VARIABLES.search, said)):
        table = ", ".join(f'{name} = "placeholder"' for name in unset)
        return (
            f"If it needs variables, add `env = {{ {table} }}` under [queue] in .factoryops.toml."
        )
    return None
