"""Accept a commit into a queue. `pin` asks the remote, and `submit` then only writes."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Protocol

from django.db.models import Q, QuerySet

from accounts import clock
from accounts.actors import Actor
from accounts.errors import Conflict, Malformed, NotAllowed, NotFound, Refusal
from accounts.models import Role
from accounts.queries import compiled_once
from queues.engine.change import Change
from queues.engine.config import QueueConfig
from queues.engine.findings import Finding, Rejected
from queues.engine.pipeline import gates
from queues.engine.pipeline.layout import Layout
from queues.landing import admission, arrivals, scheduling, tracking, transitions
from queues.landing.approvals.facts import ReviewFacts, gather
from queues.landing.approvals.judging import Judge
from queues.landing.approvals.requirements import protected_among
from queues.landing.layouts import TargetLayout
from queues.models import Entry, EntryClaim, Queue, RevertDetails
from queues.services import sources, work
from queues.states import State
from registry.ownership.maintainer_selectors import has_retired, require_fit_for_work
from registry.remotes.forges.types import Pull
from registry.remotes.mirror import Mirror
from registry.selectors import find_repository
from workitems.selectors import find_item
from workitems.services import landing as items

MOST_PRIORITY = 100


class ForgeRules(Protocol):
    """What a submission asks of the side that knows pull requests."""

    def prepare_binding(
        self, queue: Queue, config: QueueConfig, pull: Pull | None, head: str
    ) -> Callable[[Entry], None] | None:
        """Ask the forge, if there is one, and return the rest of the work.

        That ties an entry to its pull request and to the forge's rules, with the queue locked.
        """


@dataclass(frozen=True)
class Revert:
    of: Entry
    reason: str
    kept_paths: list[str]


@dataclass(frozen=True)
class Submission:
    queue: Queue
    branch: str
    head: str
    paths: list[str]
    layout: Layout
    tip: str
    # The entry that landed this commit, if it is still on the target.
    landed: Entry | None
    asked_at: datetime
    # When the branch was read, if this was its newest commit then.
    newest_at: datetime | None = None
    priority: int | None = None
    waive: Collection[str] = ()
    reason: str = ""
    retry_of: Entry | None = None
    work_item: int | None = None
    fence: int = 0
    facts: ReviewFacts = field(default_factory=ReviewFacts)
    pull: Pull | None = None
    bind_to_forge: Callable[[Entry], None] | None = None
    # False for a fork's commit that was not named: its author may have replaced it just now.
    is_vouched_for: bool = True
    # Asked for by a label or a comment.
    is_from_forge: bool = False
    is_emergency: bool = False
    run: str = ""
    # Where FactoryOps itself has written the commit, to undo a landing.
    revert: Revert | None = None
    # If not, nothing is known of the change yet.
    is_fetched: bool = True


def pin(
    actor: Actor,
    rules: ForgeRules,
    *,
    repository: str,
    branch: str | None = None,
    head_sha: str | None = None,
    target: str | None = None,
    priority: int | None = None,
    waive: Collection[str] = (),
    reason: str = "",
    work_item: int | None = None,
    fence: int | None = None,
    pull_request: int | None = None,
    emergency: bool = False,
    run: str = "",
) -> Submission:
    actor.require(Role.AGENT, to="submit", repository=repository)
    if priority:
        require_priority(actor, priority)
    if waive:
        _require_waivable(actor, waive, reason)
    if emergency:
        actor.require(Role.ADMIN, to="declare an emergency")
        if not reason.strip():
            raise Malformed("An emergency needs a reason.", "Add `--reason TEXT`.")
    if (work_item is None) != (fence is None):
        raise Malformed("`work_item` and `fence` go together. Claiming the item gives both.")
    queue, branch, pull = sources.find(
        find_repository(actor, repository), branch, target, pull_request
    )
    with tracking.remote_of(queue) as mirror:
        listing = sources.list_with_target(queue, mirror, branch, pull)
        # First, so that the branch's own download is only what it adds.
        mirror.fetch_branch(queue.target.branch, listing.refs)
        ref = pull.ref if pull else f"refs/heads/{branch}"
        newest = head = pull.head if pull else listing.refs[ref]
        # Only git can tell whether a short id is ambiguous, or an older commit is on the branch.
        is_newest = not head_sha or head_sha == newest
        is_fetched = sources.fetch(mirror, newest, ref, may_put_off=is_newest)
        if head_sha and not is_newest:
            head = sources.commit_on_branch(mirror, head_sha, newest, branch)
        pinned = describe(
            queue, mirror, rules, branch, head, pull, listing=listing, is_fetched=is_fetched
        )
        pinned = replace(pinned, work_item=work_item, fence=fence or 0)
        if is_fetched:
            work.refuse_unfit(
                *(actor, queue, mirror),
                admission.Offer(branch, head, pinned.tip, work_item),
                is_repeat=_is_repeat(pinned.landed, pinned),
            )
    return replace(
        pinned,
        newest_at=listing.asked_at if head == newest else None,
        is_vouched_for=bool(head_sha) or not (pull and pull.is_fork),
        priority=priority,
        waive=waive,
        is_emergency=emergency,
        run=run,
        reason=reason,
    )


def submit(actor: Actor, submission: Submission) -> tuple[Entry, bool]:
    """The entry for the commit, and whether it is new."""
    if submission.landed:
        return _same_work(submission.landed, submission), False
    with scheduling.changing(submission.queue.pk) as queue:
        same_commit = _of_commit(queue.pk, submission.head)
        # One that landed after the remote was asked counts too, or a squash would land twice.
        landed = (one for one in same_commit if one.state == State.LANDED)
        just_landed = (one for one in landed if one.outcome.ended_at >= submission.asked_at)
        if entry := next((one for one in same_commit if one.is_live), None):
            entry.queue = queue
            _amend(actor, _same_work(entry, submission), submission)
        elif not (entry := next(just_landed, None)):
            return _create(actor, queue, submission), True
    return _same_work(entry, submission), False


@compiled_once
def _of_commit(queue_id: int, head: str) -> QuerySet[Entry]:
    same = Entry.objects.filter(queue=queue_id, head_sha=head)
    return same.select_related("outcome").order_by("-pk")


def require_priority(actor: Actor, priority: int) -> None:
    actor.require(Role.DISPATCHER, to="set a priority")
    if abs(priority) > MOST_PRIORITY:
        raise Malformed(f"A priority lies between -{MOST_PRIORITY} and {MOST_PRIORITY}.")


def require_control(actor: Actor, entry: Entry, *, to: str) -> None:
    actor.require(Role.AGENT, to=f"{to} an entry", repository=entry.queue.repository_name)
    if entry.submitter != actor.user and not actor.has(Role.DISPATCHER):
        raise NotAllowed(
            f"{entry} belongs to {entry.submitter}, and only they or a dispatcher may {to} it."
        )


def _create(actor: Actor, queue: Queue, submission: Submission) -> Entry:
    earlier, repository = submission.retry_of, queue.target.repository
    previous = earlier or _previous_attempt(queue, submission)
    if repository.removed_at:
        raise NotFound(f"{repository} has been removed.", code="unknown_repository")
    # Whoever is retiring may still hand in the work that they hold.
    require_fit_for_work(actor, is_new=submission.work_item is None)
    # A retired submitter could not mend it, so whoever retries it takes it over.
    is_inherited = earlier is not None and has_retired(earlier.submitter_id)
    own_approval = actor.name if actor.has(Role.ADMIN) and submission.is_vouched_for else ""
    # Cancelling is how an administrator takes back an approval or a waiver.
    is_revoked = earlier is not None and earlier.state == State.CANCELLED and not own_approval
    kept = None if is_revoked else earlier
    revert = submission.revert or _mended_revert(actor, previous)
    entry = Entry(
        newest_at=submission.newest_at,
        queue=queue,
        branch=submission.branch,
        head_sha=submission.head,
        is_fetched=submission.is_fetched,
        submitter=earlier.submitter if earlier and not is_inherited else actor.account,
        is_from_forge=earlier.is_from_forge if earlier else submission.is_from_forge,
        submitted_at=clock.now(),
        priority=submission.priority or 0,
        retry_of=earlier,
        previous_attempt=previous,
        reverts=revert.of if revert else None,
        waived=kept.waived if kept else sorted(set(submission.waive)),
        is_emergency=submission.is_emergency or bool(kept and kept.is_emergency and own_approval),
        override=kept.override if kept else _override(actor, submission),
        is_shadow=repository.is_shadow,
        run=submission.run or (previous.run if previous else ""),
        lanes=submission.layout.lanes(submission.paths),
        scopes=submission.layout.lane_scopes(submission.paths),
        namespaces=submission.layout.concerned(submission.paths),
        protected_paths=protected_among(
            queue, submission.paths, submission.layout, submission.facts
        ),
        approved_by=kept.approved_by if kept else own_approval,
        review_facts=submission.facts.as_dict(),
    )
    entry.paths = submission.paths
    _bind_to_work(actor, entry, submission)
    entry.save()
    EntryClaim.objects.create(entry=entry)
    if revert:
        RevertDetails.objects.create(
            entry=entry, reason=revert.reason, kept_paths=revert.kept_paths
        )
        transitions.note(revert.of, "revert_queued", actor, by=entry.pk, reason=revert.reason)
    if submission.bind_to_forge:
        submission.bind_to_forge(entry)
    Judge(queue).refresh(entry)
    details = {"branch": entry.branch, "commit": entry.head_sha, "lanes": entry.lanes}
    given = {"priority": entry.priority, "waived": entry.waived, "reason": submission.reason}
    given |= {"retry_of": entry.retry_of_id, "previous_attempt": entry.previous_attempt_id}
    given |= {"work_item": entry.work_item_id, "reverts": entry.reverts_id}
    given |= {"pull_request": entry.pull and entry.pull.number, "emergency": entry.is_emergency}
    transitions.note(entry, "submitted", actor, **details, **{k: v for k, v in given.items() if v})
    older = queue.entries.live().filter(branch=entry.branch).exclude(pk=entry.pk)
    for other in older.exclude(state=State.LANDING):
        _supersede(actor, other, by=entry)
    return entry


def _previous_attempt(queue: Queue, submission: Submission) -> Entry | None:
    """The last entry for the same branch or work item, unless that one's work is done."""
    last = next(iter(_last_of_work(queue.pk, submission.branch, submission.work_item or 0)), None)
    is_done = last and last.state in (State.LANDING, State.LANDED, State.WOULD_LAND)
    return None if last is None or (is_done and not last.rewound_at) else last


