"""One trial: a scratch database taken from one folder's end to another's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from queues.engine.kinds.drizzle import chain
from queues.engine.kinds.drizzle.history import History
from queues.engine.proof import populated
from queues.engine.proof.replay.protocol import Failure, Migrator, Outcome, Script, Trial
from queues.engine.proof.trials import is_stand_in, lacks_server, run_trial, syntax_failure
from queues.engine.workbench import Workbench


class Unprovable(Exception):
    """Says why no scratch database can judge this folder."""


@dataclass(frozen=True)
class Upgrade:
    start: History
    end: History
    tags: Sequence[str]
    bench: Workbench

    def run(self, *, compare_start: bool = False, fresh: bool = False) -> Outcome:
        """The `fresh` run is a change's main one, which also has rows."""
        if (engine := self._engine) is None:
            raise Unprovable(f"There is no scratch database for the dialect {self._dialect!r}.")
        if lack := lacks_server(engine, self.bench):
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
        if fresh and trial.history:
            keys = self._dialect == "sqlite" and chain.enforces_keys(self.end)
            trial = populated.asking_for_rows(
                trial, self.start.tree, self.bench.rows, enforces_keys=keys
            )
        outcome = run_trial(trial, self.bench, trees)
        if outcome.history_failure and self.start is not self.end and not compare_start:
            trial = replace(trial, schema_before=self._schema(self.start))
            outcome = run_trial(trial, self.bench, trees)
        failure = outcome.upgrade_failure or outcome.history_failure
        if failure and failure.is_syntax and outcome.after is None and self._is_only_alike(engine):
            unknown = f"{outcome.server} does not understand this SQL for {self._dialect}"
            raise Unprovable(f"{unknown}: {failure}")
        return outcome

    def parse(self) -> Failure | None:
        """What is no SQL for certain, for when the history cannot run."""
        engine = self._engine
        if engine is None or self.end.project.options.migrate or self._is_only_alike(engine):
            return None
        return syntax_failure(engine, chain.scripts(self.end, self.tags), self.bench)

    @property
    def sql(self) -> str:
        return "\n".join(
            text for script in chain.scripts(self.end, self.tags) for text in script.statements
        )

    @property
    def scripts_by_path(self) -> list[Script]:
        scripts = chain.scripts(self.end, self.tags)
        return [script._replace(name=self.end.sql_path(script.name)) for script in scripts]

    @property
    def _dialect(self) -> str:
        return self.end.dialect(self.bench)

    @property
    def _engine(self) -> str | None:
        engine = chain.engine_for(self._dialect)
        return "mariadb" if engine == "mysql" and self.end.project.options.mariadb else engine

    def _is_only_alike(self, engine: str) -> bool:
        """Then what the scratch database cannot parse may well be right."""
        return self._dialect == "turso" or is_stand_in(engine, self.bench)

    def _schema(self, folder: History) -> Script:
        return chain.script("the schema", folder.survey(self.bench).sql)
