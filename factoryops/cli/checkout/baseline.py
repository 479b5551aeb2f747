"""Old findings that a repository has accepted, so that `check` fails only on new ones."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

import tomli_w

from queues.engine.config import BASELINE_FILE, ConfigError, Table, parse_toml, validate
from queues.engine.findings import Finding, Severity
from registry.remotes.tree import Tree

_SIZE_LIMIT_BYTES = 4 * 1024 * 1024
_HEADING = "# Old findings that `factoryops check` accepts. `check --write-baseline` writes this.\n"
# Past one of these nothing is checked, so accepting it would hide all that is new.
_BLINDING = (
    "invalid_config",
    "setup_failed",
    "verify_failed",
    "timeout",
    "limit_exceeded",
    "unreadable_metadata",
)


class _Accepted(Table):
    code: str
    path: str
    message: str


class _Baseline(Table):
    version: Literal[1] = 1
    accepted: list[_Accepted] = []


def would_accept(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.is_error and finding.code not in _BLINDING]


def text_for(findings: Iterable[Finding]) -> str:
    rows = sorted(
        set(map(_key, would_accept(findings))), key=lambda row: (row.path, row.code, row.message)
    )
    tables = (f"\n[[accepted]]\n{tomli_w.dumps(row.model_dump())}" for row in rows)
    return "".join([_HEADING, "version = 1\n", *tables])


def applied(findings: Sequence[Finding], tree: Tree) -> list[Finding]:
    try:
        accepted = _read(tree)
    except ConfigError as error:
        hint = "Correct it, or run `factoryops check --write-baseline`."
        return [
            *findings,
            Finding("invalid_config", f"{BASELINE_FILE}: {error}", hint, BASELINE_FILE),
        ]
    return [
        replace(one, severity=Severity.INFO, message=f"In the baseline: {one.message}")
        if one.is_error and one.code not in _BLINDING and _key(one) in accepted
        else one
        for one in findings
    ]


def _read(tree: Tree) -> set[_Accepted]:
    if not tree.has_file(BASELINE_FILE):
        return set()
    if tree.size(BASELINE_FILE) > _SIZE_LIMIT_BYTES:
        raise ConfigError(f"it is larger than {_SIZE_LIMIT_BYTES // 2**20} MiB.")
    return set(validate(_Baseline, parse_toml(tree.read(BASELINE_FILE))).accepted)


def _key(finding: Finding) -> _Accepted:
    """With its message, so that a fault that has grown is a new one."""
    told = finding.as_dict()
    return _Accepted(code=told["code"], path=told["path"], message=told["message"])