@compiled_once
def _last_of_work(queue_id: int, branch: str, item_id: int) -> QuerySet[Entry]:
    same_work = Entry.objects.filter(Q(branch=branch) | Q(work_item=item_id), queue=queue_id)
    return same_work.only("queue", "state", "run").order_by("-pk")[:1]


def _mended_revert(actor: Actor, previous: Entry | None) -> Revert | None:
    """A revert's branch that someone has mended is still that revert."""
    if previous is None or previous.reverts is None:
        return None
    others = previous.reverts.reverted_by.exclude(pk=previous.pk)
    is_theirs = previous.submitter == actor.user or actor.has(Role.DISPATCHER)
    if not is_theirs or others.live().exists() or others.landed().exists():
        return None
    return Revert(previous.reverts, previous.revert.reason, previous.revert.kept_paths)


def _bind_to_work(actor: Actor, entry: Entry, submission: Submission) -> None:
    item_id, fence, earlier = submission.work_item, submission.fence, submission.retry_of
    if submission.revert or (earlier and earlier.rewound_at):
        return None
    if item_id is None:
        is_needed = submission.layout.config.queue.require_work_item
        return work.require_no_item(actor, entry.queue, entry.branch, is_always_needed=is_needed)
    if earlier:
        items.hand_in_again(actor, item_id, fence, revision=earlier.work_revision)
    else:
        where = {"repository": entry.queue.repository_name, "branch": entry.branch}
        items.hand_in(actor, item_id, fence, **where, commit=entry.head_sha)
    entry.work_item = item = find_item(actor, item_id)
    entry.work_fence, entry.work_revision = fence, item.revision
    return None


