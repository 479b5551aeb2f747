"""Read FACTORYOPS_* variables strictly: `2m` is an error, not 2. An empty one is unset."""

import os
import re
from typing import Any, NoReturn

from factoryops.errors import CannotRun

# As days it still makes a date.
_LARGEST = 500_000
_ROLES = ("viewer", "agent", "dispatcher", "admin")
_SWITCH = {
    **dict.fromkeys(("1", "true", "yes", "on"), True),
    **dict.fromkeys(("0", "false", "no", "off", ""), False),
}


def number(name: str, default: float) -> float:
    if not (text := _text(name)):
        return default
    if not re.fullmatch(r"-?[0-9]*\.?[0-9]+", text) or abs(float(text)) > _LARGEST:
        _refuse(name, f"a plain number such as {default:g}, up to {_LARGEST}")
    return float(text)


def count(name: str, default: int) -> int:
    if not re.fullmatch(r"(-?[0-9]{1,18})?", text := _text(name)):
        _refuse(name, f"a whole number such as {default}")
    return int(text or default)


def switch(name: str) -> bool:
    if (text := _text(name).lower()) not in _SWITCH:
        _refuse(name, "1 or 0")
    return _SWITCH[text]


def names(name: str) -> list[str]:
    return _text(name).replace(",", " ").split()


def drain_seconds() -> float:
    """For which a worker that is asked to stop may go on with the steps that it has begun."""
    return max(number("DRAIN_SECONDS", 10), 0)


def openid_provider() -> dict[str, Any]:
    """Empty unless single sign-on is set up."""
    needed = ("OIDC_ISSUER", "OIDC_CLIENT_ID", "OIDC_CLIENT_SECRET", "OIDC_ROLES")
    if not any(map(_text, needed)):
        return {}
    for name in (name for name in needed if not _text(name)):
        _refuse(name, "set for single sign-on")
    if not re.match(r"https://[^/]|http://(localhost|127\.0\.0\.1)(:\d+)?(/|$)", _text(needed[0])):
        _refuse(needed[0], "an https:// URL")
    pairs = (pair.rpartition("=") for pair in _text("OIDC_ROLES").split(",") if pair.strip())
    roles = [(group.strip(), role.strip().lower()) for group, _equals, role in pairs]
    if not roles or not all(group and role in _ROLES for group, role in roles):
        _refuse("OIDC_ROLES", f"like ops=admin,eng=viewer. The roles are {', '.join(_ROLES)}")
    return {
        "issuer": _text("OIDC_ISSUER").rstrip("/"),
        "client_id": _text("OIDC_CLIENT_ID"),
        "client_secret": _text("OIDC_CLIENT_SECRET"),
        "roles": roles,
        "scopes": list(dict.fromkeys(["openid", "email", "profile", *names("OIDC_SCOPES")])),
        "groups_claim": _text("OIDC_GROUPS_CLAIM") or "groups",
        "name_claim": _text("OIDC_NAME_CLAIM") or "email",
        "trusts_email": switch("OIDC_TRUST_EMAIL"),
    }


def _text(name: str) -> str:
    return os.environ.get(f"FACTORYOPS_{name}", "").strip()


def _refuse(name: str, wanted: str) -> NoReturn:
    raise CannotRun(f"FACTORYOPS_{name} is {_text(name)[:50]!r}, and must be {wanted}.")
