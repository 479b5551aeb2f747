"""Work out from a remote's URL where its forge's API is."""

import re
from urllib.parse import SplitResult, urlsplit

from registry.remotes.credentials import InvalidRemote, Remote
from registry.remotes.forges.kinds import FORGES
from registry.remotes.forges.types import Access

_FOLDER = re.compile(r"(?!\.+$)[A-Za-z0-9_.-]+")
_SCP_STYLE = re.compile(r"((?:[^@/]+@)?(?:\[[0-9a-fA-F:]+\]|[^:/]+)):(?!//)(.+)")


def parts_of(url: str) -> SplitResult:
    scp = _SCP_STYLE.fullmatch(url)
    return urlsplit(f"ssh://{scp[1]}/{scp[2]}" if scp else url)


def access_to(
    kind: str, url: str, *, api_url: str = "", project: str = "", app_id: str = ""
) -> Access:
    parts = parts_of(url)
    folders = parts.path.strip("/").removesuffix(".git").split("/")
    has_subgroups = FORGES[kind].has_subgroups
    project = project or "/".join(folders if has_subgroups else folders[-2:])
    names = project.split("/")
    is_deep_enough = len(names) == 2 or (has_subgroups and len(names) > 2)
    if not (is_deep_enough and all(map(_FOLDER.fullmatch, names))):
        raise InvalidRemote("Name the project on the forge, as `--project OWNER/NAME`.")
    if not api_url:
        if not parts.hostname:
            raise InvalidRemote("The remote has no host, so name the forge's `--api-url`.")
        is_web = parts.scheme in ("http", "https")
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        root = f"{parts.scheme}://{parts.netloc}" if is_web else f"https://{host}"
        api_url = FORGES[kind].default_api_url("/".join([root, *folders[: -len(names)]]))
    api = Remote.parse(api_url)
    if api.credential or not api.url.startswith(("http://", "https://")):
        raise InvalidRemote("The API's URL must be HTTP or HTTPS, and hold no password.")
    return Access(kind, api.url.rstrip("/"), project, app_id)


def serves(access: Access, url: str) -> bool:
    """Whether git may send the forge's token to that remote."""
    api, remote = urlsplit(access.api_url), urlsplit(url)
    return api.scheme == remote.scheme and api.netloc in (remote.netloc, f"api.{remote.netloc}")