def _is_repeat(entry: Entry | None, submission: Submission) -> bool:
    given = (submission.work_item, submission.fence)
    return entry is not None and given in ((None, 0), (entry.work_item_id, entry.work_fence))


def _same_work(entry: Entry, submission: Submission) -> Entry:
    if not _is_repeat(entry, submission):
        message = f"That commit is {entry}, which was not submitted under this lease."
        raise Conflict(
            message, "Cancel that entry, or push a new commit.", code="already_submitted"
        )
    return entry


def _supersede(actor: Actor, old: Entry, *, by: Entry) -> None:
    # A slow request may arrive with what was the newest commit a while ago.
    if not by.newest_at or by.newest_at < (old.newest_at or by.newest_at):
        raise Conflict(
            f"{old} is live for {old.branch}, and only the branch's newest commit replaces it.",
            f"Run `factoryops cancel {old.pk}` first.",
            code="stale_commit",
        )
    require_control(actor, old, to="supersede")
    message = f"{by} holds a newer commit of the branch, {by.head_sha[:10]}."
    reason = Finding("superseded", message, f"Run `factoryops status {by.pk}`.")
    transitions.end(old, State.SUPERSEDED, reason, actor, by=by.pk)


def _amend(actor: Actor, entry: Entry, submission: Submission) -> None:
    """The same commit again changes nothing, unless it comes with a new priority or waiver."""
    if submission.retry_of or entry.state == State.LANDING:
        return
    if submission.priority not in (None, entry.priority) and actor.has(Role.DISPATCHER):
        entry.priority = submission.priority or 0
        transitions.note(entry, "prioritized", actor, priority=entry.priority)
    pull = submission.pull
    is_unapproved = entry.needs_administrator or (pull and pull.is_fork and not entry.approved_by)
    if is_unapproved and actor.has(Role.ADMIN) and submission.is_vouched_for:
        entry.approved_by = actor.name
        transitions.note(entry, "approved", actor, commit=entry.head_sha)
    if submission.is_emergency:
        declare_emergency(actor, entry, submission.reason)
    if added := sorted(set(submission.waive) - set(entry.waived)):
        entry.override = _override(actor, submission)
        entry.waived = sorted([*entry.waived, *added])
        transitions.note(entry, "waived", actor, waived=added, reason=submission.reason)
        transitions.requeue(entry, "It is judged again, with the waiver.", actor)
    if submission.run and not entry.run:
        entry.run = submission.run
        transitions.note(entry, "labelled", actor, run=entry.run)
    if submission.bind_to_forge and entry.pull is None:
        submission.bind_to_forge(entry)
    entry.save()


