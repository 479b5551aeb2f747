"""Tell each pull request how it stands, in one status and one comment, and see it end as merged."""

from datetime import timedelta

from django.db.models import F, QuerySet

from accounts import clock
from queues.models import Entry, PullRequest
from queues.pulls import comments
from queues.services import selectors
from queues.states import State
from registry.models import ForgeLink
from registry.remotes.forges.protocol import Forge, StatusState

# GitHub allows 500 writes an hour. Mere progress gets half of them.
_PROGRESS_GAP = timedelta(seconds=15)
_SHORTEST_PROGRESS_GAP = timedelta(minutes=1)
# For the forge to notice by itself that a push has merged a pull request.
PATIENCE = timedelta(minutes=1)
_STATUSES: dict[str, StatusState] = {
    State.LANDED: "success",
    State.REJECTED: "failure",
    State.CANCELLED: "error",
    State.SUPERSEDED: "error",
}


def unanswered(link: ForgeLink) -> QuerySet[PullRequest]:
    return link.repository.pull_requests.filter(answer_count__lt=F("request_count")).order_by(
        "number"
    )


class Reporter:
    def __init__(self, link: ForgeLink, forge: Forge) -> None:
        self._link, self._forge = link, forge
        self._gap = max(_PROGRESS_GAP * unanswered(link).count(), _SHORTEST_PROGRESS_GAP)
        self._positions: dict[int, dict[int, int | None]] = {}

    def tell(self, row: PullRequest) -> None:
        entry = row.entries.for_display().order_by("pk").last()
        is_over = entry is None or not entry.is_live
        if self._link.repository.is_shadow:
            entry, is_over = None, True
        elif row.refusal and is_over:
            self._comment(row, comments.about_refusal(row.refusal, self._link.label))
        elif entry:
            self._set_status(row, entry)
            self._comment(row, comments.about_entry(entry, self._position(entry), self._link.label))
        if entry and entry.state == State.LANDED:
            is_over = self._has_ended(row, entry)
        if is_over:
            PullRequest.objects.filter(pk=row.pk).update(answer_count=row.request_count)

    def _set_status(self, row: PullRequest, entry: Entry) -> None:
        # In that moment it is the landing step's to set.
        if entry.is_live and entry.candidate and entry.candidate.verified_at:
            return
        state = _STATUSES.get(entry.state, "pending")
        why = f": {entry.reason['code']}" if entry.reason and entry.state != State.VERIFYING else ""
        commit, description = row.head_sha or entry.head_sha, comments.heading(entry) + why
        if (status := f"{entry.pk} {commit} {description}") != row.status:
            self._forge.set_status(commit, state, description)
            row.status = status
            row.save(update_fields=["status"])

    def _comment(self, row: PullRequest, text: str) -> None:
        new, old = (body.partition(comments.PROGRESS)[0] for body in (text, row.comment))
        now = clock.now()
        is_recent = row.commented_at is not None and now - row.commented_at < self._gap
        if text == row.comment or (new == old and is_recent):
            return
        known = row.comment_id or self._own_comment(row)
        row.comment_id = self._forge.write_comment(row.number, text, known)
        row.comment, row.commented_at = text, now
        row.save(update_fields=["comment_id", "comment", "commented_at"])

    def _own_comment(self, row: PullRequest) -> int | None:
        """One may have been written by a poll that died before it could say so."""
        own = (
            comment
            for comment in self._forge.comments_on(row.number)
            if comment.login == self._link.login
        )
        return next(
            (comment.id for comment in own if comment.body.startswith(comments.MARKER)), None
        )

    def _position(self, entry: Entry) -> int | None:
        if entry.is_live and entry.queue_id not in self._positions:
            self._positions[entry.queue_id] = selectors.positions(entry.queue)
        return self._positions.get(entry.queue_id, {}).get(entry.pk)

    def _has_ended(self, row: PullRequest, entry: Entry) -> bool:
        """One that has gained a commit since stays open, since that has not landed."""

        def is_left_open() -> bool:
            pull = self._forge.pull(row.number)
            return pull.state == "open" and pull.head == entry.head_sha

        if not is_left_open():
            return True
        self._forge.mark_merged(row.number, entry.landed_sha)
        if not is_left_open():
            return True
        if entry.ended_at and clock.now() - entry.ended_at > PATIENCE:
            self._forge.close(row.number)
            return True
        return False
