"""Tell the author's own doing from what only the merge brings about."""

from collections.abc import Sequence

from queues.engine.findings import Finding
from queues.engine.hints import correct_sql_hint
from queues.engine.kinds.drizzle.history import History, Step
from queues.engine.kinds.drizzle.metadata import describe_difference
from queues.engine.kinds.drizzle.upgrade import Upgrade
from queues.engine.proof import verdicts
from queues.engine.proof.drift import Drift, compare
from queues.engine.proof.replay.protocol import Item, Outcome
from queues.engine.workbench import Workbench
from registry.remotes.tree import Tree


def blame(delta: Step, upgrade: Upgrade, outcome: Outcome, drifts: list[Drift]) -> list[Finding]:
    if not (drifts or outcome.lost):
        return []
    project, change, bench = delta.project, delta.change, upgrade.bench
    own = outcome
    if project.is_touched_by(change.base.changed_paths(change.onto)):
        own = Upgrade(delta.base, delta.head, delta.authored_tags, bench).run()
    own_drifts = set(compare(own.after, own.schema_after))
    authored = [drift for drift in drifts if drift in own_drifts]
    # SQLite needs a default in order to add a NOT NULL column, so authors tune those by hand.
    unseen = [drift for drift in forgotten(delta.head, authored, bench) if drift.kind != "default"]
    hint, meant = correct_sql_hint(change), _meant(delta, upgrade, own)
    return [
        *verdicts.losses(
            outcome.lost, intended=meant, sql=upgrade.sql, hint=hint, path=project.folder
        ),
        *verdicts.merge_drift([d for d in drifts if d not in own_drifts], hint, project.folder),
        *verdicts.own_drift(
            authored,
            _rigour(delta, upgrade) if authored else verdicts.Strictness.ESSENTIALS,
            delta.advice.add_migration,
            project.folder,
            has_sql=bool(upgrade.tags),
            forgotten=unseen,
        ),
    ]


def forgotten(folder: History, drifts: Sequence[Drift], bench: Workbench) -> list[Drift]:
    """Drift in something that the last snapshot holds, and that the schema has changed since."""
    if not drifts or not folder.has_tip:
        return []
    seen, facts = folder.recorded(bench), folder.survey(bench).facts
    altered = {*describe_difference(seen, facts)} & {*describe_difference(seen, frozenset())}
    places = {place.removeprefix("public.") for place in altered}
    names = (".".join(filter(None, (d.owner, d.name.removeprefix("check ")))) for d in drifts)
    return [drift for drift, name in zip(drifts, names, strict=True) if name in places]


def _rigour(delta: Step, upgrade: Upgrade) -> verdicts.Strictness:
    """SQL may be tuned by hand, but a change that the tool never saw has simply been forgotten."""
    if delta.project.options.strict_schema or not upgrade.tags:
        return verdicts.Strictness.EVERYTHING
    is_stale = delta.head.is_stale(upgrade.bench)
    return verdicts.Strictness.OBJECTS if is_stale else verdicts.Strictness.ESSENTIALS


def _meant(delta: Step, upgrade: Upgrade, own: Outcome) -> list[Item]:
    """What the branch destroys on its own base. Merging the target in makes no loss intended."""
    if not own.lost or (first_base := _base_when_written(delta)) is None:
        return own.lost
    then = Upgrade(first_base, delta.head, [], upgrade.bench).run().before
    if then is None:
        return own.lost
    known, sql = {item.key for item in then}, upgrade.sql
    declared = {item.key for item in own.schema_after or ()}
    tables = {name for kind, _owner, name in declared if kind == "table"}

    def is_deliberate(item: Item) -> bool:
        is_by_hand = item.kind in ("index", "trigger") and item.owner in tables
        return item.key not in declared and (item.name in sql or not is_by_hand)

    return [item for item in own.lost if item.key in known or is_deliberate(item)]


def _base_when_written(delta: Step) -> History | None:
    """Where the branch stood when it first touched the folder, if it has moved on since."""
    change = delta.change
    git, span = change.git, [change.head.revision, "--not", *change.merge_bases]
    path = f":(literal){delta.project.folder}"
    commits = git.text("rev-list", "--first-parent", *span, "--", path).split()
    first = commits[-1] if commits else change.head.revision
    base = git.run("merge-base", first, change.base.revision, allow=(0, 1)).stdout.decode().strip()
    return delta.base.at(Tree(git, base)) if base not in ("", change.base.revision) else None
