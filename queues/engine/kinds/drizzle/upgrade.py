"""One trial: a scratch database taken from one folder's end to another's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from queues.engine.kinds.drizzle import chain
from queues.engine.kinds.drizzle.folder import Folder
from queues.engine.kinds.drizzle.kit import survey
from queues.engine.kinds.drizzle.metadata import JournalEntry
from queues.engine.proof.replay.protocol import Outcome, Script, Trial
from queues.engine.proof.trials import run_trial
from queues.engine.workbench import Workbench


class Unprovable(Exception):
    """Says why no scratch database can judge this folder."""


@dataclass(frozen=True)
class Upgrade:
    start: Folder
    end: Folder
    entries: Sequence[JournalEntry]
    bench: Workbench

    def run(self, *, compare_start: bool = False, fresh: bool = False) -> Outcome:
        engine = chain.engine_for(self.end)
        if engine is None:
            raise Unprovable(f"There is no scratch database for the dialect {self.end.dialect!r}.")
        trial = Trial(
            engine,
            preparation=chain.preparation(self.end),
            history=chain.scripts(self.start, self.start.entries),
            upgrade=chain.scripts(self.end, self.entries),
            schema_before=self._schema(self.start) if compare_start else None,
            schema_after=self._schema(self.end),
            fresh=chain.scripts(self.end, self.end.entries) if fresh else None,
        )
        outcome = run_trial(trial, self.bench)
        if outcome.history_failure and self.start is not self.end and not compare_start:
            outcome = run_trial(replace(trial, schema_before=self._schema(self.start)), self.bench)
        failure = outcome.upgrade_failure or outcome.history_failure
        if failure and self.end.dialect == "turso" and failure.is_syntax and outcome.after is None:
            raise Unprovable(f"SQLite does not understand this libSQL: {failure}")
        return outcome

    @property
    def sql(self) -> str:
        return "\n".join(
            text for one in chain.scripts(self.end, self.entries) for text in one.statements
        )

    def _schema(self, folder: Folder) -> Script:
        return chain.script("the schema", survey(folder.site, folder.tree, self.bench).sql)
