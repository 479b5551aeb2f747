"""What a claimed step works with: the mirror, the change, the sandbox and the log."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar

from django.conf import settings
from django.db import Error as DatabaseError

from queues.engine.change import Change
from queues.engine.contract.verdicts import Verdict, enforce
from queues.engine.findings import Finding, Rejected, printable
from queues.engine.pipeline.layout import Layout, with_layout
from queues.engine.pipeline.suite import Suite
from queues.engine.sandbox import confinement
from queues.engine.sandbox.installing import CachedInstaller
from queues.engine.sandbox.outside_content import OutsideContent
from queues.engine.sandbox.process import Result
from queues.engine.sandbox.workspace import Runner
from queues.engine.workbench import Workbench
from queues.landing import ledger, stacking
from queues.landing.claims import Claim, ClaimLost
from queues.landing.layouts import TargetLayout
from queues.landing.outcomes import Outcome
from queues.landing.stacking import CandidateGone
from queues.models import Candidate, Entry, LiveLog, Queue
from registry.connections import mirror_of, secrets_of
from registry.remotes.mirror import Mirror, RemoteUnavailable
from registry.remotes.tree import Tree
from registry.remotes.waiting import regain_slot
from workitems.contracts import Contract

Value = TypeVar("Value")


def workbench(queue: Queue, layout: Layout, **following: Any) -> Workbench:
    home, repository = Path(settings.FACTORYOPS_HOME), queue.target.repository
    mirror = mirror_of(repository)

    @cache
    def target() -> Tree:
        tip = Queue.objects.values_list("tip", flat=True).get(pk=queue.pk)
        if not mirror.obtain(tip, ref=queue.target.ref):
            raise RemoteUnavailable(f"The remote no longer has the commit {tip[:10]}.")
        return Tree(mirror.git, tip)

    runner = Runner(
        confinement.from_environment([home]),
        home / "scratch",
        secrets=secrets_of(repository),
        outside_content=OutsideContent(mirror, target, layout.config.queue),
        **following,
    )
    return layout.workbench(runner, CachedInstaller(home / "installs"))


def commit_gone(entry: Entry) -> Finding:
    message = f"The remote no longer has the commit {entry.head_sha[:10]}."
    return Finding("unknown_commit", message, "Push the branch and submit again.")


class ForgeGate(Protocol):
    """What the steps ask of the side that knows pull requests."""

    def prepare_clearance(self, entry: Entry) -> Callable[[Entry], bool]:
        """Ask the forge, and return the rest: whether the entry, once locked, may land now.

        If it may not, that function has told it what comes next.
        """

    def merge(self, job: "Job") -> Outcome:
        """Land a candidate by having the forge merge its pull request."""


class Job:
    def __init__(self, claim: Claim, gate: ForgeGate) -> None:
        self.claim = claim
        self.gate = gate
        self.entry = claim.entry
        self.queue = claim.entry.queue
        # The commit on which the work is done, once that is known: the target's, or a stack's.
        self.base = claim.entry.candidate.base_sha if claim.entry.candidate else ""

    @cached_property
    def mirror(self) -> Mirror:
        mirror, entry = mirror_of(self.queue.target.repository), self.entry
        layers = filter(None, (entry.candidate, entry.stacked_on))
        # One run of git answers for all that the step will ask about.
        wanted = [
            entry.head_sha,
            self.base,
            self.queue.tip,
            *(layer.staged_sha for layer in layers),
        ]
        mirror.held(list(filter(None, wanted)))
        return mirror

    @cached_property
    def contract(self) -> Contract | None:
        item = self.entry.work_item
        return Contract.model_validate(item.contract) if item else None

    def candidate(self) -> Candidate:
        """The entry's candidate, with its commit in this machine's mirror."""
        candidate = self.entry.candidate
        assert candidate is not None
        if not stacking.obtain(candidate, self.mirror, self.entry):
            raise CandidateGone
        return candidate

    def obstacle(self, paths: Collection[str], tip: str) -> str | None:
        """Why what holds for these paths on its base need not hold on that tip."""
        target = TargetLayout.at(self.mirror.git, tip)
        return stacking.obstacle_between(self.mirror.git, self.base, tip, paths, target.layout)

    def obtain_head(self) -> None:
        entry = self.entry
        if not self.mirror.obtain(entry.head_sha, ref=entry.source_ref):
            raise Rejected(commit_gone(entry))

    def fetch_tags(self) -> None:
        """The tags last seen will do, so that an outage costs no candidate."""
        if not self.queue.is_remote_down:
            with suppress(RemoteUnavailable):
                self.mirror.fetch_tags()

    def obtain_base(self, commit: str) -> None:
        if not self.mirror.obtain(commit, ref=self.queue.target.ref):
            raise RemoteUnavailable(f"The remote no longer has the commit {commit[:10]}.")

    def change(self, onto: str = "") -> Change:
        entry, target, onto = self.entry, self.queue.target, onto or self.base
        self.obtain_base(onto)
        self.obtain_head()
        change = Change.between(
            self.mirror.git,
            head=entry.head_sha,
            onto=onto,
            target_name=f"origin/{target.branch}",
        )
        return replace(change, reserved=ledger.reserved_for(entry))

    def with_config(self, change: Change, work: Callable[[Layout, Workbench], Value]) -> Value:
        regain_slot()
        return with_layout(
            change,
            lambda layout: work(layout, self._workbench(layout)),
            is_approved=bool(self.entry.approved_by),
        )

    def suite(self, layout: Layout, bench: Workbench, commands: Sequence[str]) -> Suite:
        return Suite(layout, bench, commands, self.queue.target.branch)

    def enforce_contract(self, verdicts: list[Verdict], *, earlier: list[dict[str, str]]) -> None:
        """Store them, in place of any earlier ones on the same fields, and raise if one fails."""
        rows = [*earlier, *(verdict.as_dict() for verdict in verdicts)]
        with self.claim.holding() as entry:
            entry.verdicts = list({row["field"]: row for row in rows}.values())
            entry.save(update_fields=["verdicts"])
        enforce(verdicts)

    def _workbench(self, layout: Layout) -> Workbench:
        bench = workbench(
            self.queue,
            layout,
            log=self._log,
            progress=self._progress,
            stop=self.claim.stop,
        )
        # Setting a secret calls off all work that was judged without it.
        if bench.runner.secrets and not self.claim.renew():
            raise ClaimLost
        return bench

    def _progress(self, title: str, output: str) -> None:
        shown = {"fence": self.claim.fence, "title": printable(title), "output": output}
        # The command may well outlast an outage of the database.
        with suppress(DatabaseError):
            LiveLog.objects.update_or_create(entry=self.entry, defaults=shown)

    def _log(self, title: str, result: Result) -> None:
        with self.claim.holding() as entry:
            LiveLog.objects.filter(entry=entry).delete()
            entry.logs.create(
                step=self.claim.step,
                title=printable(title),
                ending=result.ending,
                succeeded=result.ok,
                seconds=result.seconds,
                output=result.output,
            )
