"""Keep an entry in step with its pull request. `read_forge` asks the forge.

The rest only write, and need the queue locked to change an entry.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from django.db.models import F

from queues.engine.config import QueueConfig
from queues.engine.findings import Finding, TargetBroken, printable
from queues.landing import backoff, transitions
from queues.landing.approvals.judging import Judge
from queues.models import Candidate, Entry, EntryForgeState, PullRequest, own_heads
from queues.pulls import checks, teams
from queues.pulls.branch_rules import Mergeability
from queues.states import State, Step
from registry.connections import forge_of, link_of
from registry.remotes.forges.protocol import Forge
from registry.remotes.forges.types import OWN_STATUS, Outcome, Pull, RequiredCheck, Result, Rules

# What a push of ours to the pull request's branch brings about, and time may mend.
_AFTER_OUR_PUSH = ("needs_approval", "needs_checks")


@dataclass(frozen=True)
class ForgeSnapshot:
    mergeability: Mergeability
    label: str
    # What it was read for. The entry may have changed since.
    pull_id: int | None
    requests: int
    candidate_id: int | None
    verification_id: int | None
    # The required checks on that candidate.
    results: Sequence[Result] = ()
    # Whether any job at all runs on it.
    is_busy: bool = False
    # What fails on our commit on its branch, and on the target too.
    broken: Result | None = None


def read_forge(
    entry: Entry, forge: Forge | None = None, rules: Rules | None = None
) -> ForgeSnapshot | None:
    """None where there is no forge."""
    link = link_of(entry.queue.target.repository)
    if link is None:
        return None
    forge, candidate, row = forge or forge_of(link), entry.candidate, entry.pull
    rules = rules or forge.rules(entry.queue.target.branch)
    run = entry.verification
    found = forge.results(run.sha) if run and run.forge_policy.get("checks") else []
    # Last but for its reviews, so that a withdrawal is seen as late as can be.
    pull = forge.pull(row.number) if row else None
    # A commit of ours speaks for it only while that is the one to be merged.
    is_ours = bool(candidate and pull and entry.head_sha != pull.head == candidate.offered_sha)
    head = candidate.offered_sha if candidate and is_ours else entry.head_sha
    mergeability = Mergeability.read(forge, rules, config_of(entry), pull, head)
    logins = {review.login for review in mergeability.reviews if review.approves}
    logins |= {*entry.forge_reviews.get("approvers", ())}
    mergeability = replace(mergeability, teams=teams.approvers_by_team(entry, forge, logins))
    failed = [
        RequiredCheck(result.name) for result in checks.having(Outcome.FAILED, mergeability.results)
    ]
    on_base = (
        checks.judge(failed, forge.results(candidate.base_sha))
        if candidate and is_ours and failed
        else []
    )
    return ForgeSnapshot(
        *(
            mergeability,
            link.label,
            row.pk if row else None,
            row.request_count if row else 0,
            entry.candidate_id,
            run.pk if run else None,
        ),
        broken=on_base[0] if {result.outcome for result in on_base} == {Outcome.FAILED} else None,
        results=required(candidate, found) if candidate else [],
        is_busy=any(
            result.outcome is Outcome.RUNNING and result.name != OWN_STATUS for result in found
        ),
    )


def required(candidate: Candidate, found: Sequence[Result]) -> list[Result]:
    """One for each check that the candidate must pass."""
    policy = QueueConfig(**candidate.forge_policy)
    return checks.judge(map(RequiredCheck, policy.checks), found, policy.skippable_checks)


def config_of(entry: Entry) -> QueueConfig:
    own = entry.candidate.forge_policy if entry.candidate else None
    return QueueConfig(**(own or entry.queue.forge_policy))


def is_current(entry: Entry, snapshot: ForgeSnapshot) -> bool:
    pull = (entry.pull.pk, entry.pull.request_count) if entry.pull else (None, 0)
    work = (entry.candidate_id, entry.verification.pk if entry.verification else None)
    read = (snapshot.pull_id, snapshot.requests, snapshot.candidate_id, snapshot.verification_id)
    return (*pull, *work) == read


def apply(entry: Entry, snapshot: ForgeSnapshot) -> Finding | None:
    """End it or have it wait, as the forge says, and return why it waits."""
    pull, heads = snapshot.mergeability.pull, own_heads(entry.queue_id, entry.head_sha)
    if pull and entry.pull:
        if why := _withdrawal(entry, pull, heads, snapshot.label):
            hint = f"To queue it again, add the label `{snapshot.label}`."
            transitions.end(entry, State.CANCELLED, Finding("withdrawn", why, hint))
            return None
        remember(entry.pull, pull)
    if snapshot.broken:
        wait_for_target(entry, snapshot.broken)
        return None
    if rejection := snapshot.mergeability.rejection(config_of(entry)):
        transitions.reject(entry, [rejection])
        return None
    return apply_rules(entry, snapshot.mergeability)


def wait_for_target(entry: Entry, failure: Result) -> None:
    assert entry.candidate is not None
    said = checks.failure(failure, "the target, without this change, too").message
    transitions.wait_for_target(entry, entry.candidate.fits_tip, TargetBroken(said).finding)


def apply_rules(entry: Entry, mergeability: Mergeability) -> Finding | None:
    heads = own_heads(entry.queue_id, entry.head_sha)
    wait = mergeability.wait(config_of(entry), heads, is_vouched_for=bool(entry.approved_by))
    reviews = mergeability.review_summary(heads)
    keeps_place = False
    if entry.candidate and entry.candidate.offered_sha not in ("", entry.head_sha):
        # Were it to step aside, its next candidate would be pushed too, and so on for ever.
        keeps_place = wait is not None and wait.code in _AFTER_OUR_PUSH
        if mergeability.rules.needs_fresh_approvals:
            both = {*entry.forge_reviews.get("approvers", ()), *mergeability.approvers(heads)}
            reviews["approvers"] = sorted(both)
    store(
        entry,
        wait=transitions.as_reason(wait) if wait and not keeps_place else None,
        reviews=reviews,
    )
    Judge(entry.queue).refresh(entry)
    return wait


def may_land(entry: Entry, snapshot: ForgeSnapshot) -> bool:
    """Whether its verified candidate may land now. If not, the entry is told what comes next."""
    candidate, pull = entry.candidate, snapshot.mergeability.pull
    assert candidate is not None
    if entry.state == State.LANDING and not _is_still_mergeable(entry, snapshot):
        transitions.requeue(entry, "The forge has not merged it, and no longer may.")
        return False
    if not is_current(entry, snapshot) or (pull and pull.is_merged_into(entry.queue.target.branch)):
        # The next poll, or the next try, knows what to do.
        backoff.after_outage(
            entry, Step.LAND, Finding("unavailable", "Its pull request has just changed.")
        )
        return False
    wait = apply(entry, snapshot)
    if not entry.is_live or entry.forge_wait or snapshot.broken:
        return False
    if wait or checks.unmet(snapshot.results):
        _unverify(candidate)
        transitions.release(entry)
        transitions.note(entry, "unverified", message="What had passed on the forge no longer has.")
        return False
    return True


def store(entry: Entry, **fields: object) -> None:
    entry.forge_state, _is_new = EntryForgeState.objects.update_or_create(
        entry=entry, defaults=fields
    )


def remember(row: PullRequest, pull: Pull) -> None:
    row.title, row.url, row.head_sha = printable(pull.title), printable(pull.url), pull.head
    row.save(update_fields=["title", "url", "head_sha"])


def count_request(row: PullRequest, **values: object) -> None:
    """It is then owed an answer, and whatever was read before is out of date."""
    PullRequest.objects.filter(pk=row.pk).update(request_count=F("request_count") + 1, **values)


def _unverify(candidate: Candidate) -> None:
    verification = candidate.verification
    if verification and verification.sent_at:
        verification.passed_at = None
        verification.save(update_fields=["passed_at"])
    else:
        candidate.verification = None
        candidate.save(update_fields=["verification"])


def _is_still_mergeable(entry: Entry, snapshot: ForgeSnapshot) -> bool:
    mergeability, heads, config = (
        snapshot.mergeability,
        own_heads(entry.queue_id, entry.head_sha),
        config_of(entry),
    )
    return not (
        (mergeability.pull and _withdrawal(entry, mergeability.pull, heads, snapshot.label))
        or mergeability.rejection(config)
        or mergeability.wait(config, heads, is_vouched_for=bool(entry.approved_by))
        or checks.unmet(snapshot.results)
    )


def _withdrawal(entry: Entry, pull: Pull, heads: set[str], label: str) -> str | None:
    if pull.head not in heads:
        return f"The pull request has a new commit, {pull.head[:10]}."
    if pull.state != "open":
        return "The pull request was closed."
    if pull.base != entry.queue.target.branch:
        return f"The pull request now goes to {pull.base}."
    if entry.pull and entry.pull.cancelled_by:
        return f"{entry.pull.cancelled_by} cancelled it with a comment."
    if entry.pull and entry.pull.is_held_by_label and not pull.has_label(label):
        return "The label was taken off."
    return None
