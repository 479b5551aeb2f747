"""Judge an entry that has failed on the target: whether that is its fault, and with whom."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from accounts import clock
from queues.engine import findings
from queues.engine.change import Change
from queues.engine.findings import Certainty, CommandFailed, Finding, Obstacle, listing
from queues.engine.pipeline import clashes
from queues.engine.pipeline.layout import Layout
from queues.engine.pipeline.suite import Suite
from queues.engine.workbench import Workbench, blame_by
from queues.landing import arrivals, batches
from queues.landing.job import Job
from queues.landing.outcomes import Outcome, Rejected
from registry.remotes.tree import Tree

_PASSES_SEARCHED = 100


def blame(job: Job) -> Outcome:
    assert job.entry.candidate is not None
    run = batches.verification_of(job.entry)
    job.base, failure = job.entry.candidate.fits_tip, run.failure or {}
    change, finding = job.change(), Finding.from_dict(failure["finding"])
    if "commands" not in failure:
        return Rejected([_with_landings_beneath(job, change, finding)])

    def work(layout: Layout, bench: Workbench) -> Finding:
        suite, known = job.suite(layout, bench, failure["commands"]), failure["obstacle"]
        obstacle = known and Obstacle(known["cause"], known["cure"], Certainty(known["certainty"]))
        failed = CommandFailed(finding, obstacle=obstacle)
        own = require_sound_target(job, suite, change.onto, failed, since=run.suspected_at)
        # A search among commands that hang would take the time limit again and again.
        if finding.code == "timeout" or not (clash := clashes.find_clash(change, suite)):
            return own
        message = f"It passes alone, but clashes with {_one_of(job, clash)}. {own.message}"
        hint = f"{own.hint} If the test is only flaky, run `factoryops retry {job.entry.pk}`."
        return replace(own, message=message, hint=hint, stale_base=change.base.revision)

    return Rejected([job.with_config(change, work)])


def require_sound_target(
    job: Job, suite: Suite, target: Tree, failed: CommandFailed, since: datetime | None = None
) -> Finding:
    """Returns the finding against the entry, or raises whatever excuses it."""
    scopes = suite.layout.scopes
    fingerprints = scopes.fingerprints(target, scopes.touched(job.entry.paths))

    def try_target() -> None:
        if _has_passed(job, fingerprints, since):
            return
        started_at = clock.now()
        suite.run_on_target(target)
        if suite.commands == scopes.commands_for(job.entry.paths):
            times = {"started_at": started_at, "passed_at": clock.now()}
            job.queue.verifications.create(sha=target.revision, fingerprints=fingerprints, **times)

    try:
        with blame_by(try_target):
            raise failed
    except findings.Rejected as rejection:
        return rejection.finding


def _has_passed(job: Job, fingerprints: dict[str, str], since: datetime | None) -> bool:
    """An old pass says nothing of a machine that has broken since, unless another began after."""
    passed = job.queue.verifications.exclude(passed_at=None).exclude(fingerprints={})
    rows = passed.order_by("-pk").values_list("fingerprints", "started_at")[:_PASSES_SEARCHED]
    known = {pair for prints, _at in rows for pair in prints.items()}
    recent = {scope for prints, at in rows if not since or (at and at > since) for scope in prints}
    return known.issuperset(fingerprints.items()) and recent.issuperset(fingerprints)


def _with_landings_beneath(job: Job, change: Change, finding: Finding) -> Finding:
    """A search would take more runs of the forge's CI, and the branch has had its own."""
    if not (landings := clashes.landings_since(change)):
        return finding
    clash = f"If it passes on the branch alone, it clashes with {_one_of(job, landings)}."
    return replace(finding, message=f"{finding.message}\n{clash}")


def _one_of(job: Job, commits: Sequence[str]) -> str:
    names = arrivals.names_of(job.queue, commits[::-1])
    return names[0] if len(names) == 1 else f"one of {listing(names)}"
