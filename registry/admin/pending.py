"""What has not yet passed between the registry and the CODEOWNERS files."""

from collections.abc import Iterator

from django.db.models import Count, Q
from django.utils.html import format_html

from accounts.web.display import link, link_to
from registry.codeowners.rules import counted
from registry.models import OwnerRow, OwnerSource, Repository
from registry.ownership.rows import PATCH_BRANCH
from registry.queue_backend import queue_backend

_MOST = 5


def pending_notices() -> Iterator[str]:
    unread = Repository.objects.present().filter(owner_source=None).order_by("name")
    for repository in unread[:_MOST]:
        words = "The owners of {} have not been imported yet. The next rot sweep reads them."
        yield format_html(words, link(repository))
    sources = OwnerSource.objects.filter(repository__removed_at=None).select_related("repository")
    for source in sources.exclude(problem="")[:_MOST]:
        yield format_html("{} cannot be imported, so the last import stands.", link(source))
    is_pending = Q(is_leaving=True) | Q(state=OwnerRow.State.PROPOSED, role=OwnerRow.Role.APPROVER)
    rows = OwnerRow.objects.filter(is_pending, ended_at=None, area__line__isnull=False)
    counts = dict(rows.values_list("area__repository").annotate(Count("pk")))
    for source in sources.filter(repository__in=counts)[:_MOST]:
        live = queue_backend().live_changes(source.repository_id)
        entry = next((change.entry for change in live if change.branch == PATCH_BRANCH), None)
        patch = (
            format_html("{} is in the queue with it", link_to("queues.entry", entry))
            if entry
            else "It has not been queued"
        )
        waiting = counted(counts[source.repository_id], "owner row")
        yield format_html("{} needs a patch for {}. {}.", link(source), waiting, patch)
