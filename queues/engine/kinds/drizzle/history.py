"""What the proof needs to know of a migration folder, in either layout."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Protocol

from queues.engine.change import Change
from queues.engine.kinds.drizzle.advice import Advice
from queues.engine.kinds.drizzle.metadata import Facts, Survey
from queues.engine.kinds.drizzle.project import Project
from queues.engine.workbench import Workbench
from registry.remotes.tree import Blob, Edits, Tree


class History(ABC):
    project: Project
    tree: Tree
    files: dict[str, Blob]
    # Why nothing can be told of its migrations.
    problem: str = ""

    @property
    @abstractmethod
    def order(self) -> list[str]:
        """The tags, as a fresh database runs them."""

    @property
    @abstractmethod
    def last_snapshot_path(self) -> str:
        """Where the last migration's snapshot belongs."""

    @property
    @abstractmethod
    def has_tip(self) -> bool:
        """Whether that snapshot is there and can be read."""

    @abstractmethod
    def at(self, tree: Tree) -> "History":
        """The same folder in another commit."""

    @abstractmethod
    def sql_path(self, tag: str) -> str: ...

    @abstractmethod
    def pending(self, *, after: "History") -> list[str]:
        """What the migrator runs on a database that is at `after`."""

    @abstractmethod
    def dialect(self, bench: Workbench) -> str: ...

    @abstractmethod
    def survey(self, bench: Workbench) -> Survey:
        """What the schema files come to."""

    @abstractmethod
    def recorded(self, bench: Workbench) -> Facts:
        """What the snapshots say of the schema."""

    @abstractmethod
    def regenerated_sql(self, tag: str, bench: Workbench) -> str:
        """The SQL that the tool writes for these schema files, after the snapshots before `tag`."""

    @abstractmethod
    def sql_since(self, start: "History", bench: Workbench) -> str:
        """The SQL that it writes to get here from the schema files of `start`."""

    @abstractmethod
    def without(self, tags: Collection[str]) -> Edits:
        """What takes those migrations out."""

    def sql_of(self, tag: str) -> Blob | None:
        return self.tree.followed(self.sql_path(tag))

    def is_stale(self, bench: Workbench) -> bool:
        return self.recorded(bench) != self.survey(bench).facts


class Step(Protocol):
    """A change, and the folder on each of its sides."""

    project: Project
    change: Change
    advice: Advice

    @property
    def base(self) -> History: ...

    @property
    def head(self) -> History: ...

    @property
    def onto(self) -> History: ...

    @property
    def authored_tags(self) -> Sequence[str]: ...
