"""Make the commit that would land, and judge it, with the steps that the workers take."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from factoryops.cli.checkout.branches import worktrees
from factoryops.cli.checkout.landing.editables import WithOwnPackages
from factoryops.cli.checkout.landing.obstacles import Blocked
from factoryops.cli.checkout.landing.origins import CheckoutOrigin
from factoryops.cli.checkout.local import Checkout
from factoryops.cli.progress import Progress
from queues.engine.change import Change
from queues.engine.config import CONFIG_FILE
from queues.engine.findings import CommandFailed, Finding, Rejected, Severity, listing
from queues.engine.kinds.base import Allocation, Proof
from queues.engine.pipeline import gates, staging, verifying
from queues.engine.pipeline.commits import commit_candidate
from queues.engine.pipeline.layout import Layout, with_layout
from queues.engine.pipeline.merged_files import naming_merged
from queues.engine.pipeline.removed_tests import RemovedTests
from queues.engine.pipeline.resolving import Resolver
from queues.engine.pipeline.suite import Suite
from queues.engine.sandbox.outside_content import OutsideContent
from registry.remotes.tree import Tree


@dataclass
class Candidate:
    commit: str
    allocations: list[Allocation]
    findings: list[Finding]
    proofs: list[Proof] = field(default_factory=list)
    # The `verify` commands that it has passed.
    verified: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Builder:
    checkout: Checkout
    scratch: Path
    progress: Progress
    is_dry_run: bool

    def build(self, branch: str, change: Change, on_staged: Callable[[str], object]) -> Candidate:
        """`on_staged` is given the commit before the slow steps, and raises to spare them."""
        return with_layout(
            change, lambda layout: self._build(branch, change, layout, on_staged), is_approved=True
        )

    def _build(
        self, branch: str, change: Change, layout: Layout, on_staged: Callable[[str], object]
    ) -> Candidate:
        notes = [*self._unmet(change, layout), *_protected(change)]
        bench = self.checkout.landing_workbench(layout, self.scratch)
        origin = CheckoutOrigin(self.checkout.git)
        outside = OutsideContent(origin, lambda: change.onto, layout.config.queue)
        bench = replace(bench, runner=replace(bench.runner, outside_content=outside))
        roots = [tree.checkout.root.resolve() for tree in worktrees(self.checkout.git)]
        bench = replace(bench, installer=WithOwnPackages(bench.installer, roots))
        bench = self.progress.following(bench, f"Landing {branch}", prefix=f"{branch}: ")
        staged = staging.stage(change, layout, bench, resolver=Resolver(bench.runner))
        method, by = layout.config.queue.method, self.checkout.committer()
        commit = commit_candidate(change, staged, method=method, branch=branch, entry=None, by=by)
        on_staged(commit)

        tree = Tree(change.git, commit)
        # That the branch was overtaken is no news once it has been settled.
        left = (one for one in staged.findings if not _is_settled(one, change, layout))
        candidate = Candidate(commit, list(staged.allocations), [*left, *notes])
        candidate.proofs = list(verifying.prove(change, tree, layout, bench))
        proved = [finding for proof in candidate.proofs for finding in proof.findings]
        verifying.enforce(proved)
        candidate.findings += proved
        if commands := layout.scopes.commands_for(change.onto.changed_paths(tree)):
            suite = Suite(layout, bench, commands, change.target_name)
            try:
                candidate.findings += suite.judge(change, tree, change.onto)
            except (Rejected, CommandFailed) as failed:
                told = (finding.as_dict() for finding in candidate.findings)
                raise Rejected(naming_merged(failed.finding, told), *candidate.findings) from None
            candidate.verified = commands
        return candidate

    def _unmet(self, change: Change, layout: Layout) -> Iterator[Finding]:
        """A rule of the repository that cannot be checked here is not passed over."""
        queue = layout.config.queue
        guards_tests = queue.removed_tests == "approve" and RemovedTests.by(change).paths
        asked = {
            "the forge's `checks`": queue.checks,
            "a pull request": queue.merges_on_forge,
            "a work item": queue.require_work_item,
            "owners' approvals": layout.config.approvals.asks_anything,
            "an approval of deleted or skipped tests": guards_tests,
        }
        if not (needs := [name for name, is_asked in asked.items() if is_asked]):
            return
        message = f"{CONFIG_FILE} asks for {listing(needs)}, which only the server can see to."
        if not self.is_dry_run:
            hint = "Push the branch and run `factoryops submit`. `--dry-run` checks the rest."
            raise Blocked("needs_server", message, hint)
        yield Finding("not_run", message, severity=Severity.WARNING)


def _is_settled(finding: Finding, change: Change, layout: Layout) -> bool:
    cured = (one.is_cured_by_settling(finding) for one in layout.touched(change.paths))
    return finding.severity is Severity.WARNING and any(cured)


def _protected(change: Change) -> Iterator[Finding]:
    """Whoever can run `land` can move the branch anyway, so they are told and not stopped."""
    if paths := gates.protected_paths(change.paths):
        message = f"The branch changes what is checked, or who must agree: {listing(paths)}."
        yield Finding("protected_path", message, path=paths[0], severity=Severity.WARNING)