def declare_emergency(actor: Actor, entry: Entry, reason: str) -> None:
    """The caller holds its queue's lock, and saves it."""
    if not entry.is_emergency:
        entry.is_emergency, entry.override = True, f"{actor.name}: {reason}"
        transitions.note(entry, "emergency", actor, reason=reason)


def _override(actor: Actor, submission: Submission) -> str:
    is_overridden = submission.is_emergency or submission.waive
    return f"{actor.name}: {submission.reason}" if is_overridden else ""


def describe(
    queue: Queue,
    mirror: Mirror,
    rules: ForgeRules,
    branch: str,
    head: str,
    pull: Pull | None,
    *,
    listing: tracking.Listing | None = None,
    is_fetched: bool = True,
) -> Submission:
    asked_at = listing.asked_at if listing else clock.now()
    tip = tracking.refresh(queue, mirror, listing=listing)
    layout = TargetLayout.at(mirror.git, tip).layout
    paths, facts, is_on_target = list[str](), ReviewFacts(), False
    if is_fetched:
        mirror.pin(head)
        # Staging says the same, as the entry's reason.
        with suppress(Rejected):
            change = Change.between(mirror.git, head=head, onto=tip, target_name="")
            paths, facts = change.paths, gather(queue, change, layout)
            is_on_target = change.has_landed
    earlier = (one for one in _of_commit(queue.pk, head) if one.state == State.LANDED)
    landed = next((e for e in earlier if mirror.git.is_ancestor(e.landed_sha, of=tip)), None)
    bind = None
    if landed is None:
        if is_on_target and not queue.entries.live().filter(head_sha=head).exists():
            _require_unrecorded_landing(queue, mirror, head, tip)
        pull = pull or sources.pull_of_branch(queue, branch)
        bind = rules.prepare_binding(queue, layout.config.queue, pull, head)
    return Submission(
        queue,
        branch,
        head,
        paths,
        layout,
        tip,
        landed,
        asked_at,
        facts=facts,
        pull=pull,
        bind_to_forge=bind,
        is_fetched=is_fetched,
    )


def _require_unrecorded_landing(queue: Queue, mirror: Mirror, head: str, tip: str) -> None:
    """A commit that is on the target gets an entry only if its own was lost, as by a restore."""
    arrival = arrivals.locate(queue, mirror.git, head, tip)
    if not arrival.is_own:
        other = queue.entries.filter(outcome__landed_sha=arrival.commit).order_by("pk").first()
        how = f"It landed as part of {other}" if other else f"It came with {arrival.commit[:10]}"
        message = f"The commit {head[:10]} is on {queue.target.branch} already. {how}."
        raise Refusal(message, "Submit a branch that holds new work.", code="nothing_to_land")


def _require_waivable(actor: Actor, codes: Collection[str], reason: str) -> None:
    actor.require(Role.ADMIN, to="waive a finding")
    if unknown := sorted(set(codes) - set(gates.WAIVABLE_CODES)):
        raise Malformed(
            f"{unknown[0]!r} cannot be waived. These can: {', '.join(gates.WAIVABLE_CODES)}."
        )
    if not reason.strip():
        raise Malformed("A waiver needs a reason.", "Add `--reason TEXT`.")
