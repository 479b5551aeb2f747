"""Which differences and losses stop a change, and which are only worth a word."""

from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum

from queues.engine.findings import Finding, Severity, listing
from queues.engine.proof.drift import Drift, describe, outermost
from queues.engine.proof.replay.protocol import Item

_ESSENTIAL = ("table", "column", "enum", "label")
_DISAGREE = "The migrations and the schema disagree"


class Strictness(IntEnum):
    """How much of an author's own drift is refused."""

    # A missing table, column or enum label.
    ESSENTIALS = 1
    # Also any other missing object, and a table or column that the schema no longer has.
    OBJECTS = 2
    # Also types, defaults and the like.
    EVERYTHING = 3


def own_drift(
    drifts: Sequence[Drift],
    strictness: Strictness,
    hint: str,
    path: str,
    *,
    has_sql: bool = True,
    forgotten: Collection[Drift] = (),
) -> list[Finding]:
    # With no SQL added, an object that is now extra is one that was taken out of the schema.
    reported = [drift for drift in drifts if not (has_sql and _is_custom_object(drift))]
    refused = [
        d for d in drifts if d in forgotten or (d in reported and _refused_from(d) <= strictness)
    ]
    tolerated = [drift for drift in reported if drift not in refused]
    is_unmade = any(drift.how != "differs" or drift in forgotten for drift in refused)
    code = "missing_migration" if is_unmade or not has_sql else "schema_mismatch"
    warnings = _finding("schema_mismatch", _DISAGREE, tolerated, hint, path)
    return [*_finding(code, _DISAGREE, refused, hint, path), *map(Finding.as_warning, warnings)]


def merge_drift(drifts: Sequence[Drift], hint: str, path: str) -> Iterator[Finding]:
    reported = [drift for drift in drifts if not _is_custom_object(drift)]
    lead = "The branch's SQL was right on its own base, but after the target's migrations"
    return _finding("schema_mismatch", lead, reported, hint, path)


def old_drift(drifts: Sequence[Drift], path: str) -> list[Finding]:
    """A new snapshot hides these from the tool for good, so they are told at every landing."""
    unmade = [drift for drift in drifts if _refused_from(drift) is Strictness.ESSENTIALS]
    return [
        finding.as_old() for finding in _finding("missing_migration", _DISAGREE, unmade, "", path)
    ]


def losses(
    lost: Sequence[Item], *, intended: Sequence[Item], sql: str, hint: str, path: str
) -> Iterator[Finding]:
    meant = {item.key for item in intended}
    if by_accident := outermost([item for item in lost if item.key not in meant]):
        message = (
            f"The branch's SQL would destroy {listing(map(describe, by_accident))}, which the "
            "target gained after that SQL was written."
        )
        yield Finding("data_loss", message, hint, path)
        return
    if dropped := [item for item in outermost(lost) if item.kind in _ESSENTIAL]:
        message = f"The branch drops {listing(map(describe, dropped))}, as it did on its own base."
        yield Finding("data_loss", message, "", path, Severity.INFO)
    objects = (item for item in outermost(lost) if item.kind in ("index", "trigger"))
    if in_passing := [item for item in objects if item.name not in sql]:
        message = (
            f"The branch's SQL removes {listing(map(describe, in_passing))} without naming it."
        )
        yield Finding("data_loss", message, "", path, Severity.WARNING)


def _is_custom_object(drift: Drift) -> bool:
    """Triggers, indexes and the like from hand-written SQL need no place in the schema."""
    return drift.how == "extra" and drift.kind not in _ESSENTIAL


def _refused_from(drift: Drift) -> Strictness:
    if drift.how == "differs":
        return Strictness.EVERYTHING
    is_essential = drift.how == "missing" and drift.kind in _ESSENTIAL
    return Strictness.ESSENTIALS if is_essential else Strictness.OBJECTS


def _finding(
    code: str, lead: str, drifts: Sequence[Drift], hint: str, path: str
) -> Iterator[Finding]:
    if drifts:
        yield Finding(code, f"{lead}: {listing(map(str, drifts))}.", hint, path)
