"""What a survey has found: its figures, and the same in sentences and tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

from factoryops.cli.checkout.survey.log import Commit
from factoryops.cli.checkout.survey.renumbering import Repairs
from factoryops.cli.checkout.survey.replaying import Replay
from queues.engine.findings import printable

_HOT_FILES = 10
_SHOWN_RENUMBERINGS = 5


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    # How many columns, from the left, hold the repository's own text.
    quoted: int = 0


@dataclass(frozen=True)
class Report:
    name: str
    commits: Sequence[Commit]
    replays: Sequence[Replay]
    repairs: Repairs
    is_shallow: bool

    @cached_property
    def conflicted(self) -> list[Replay]:
        return [replay for replay in self.replays if replay.conflicted]

    @cached_property
    def figures(self) -> dict[str, int]:
        would_merge = sum(replay.would_merge for replay in self.conflicted)
        return {
            "commits": len(self.commits),
            "merges": sum(len(commit.parents) > 1 for commit in self.commits),
            "conflicted": len(self.conflicted),
            "would_merge": would_merge,
            "would_merge_with_verify": sum(not replay.obstacle for replay in self.conflicted),
            "renumberings": len(self.repairs.renumberings),
            "merge_migrations": len(self.repairs.merge_migrations),
        }

    @cached_property
    def hidden(self) -> dict[str, int]:
        return {
            "squashed": sum(commit.looks_squashed for commit in self.commits),
            "rebased": sum(commit.looks_rebased for commit in self.commits),
            "not_replayed": self.figures["merges"] - sum(r.is_replayed for r in self.replays),
        }

    @cached_property
    def hot_files(self) -> list[dict[str, Any]]:
        conflicts = Counter(path for replay in self.conflicted for path in replay.conflicted)
        merged = Counter(path for replay in self.conflicted for path in replay.merged)
        ranked = sorted(conflicts, key=lambda path: (-conflicts[path], path))[:_HOT_FILES]
        return [
            {"path": printable(path), "conflicts": conflicts[path], "would_merge": merged[path]}
            for path in ranked
        ]

    def as_dict(self) -> dict[str, Any]:
        return {
            **self.figures,
            "hot_files": self.hot_files,
            "renumbered": [
                {key: printable(text) for key, text in asdict(one).items()}
                for one in self.repairs.renumberings
            ],
            "conflicts": [
                {
                    "commit": replay.commit.sha,
                    "paths": list(map(printable, replay.conflicted)),
                    "would_merge": replay.would_merge,
                    "obstacle": printable(replay.obstacle) or None,
                }
                for replay in self.conflicted
            ],
            "hidden": self.hidden | {"shallow": self.is_shallow},
            "notes": list(self.notes()),
        }

    @property
    def period(self) -> str:
        if not (times := [commit.committed_at for commit in self.commits]):
            return "with no commit in that time"
        now = datetime.now(UTC).timestamp()
        first, last = (datetime.fromtimestamp(min(t, now), UTC) for t in (min(times), max(times)))
        return f"from {first:%Y-%m-%d} to {last:%Y-%m-%d}"

    def tables(self) -> Iterator[Table]:
        figures = self.figures

        def row(label: str, key: str, whole: str = "") -> tuple[str, str, str]:
            share = f"{figures[key] / figures[whole]:.0%}" if whole and figures[whole] else ""
            return label, f"{figures[key]:,}", share

        rows = [
            row("Commits", "commits"),
            row("Merges", "merges"),
            row("Merges that conflicted", "conflicted", "merges"),
            row("Of those, FactoryOps would have finished", "would_merge", "conflicted"),
        ]
        if figures["would_merge_with_verify"] > figures["would_merge"]:
            rows.append(
                row("The same, with a verify command", "would_merge_with_verify", "conflicted")
            )
        rows.append(row("Migrations renumbered by hand", "renumberings"))
        if figures["merge_migrations"]:
            rows.append(row("Migrations that only join a fork", "merge_migrations"))
        yield Table(("What", "Count", "Share"), rows)
        if self.hot_files:
            hot = [list(map(str, file.values())) for file in self.hot_files]
            yield Table(("File", "Conflicts", "Would have merged"), hot, quoted=1)
        if latest := self.repairs.renumberings[:_SHOWN_RENUMBERINGS]:
            moves = [(one.folder, one.old, one.new, one.commit[:10]) for one in latest]
            yield Table(("Last renumbered in", "From", "To", "Commit"), moves, quoted=4)

    def notes(self) -> Iterator[str]:
        hidden = self.hidden
        yield (
            "A squash or a rebase leaves no merge to replay, and hides the conflicts and the "
            "renumberings that came before it, so these counts are the least that there were. "
            f"Commits that look squashed: {hidden['squashed']:,}. "
            f"Commits that look rebased or amended: {hidden['rebased']:,}."
        )
        if self.is_shallow:
            yield "This clone is shallow. `git fetch --unshallow` gets the rest of the history."
        if hidden["not_replayed"]:
            yield (
                f"Merges that were not replayed: {hidden['not_replayed']:,}. They have more than "
                "two parents, or this clone is shallow or partial and lacks what they need."
            )
        if self.conflicted:
            yield (
                "No tool, proof or test was run. Any of them could still have refused a merge "
                "that counts as finished."
            )
