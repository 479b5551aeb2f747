"""Prove that a Prisma folder's SQL runs, loses nothing by accident, and makes the schema.

The SQL is always replayed. Prisma compares the result with the schema if its engine is installed.
If not, only tables and columns are looked for, and the proof says that it is weaker.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from queues.engine.change import Change
from queues.engine.findings import CommandFailed, Finding, Rejected, listing
from queues.engine.hints import correct_sql_hint
from queues.engine.kinds.base import Proof, ProofStatus
from queues.engine.kinds.folder_series import SQL_FILE, migration_folders
from queues.engine.kinds.prisma import diff, schema, transactions
from queues.engine.kinds.prisma.detect import external_names, schema_files
from queues.engine.kinds.prisma.project import Project
from queues.engine.proof import replaying, verdicts
from queues.engine.proof.replay.protocol import Item, Outcome, Script, Trial
from queues.engine.proof.trials import run_trial, scripts_at
from queues.engine.workbench import Workbench, blame_by
from registry import globs
from registry.remotes.tree import Tree

_ENGINES = {name: name for name in ("postgresql", "sqlite", "mysql")} | {"postgres": "postgresql"}
# Sorts before any migration.
_BOOTSTRAP = "!bootstrap"
_ADD_MIGRATION = (
    "Run `npx prisma migrate dev --create-only` on your development database, and commit the "
    "migration that it writes."
)


def prove(
    name: str, project: Project, change: Change | None, tree: Tree, bench: Workbench
) -> Proof:
    """With no change, the tree is on trial by itself."""
    if not migration_folders(tree, project.folder):
        return Proof(name, ProofStatus.NOT_RUN, "There are no migrations.")
    provider = project.locked_provider(tree) or schema.provider_of(_blocks(project, tree))
    if provider not in _ENGINES:
        detail = f"No SQL was run: there is no scratch database for the provider {provider!r}."
        return Proof(name, ProofStatus.NOT_RUN, detail)
    return _Prover(name, project, _ENGINES[provider], change, tree, bench).proof()


@dataclass(frozen=True)
class _Prover:
    name: str
    project: Project
    engine: str
    change: Change | None
    tree: Tree
    bench: Workbench

    def proof(self) -> Proof:
        start = self.change.onto if self.change else None
        replayed, outcome = replaying.Replay(
            self.name,
            self.engine,
            lambda tree: replaying.Chain(self._chain(tree)),
            self.bench,
            self.project.bootstrap,
        ).run(start, self.tree)
        if outcome is None or outcome.after is None:
            return replayed
        findings = self._losses(outcome)
        try:
            findings += (judged := self._judged_by_prisma())
            # Prisma says only that a SQLite table is rebuilt, so old drift in it would hide new.
            if judged and not any(finding.is_error for finding in judged):
                findings += [
                    finding for finding in self._judged_by_catalog(outcome) if finding.is_error
                ]
            status, how = ProofStatus.PASSED, "`prisma migrate diff` compared them with the schema."
        except diff.NoEngine as reason:
            findings += self._judged_by_catalog(outcome)
            status = ProofStatus.WEAKER
            how = f"Of the schema, only tables and columns were looked for, since {reason}."
        if errors := [finding.code for finding in findings if finding.is_error]:
            detail = f"{outcome.server}: {listing(errors)}."
            return Proof(self.name, ProofStatus.FAILED, detail, findings)
        if status is ProofStatus.PASSED or any(one.is_error for one in replayed.findings):
            status = replayed.status
        findings += replayed.findings
        return Proof(self.name, status, f"{replayed.detail} {how}", findings)

    @cached_property
    def _splits(self) -> bool:
        return transactions.splits_scripts(self.project, self.tree)

    def _sql(self, tree: Tree) -> dict[str, bytes]:
        tags = migration_folders(tree, self.project.folder)
        paths = (globs.join(self.project.folder, f"{tag}/{SQL_FILE}") for tag in tags)
        return tree.read_followed(paths)

    def _chain(self, tree: Tree) -> list[Script]:
        texts = {path: sql.decode(errors="replace") for path, sql in self._sql(tree).items()}
        return [transactions.script(path, sql, splits=self._splits) for path, sql in texts.items()]

    def _added(self, start: Tree | None, end: Tree) -> list[Script]:
        return [script for script in self._chain(end) if not (start and script.name in start.files)]

    def _upgrade(self, start: Tree | None, end: Tree) -> Outcome:
        preparation = scripts_at(end, [self.project.bootstrap])
        history, upgrade = self._chain(start) if start else [], self._added(start, end)
        trial = Trial(self.engine, preparation, history, upgrade, None, None, is_atomic=False)
        return run_trial(trial, self.bench)

    def _losses(self, outcome: Outcome) -> list[Finding]:
        """On SQLite, Prisma rebuilds a table with the columns that its author knew of."""
        if not (self.change and outcome.lost):
            return []
        change, own = self.change, outcome
        if self._sql(change.base) != self._sql(change.onto):
            own = self._upgrade(change.base, change.head)
        added = self._added(change.onto, self.tree)
        sql, hint = "\n".join(script.statements[0] for script in added), correct_sql_hint(change)
        folder = self.project.folder
        return list(
            verdicts.losses(outcome.lost, intended=own.lost, sql=sql, hint=hint, path=folder)
        )

    def _judged_by_prisma(self) -> list[Finding]:
        try:
            found = self._differences(self.tree)
        except CommandFailed as failed:
            return self._blamed(failed)
        if not (found and self.change):
            return self._told(found, old=[])
        try:
            return self._told(found, old=self._differences(self.change.onto))
        except diff.NoEngine:
            return self._told(found, old=[])
        except CommandFailed:
            # The change mends a target that Prisma cannot read, so nothing shows what is new.
            return [finding.as_warning() for finding in self._told(found, old=[])]

    def _blamed(self, failed: CommandFailed) -> list[Finding]:
        if not (change := self.change):
            raise failed

        def try_target() -> None:
            try:
                self._differences(change.onto)
            except diff.NoEngine:
                raise Rejected(failed.finding) from None

        with blame_by(try_target):
            raise failed

    def _differences(self, tree: Tree) -> list[str]:
        project, bootstrap = self.project, self.project.bootstrap
        first = {_BOOTSTRAP: tree.read(bootstrap)} if bootstrap and tree.has_file(bootstrap) else {}
        scripts = {path.split("/")[-2]: sql for path, sql in self._sql(tree).items()}
        found = diff.differences(project, tree, self.engine, first | scripts, self.bench)
        if not (found and first):
            return found
        # What the bootstrap makes needs no place in the schema.
        given = diff.differences(project, tree, self.engine, first, self.bench)
        return [line for line in found if not (line.startswith("[-]") and line in given)]

    def _judged_by_catalog(self, outcome: Outcome) -> list[Finding]:
        change = self.change
        old = self._unmade(change.onto, outcome.before) if change else {}
        found = self._unmade(self.tree, outcome.after)
        known = [text for place, text in found.items() if place in old]
        return self._told(list(found.values()), old=known)

    def _unmade(self, tree: Tree, catalog: Sequence[Item] | None) -> dict[tuple[str, str], str]:
        if catalog is None:
            return {}
        columns = {(_plain(i.owner), _plain(i.name)) for i in catalog if i.kind == "column"}
        tables = {_plain(item.name) for item in catalog if item.kind == "table"}
        external = external_names(tree, self.project.config, "tables")
        elsewhere = {_plain(name.removeprefix("public.")) for name in external}
        # A model may stand on a view.
        elsewhere |= {_plain(item.name) for item in catalog if "view" in item.kind}
        unmade = {}
        for table, column in schema.columns_of(_blocks(self.project, tree)):
            if _plain(table) in elsewhere or (_plain(table), _plain(column)) in columns:
                continue
            place = (table, column if _plain(table) in tables else "")
            thing = f"column {table}.{column}" if place[1] else f"table {table}"
            unmade[place] = f"no SQL makes {thing}"
        return unmade

    def _told(self, found: Sequence[str], *, old: Sequence[str]) -> list[Finding]:
        def finding(items: list[str], hint: str) -> Finding:
            is_unmade = any("[+]" in item or item.startswith("no SQL") for item in items)
            has_sql = self.change is None or bool(self._added(self.change.onto, self.tree))
            code = "schema_mismatch" if has_sql and not is_unmade else "missing_migration"
            message = (
                "The migrations and the schema disagree, so a deployed database will not suit "
                f"the client: {listing(items)}."
            )
            return Finding(code, message, hint, self.project.folder)

        new, known = ([line for line in found if (line in old) == age] for age in (False, True))
        return [
            *([finding(new, _ADD_MIGRATION)] if new else []),
            *([finding(known, "").as_old()] if known else []),
        ]


def _plain(name: str) -> str:
    """PostgreSQL cuts names short, and SQLite ignores their case."""
    return ".".join(part[:63] for part in name.replace('"', "").lower().split("."))


def _blocks(project: Project, tree: Tree) -> list[schema.Block]:
    return schema.read_blocks(tree, schema_files(project, tree))
