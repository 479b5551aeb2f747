"""One trial: a scratch database taken from one folder's end to another's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from queues.engine.kinds.drizzle import chain
from queues.engine.kinds.drizzle.history import History
from queues.engine.proof.replay.protocol import Failure, Migrator, Outcome, Script, Trial
from queues.engine.proof.trials import lacks_server, run_trial, syntax_failure
from queues.engine.workbench import Workbench

# The scratch database only resembles these, so what it cannot parse may well be right.
_STAND_INS = {
    "turso": "SQLite does not understand this libSQL",
    "mysql": "MariaDB does not understand this SQL for MySQL",
}


class Unprovable(Exception):
    """Says why no scratch database can judge this folder."""


@dataclass(frozen=True)
class Upgrade:
    start: History
    end: History
    tags: Sequence[str]
    bench: Workbench

    def run(self, *, compare_start: bool = False, fresh: bool = False) -> Outcome:
        dialect = self.end.dialect(self.bench)
        engine = chain.engine_for(dialect)
        if engine is None:
            raise Unprovable(f"There is no scratch database for the dialect {dialect!r}.")
        if lack := lacks_server(engine):
            raise Unprovable(lack)
        project, trees = self.end.project, (self.start.tree, self.end.tree)
        command = project.options.migrate
        trial = Trial(
            engine,
            preparation=chain.preparation(self.end, engine),
            history=chain.scripts(self.start, self.start.order),
            upgrade=chain.scripts(self.end, self.tags),
            schema_before=self._schema(self.start) if compare_start else None,
            schema_after=self._schema(self.end),
            fresh=chain.scripts(self.end, self.end.order) if fresh else None,
            migrator=Migrator(command, project.workdir, project.folder) if command else None,
        )
        outcome = run_trial(trial, self.bench, trees)
        if outcome.history_failure and self.start is not self.end and not compare_start:
            trial = replace(trial, schema_before=self._schema(self.start))
            outcome = run_trial(trial, self.bench, trees)
        failure = outcome.upgrade_failure or outcome.history_failure
        is_stand_in = dialect in _STAND_INS and not project.options.mariadb
        if failure and is_stand_in and failure.is_syntax and outcome.after is None:
            raise Unprovable(f"{_STAND_INS[dialect]}: {failure}")
        return outcome

    def parse(self) -> Failure | None:
        """What is no SQL for certain, for when the history cannot run."""
        dialect, options = self.end.dialect(self.bench), self.end.project.options
        engine = chain.engine_for(dialect)
        if engine is None or options.migrate or (dialect in _STAND_INS and not options.mariadb):
            return None
        return syntax_failure(engine, chain.scripts(self.end, self.tags), self.bench)

    @property
    def sql(self) -> str:
        return "\n".join(
            text for script in chain.scripts(self.end, self.tags) for text in script.statements
        )

    def _schema(self, folder: History) -> Script:
        return chain.script("the schema", folder.survey(self.bench).sql)
