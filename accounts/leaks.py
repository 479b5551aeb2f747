"""Find obvious secrets in text that is about to be stored and shown."""

import re
from typing import Any

from accounts.errors import Refusal
from accounts.jsontext import leaves, name_of

_TOKEN = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY|\b(?:(?:AKIA|ASIA)[0-9A-Z]{16}|gh[pousr]_\w{30}"
    r"|github_pat_\w{30}|glpat-[\w-]{20}|xox[abprs]-[\w-]{10}|[sr]k_live_\w{16}|npm_\w{36}\b"
    r"|sk-(?=[\w-]{0,40}\d)[\w-]{30}|AIza[\w-]{35}|fo_[\w-]{43}(?![\w-])|eyJ[\w-]{8,500}\.eyJ[\w-]{8})"
)
_WHOLE_TOKEN = re.compile(rf"-----BEGIN [A-Z ]{{0,30}}PRIVATE KEY(?s:.*)|(?:{_TOKEN.pattern})\S*")
_LOGIN = re.compile(r"://[^/:@\s]{0,100}:[^/@\s$<{*][^/@\s]{0,200}@|\bBearer [\w.~+/-]{20}")
_SECRET_NAME = re.compile(
    r"(password|passwd|secret|token|(api|access|secret|private).?key|authorization)$", re.IGNORECASE
)
# The name of a secret that is kept elsewhere.
_REFERENCE = re.compile(r"[$<{]|(env|vault|op|file|ref|secret|arn):")
# Fields that are meant for a secret, and names from git, which may only look like one.
_UNCHECKED = {"secret", "value", "url", "forge", "branch", "target", "lane", "namespace"}


def check_field(name: str, value: Any) -> None:
    """The rule for every field of every request and form."""
    if name not in _UNCHECKED:
        refuse_secrets(value, name)


def masked(text: str) -> str:
    """For text that quotes a command's output, and has to be sent whatever that printed."""
    return _WHOLE_TOKEN.sub("[a secret]", text)


def refuse_secrets(value: Any, what: str, *, logins_too: bool = False) -> None:
    """Tokens of known shapes are always refused; passwords and the like with `logins_too`."""
    for path, leaf in leaves(value):
        if path and _TOKEN.search(path[-1]):
            raise _refusal(what, *path[:-1])
        if not isinstance(leaf, str):
            continue
        is_named = bool(path and _SECRET_NAME.search(path[-1]) and leaf) and not _REFERENCE.match(
            leaf
        )
        if _TOKEN.search(leaf) or (logins_too and (is_named or _LOGIN.search(leaf))):
            raise _refusal(what, *path)


def _refusal(*path: str) -> Refusal:
    return Refusal(
        f"{name_of(path)} looks like a secret, and every viewer could read it.",
        "Give its name instead, such as $DEPLOY_TOKEN.",
        code="secret_in_payload",
    )
