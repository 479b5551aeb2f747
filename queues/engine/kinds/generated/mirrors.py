"""Keep this machine's package mirror out of a lock file, which others have to install from."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from urllib.parse import quote

VARIABLES = (
    *("NPM_CONFIG_REGISTRY", "npm_config_registry", "BUN_CONFIG_REGISTRY", "YARN_REGISTRY"),
    *("YARN_NPM_REGISTRY_SERVER", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX"),
    *("UV_EXTRA_INDEX_URL", "pnpm_config_registry"),
)
_NPM, _PYPI = "https://registry.npmjs.org/", "https://pypi.org/simple"
_PYPI_FILES = "https://files.pythonhosted.org"
_PUBLIC_HOSTS = ("registry.npmjs.org", "registry.yarnpkg.com", "pypi.org")

_ADDRESS = re.compile(r"https?://(?:[^/\s]*@)?([^/\s]+)(\S*)")
_TARBALL = re.compile(r"""(https?://[^\s"']*?/)((?:@[^/\s"']+/)?[^/\s"']+/-/[^\s"'#,}]+)""")
_UV_INDEX = re.compile(r'(?<=registry = ")[^"]+')
_UV_FILE = re.compile(r'\{ url = "(https?://[^"]*/([^"/]+))"[^}\n]*\}')
_PYPI_PATH = re.compile(r"/packages/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}/[^/]+$")


def foreign_hosts(known: Sequence[str]) -> list[str]:
    """Those of the mirrors that none of the project's own lock files, `known`, makes use of."""
    settings = " ".join(os.environ.get(name, "") for name in VARIABLES)
    return [
        host
        for host, path in _ADDRESS.findall(settings)
        if host not in _PUBLIC_HOSTS
        and not any(f"{host}{path.rstrip('/')}" in text for text in known)
    ]


def switched_off(targets_lock: str) -> str:
    """A shell command. A project that is locked to one index alone stays with that."""
    indexes = set(_UV_INDEX.findall(targets_lock))
    own = f" && export UV_DEFAULT_INDEX={shlex.quote(min(indexes))}" if len(indexes) == 1 else ""
    return f"unset {' '.join(VARIABLES)}{own}"


def names_any(text: str, hosts: Iterable[str]) -> bool:
    # Yarn quotes an address that it cannot derive.
    spellings = (f"{s}{host}{end}" for host in hosts for s in ("//", "@") for end in '/"')
    return any(each in text or quote(each, safe="") in text for each in spellings)


def restored(path: str, text: str, known: Sequence[str], hosts: Sequence[str]) -> str:
    """With the addresses that the project's own lock files give, or would give."""
    if path.endswith("uv.lock"):
        return _restored_uv(text, "\n".join(known), hosts)
    tarballs = _TARBALL.findall("\n".join(known))
    registries = {tail: registry for registry, tail in tarballs}
    usual = _commonest((registry for registry, _tail in tarballs), _NPM)

    def restore(tarball: re.Match[str]) -> str:
        if not names_any(tarball[1], hosts):
            return tarball[0]
        if path.endswith("bun.lock") and tarball[2] not in registries:
            # That stands for whichever registry is configured.
            return ""
        return f"{registries.get(tarball[2], usual)}{tarball[2]}"

    return _TARBALL.sub(restore, text)


def _restored_uv(text: str, known: str, hosts: Sequence[str]) -> str:
    index = _commonest(_UV_INDEX.findall(known), _PYPI)
    # Whole, since a mirror may leave out a file's size and date.
    files = {file[2]: file[0] for file in _UV_FILE.finditer(known)}

    def restore(file: re.Match[str]) -> str:
        if file[2] in files and f'"{file[1]}"' not in files[file[2]]:
            return files[file[2]]
        if index == _PYPI and (path := _PYPI_PATH.search(file[1])):
            return file[0].replace(file[1], _PYPI_FILES + path[0])
        return file[0]

    text = _UV_INDEX.sub(lambda own: index if names_any(f'{own[0]}"', hosts) else own[0], text)
    return _UV_FILE.sub(restore, text)


def _commonest(items: Iterable[str], default: str) -> str:
    return next((item for item, _count in Counter(items).most_common(1)), default)
