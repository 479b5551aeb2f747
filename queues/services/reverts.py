"""Queue the undoing of a landed entry, as a branch that FactoryOps writes and submits."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from accounts.actors import Actor
from accounts.errors import Conflict, Malformed, Refusal
from accounts.models import Role
from queues import markdown
from queues.engine.change import ENTRY_TRAILER
from queues.engine.findings import Fault, printable
from queues.engine.pipeline import commits, undoing
from queues.landing import reverts, scheduling, tracking
from queues.landing.job import workbench
from queues.landing.layouts import TargetLayout
from queues.models import Entry
from queues.models.reverts import describe_kept
from queues.services import submissions
from queues.services.submissions import ForgeRules, Revert, Submission
from queues.states import State
from registry.connections import forge_of, link_of
from registry.remotes.forges.types import Pull
from registry.remotes.mirror import Mirror, RemoteUnavailable
from registry.remotes.tree import Tree

_BY_HAND = "Run `git revert` in a checkout, and submit that branch."


def prepare(
    actor: Actor, entry: Entry, rules: ForgeRules, reason: str, *, emergency: bool = False
) -> Callable[[], tuple[Entry, bool]]:
    """Do the slow work, and return the rest. That gives the revert's entry, and if it is new."""
    submissions.require_control(actor, entry, to="revert")
    if emergency:
        actor.require(Role.ADMIN, to="declare an emergency")
    if not reason.strip():
        raise Malformed("A revert needs a reason.", "Add `--reason TEXT`.")
    if entry.queue.target.repository.is_shadow:
        raise Conflict("In shadow mode nothing is written.", _BY_HAND, code="nothing_to_land")
    with tracking.remote_of(entry.queue) as mirror:
        tip = tracking.refresh(entry.queue, mirror)
        entry = Entry.objects.for_display().get(pk=entry.pk)
        pinned = None if _live_revert(entry) else _write(actor, entry, mirror, tip, rules, reason)

    def submit() -> tuple[Entry, bool]:
        with scheduling.changing(entry.queue_id) as queue:
            if live := _live_revert(queue.entries.get(pk=entry.pk)):
                if emergency and live.is_open:
                    submissions.declare_emergency(actor, live, reason)
                    live.save()
                return live, False
            if pinned is None:
                raise Conflict(f"The revert of {entry} has just ended.", "Ask again.")
            return submissions.submit(actor, replace(pinned, reason=reason, is_emergency=emergency))

    return submit


def _live_revert(entry: Entry) -> Entry | None:
    """Refuses an entry that there is nothing to undo of."""
    if entry.state != State.LANDED:
        hint = f"`factoryops cancel {entry.pk}` withdraws it." if entry.is_open else ""
        raise Conflict(f"{entry} has not landed: it is {entry.state}.", hint, code="not_landed")
    if entry.rewound_at:
        raise Conflict(f"A rewind has taken {entry} off the target already.", code="not_landed")
    if done := entry.reverted_by.landed().first():
        last, is_undone = reverts.last_revert(entry)
        hint = f"`factoryops revert {last.pk}` {'brings it back' if is_undone else 'undoes it'}."
        raise Conflict(f"{done} has reverted {entry} already.", hint, code="already_reverted")
    return entry.reverted_by.live().first()


def _write(
    actor: Actor, entry: Entry, mirror: Mirror, tip: str, rules: ForgeRules, reason: str
) -> Submission:
    git, queue = mirror.git, entry.queue
    landed, layout = Tree(git, entry.landed_sha), TargetLayout.at(git, tip).layout
    subject = _subject(entry, landed)
    try:
        undone = undoing.undo(landed, layout, lambda: workbench(queue, layout))
    except Fault as fault:
        message = f"Its generated files could not be made afresh. {printable(str(fault))}"
        raise Conflict(message, _BY_HAND, code="cannot_revert") from None
    kept = list(map(printable, undone.kept))
    paths, target = landed.changed_paths(undone.tree), Tree(git, tip)
    if all(target.files.get(path) == undone.tree.files.get(path) for path in paths):
        message = f"Nothing of {entry} is left to undo. {describe_kept(kept)}".strip()
        raise Conflict(message, code="nothing_to_land")

    title = commits.one_line(f'Revert "{subject[:150]}"')
    what = f"This reverts commit {entry.landed_sha}, entry {entry.pk}, for {actor.name}."
    body = "\n\n".join(filter(None, map(commits.one_line, (reason, what, describe_kept(kept)))))
    # An earlier attempt within the same second would be the same commit.
    attempt = f"\n\nAttempt {count + 1}." if (count := entry.reverted_by.count()) else ""
    message = f"{title}\n\n{body}{attempt}\n"
    head = mirror.identity.commit(git, undone.tree.id, parents=[entry.landed_sha], message=message)
    branch = reverts.branch_for(entry, head)
    mirror.push({f"refs/heads/{branch}": ("", head)})
    try:
        pull = _open_pull(entry, branch, title, body, layout.config.queue.merges_on_forge)
        pinned = submissions.describe(queue, mirror, rules, branch, head, pull)
    except (Refusal, RemoteUnavailable):
        with suppress(RemoteUnavailable):
            mirror.push({f"refs/heads/{branch}": (head, "")})
        raise
    return replace(pinned, revert=Revert(entry, reason, kept))


def _subject(entry: Entry, landed: Tree) -> str:
    """Only of a commit that a queue made is it known that it holds the entry, and all of it."""
    message = printable(landed.git.text("log", "-1", "--format=%B", landed.revision))
    is_own = entry.candidate_id or f"{ENTRY_TRAILER}: {entry.pk}" in message.splitlines()
    parents = landed.git.text("rev-parse", f"{landed.revision}^@").split()
    if not (is_own or parents[1:] == [entry.head_sha]):
        raise Conflict(
            f"{entry} reached the target by another way, so it is not known which change is its.",
            _BY_HAND,
            code="cannot_revert",
        )
    return message.partition("\n")[0]


def _open_pull(entry: Entry, branch: str, title: str, body: str, is_asked_for: bool) -> Pull | None:
    """Where the target takes changes in no other way."""
    if (link := link_of(entry.queue.target.repository)) is None:
        return None
    forge, target = forge_of(link), entry.queue.target.branch
    if not (is_asked_for or forge.rules(target).needs_pull):
        return None
    return forge.open_pull(branch, into=target, title=title, body=markdown.block(body))
