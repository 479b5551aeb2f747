"""Land one branch after another, each on what the last has left."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial

from factoryops.cli.checkout.branches import worktrees
from factoryops.cli.checkout.landing import recovery
from factoryops.cli.checkout.landing.candidates import Builder, Candidate
from factoryops.cli.checkout.landing.obstacles import Blocked, Overtaken
from factoryops.cli.checkout.landing.target import Target
from factoryops.cli.checkout.landing.upstream import Upstream
from factoryops.errors import CannotRun
from factoryops.home import PrivateFile
from queues.engine.findings import CommandFailed, Fault, Finding, Rejected, Severity, listing
from registry.remotes.git import GitError

_MOST_TRIES = 5


class State(StrEnum):
    LANDED = "landed"
    WOULD_LAND = "would_land"
    REJECTED = "rejected"
    # Through no fault of the branch.
    BLOCKED = "blocked"
    CANCELLED = "cancelled"


@dataclass
class Result:
    """It starts as cancelled, so that it is true whenever the work is interrupted."""

    branch: str
    head: str
    state: State = State.CANCELLED
    # If it did not land, the first is the reason.
    findings: list[Finding] = field(default_factory=list)
    # None for a branch that the target held already.
    candidate: Candidate | None = None
    landed_sha: str | None = None

    @property
    def is_good(self) -> bool:
        return self.state in (State.LANDED, State.WOULD_LAND)


@dataclass
class Lander:
    target: Target
    builder: Builder
    journal: PrivateFile
    upstream: Upstream | None
    # In a dry run, where the target would be by now.
    _imagined: str | None = None

    def land(self, result: Result) -> None:
        try:
            self._persist(result)
        except (Rejected, CommandFailed) as fault:
            result.state, result.findings = State.REJECTED, fault.findings
        except Fault as fault:
            result.state, result.findings = State.BLOCKED, fault.findings
        except (CannotRun, GitError, OSError) as error:
            result.state, result.findings = State.BLOCKED, [_as_finding(error)]
        except KeyboardInterrupt:
            # A move that has begun is finished first.
            if result.candidate and self.target.git.is_ancestor(
                result.candidate.commit, of=self.target.ref
            ):
                self._succeed(result, result.candidate.commit)
            raise
        result.findings += self._left_out(result.branch)

    def _persist(self, result: Result) -> None:
        for _ in range(_MOST_TRIES):
            try:
                return self._try(result)
            except Overtaken:
                result.candidate = None
        message = f"Something else moved {self.target.name} during each of {_MOST_TRIES} tries."
        raise Blocked("target_busy", message, "Land again when it is quieter.")

    def _try(self, result: Result) -> None:
        target, builder = self.target, self.builder
        builder.progress.show(f"Landing {result.branch}")
        recovery.tidy_up(self.journal)
        local = target.tip()
        tip = self._imagined or (self.upstream.newest(local) if self.upstream else local)
        change = builder.checkout.change(head=result.head, onto=tip, target_name=target.name)
        commit = tip
        if not change.has_landed:
            is_dry = builder.is_dry_run
            on_staged = partial(self._foresee if is_dry else target.require_movable, local)
            result.candidate = builder.build(result.branch, change, on_staged)
            commit = result.candidate.commit
        if builder.is_dry_run:
            self._imagined = commit
        else:
            self._publish(local, tip, commit, result.branch)
        self._succeed(result, commit)

    def _foresee(self, local: str, commit: str) -> None:
        """A dry run goes on from its own commits, wherever the target has got to."""
        if self.target.tip() == local:
            self.target.require_movable(local, commit)

    def _publish(self, local: str, tip: str, commit: str, branch: str) -> None:
        """The remote comes first, so that the local branch never holds what it has refused."""
        if self.upstream:
            if commit != local:
                self.target.require_movable(local, commit)
            self.builder.progress.show(f"Pushing {branch} to {self.upstream.remote}")
            self.upstream.push(commit, over=tip)
        if commit == local:
            return
        try:
            self.target.move(local, commit, branch, self.journal)
        except Blocked as fault:
            if not self.upstream:
                raise
            message = f"It is on {self.upstream.remote}, but not yet here. {fault}"
            raise Blocked(fault.finding.code, message, fault.finding.hint) from None

    def _succeed(self, result: Result, commit: str) -> None:
        candidate = result.candidate
        is_imagined = self.builder.is_dry_run and not self._holds(result.head, candidate)
        result.state = State.WOULD_LAND if is_imagined else State.LANDED
        result.landed_sha = None if is_imagined else commit
        result.findings = list(candidate.findings) if candidate else []

    def _holds(self, head: str, candidate: Candidate | None) -> bool:
        if candidate:
            return False
        checkout, target = self.builder.checkout, self.target
        return checkout.change(head=head, onto=target.tip(), target_name=target.name).has_landed

    def _left_out(self, branch: str) -> list[Finding]:
        own = (tree for tree in worktrees(self.target.git) if tree.branch == branch)
        if not (paths := [path for tree in own for path in tree.uncommitted()]):
            return []
        message = f"Only what is committed counts, so these were left out: {listing(paths)}."
        return [Finding("uncommitted_changes", message, severity=Severity.WARNING)]


def _as_finding(error: Exception) -> Finding:
    if isinstance(error, CannotRun):
        return Finding(error.code, str(error), error.hint)
    return Finding("cannot_run", str(error))
