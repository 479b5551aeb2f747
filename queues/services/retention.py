"""Keep logs and mirrors from growing for ever."""

import logging
import threading
import time
from datetime import timedelta

from django.conf import settings
from django.db import connection
from django.db.models import Max
from django.db.models.functions import Now

from accounts import clock
from queues.engine.sandbox.workspace import remove_folder
from queues.models import Entry, LiveLog, Log, Resolution
from registry.connections import mirror_folder, mirror_folders, mirror_of
from registry.models import Repository
from registry.remotes.git import GitError
from registry.remotes.mirror import Mirror, RemoteUnavailable

logger = logging.getLogger(__name__)

_TIDY_EVERY_SECONDS = 600
_LONGEST_SUBMISSION = timedelta(hours=1)


def forget_old_logs() -> None:
    LiveLog.objects.filter(entry__outcome__ended_at__isnull=False).delete()
    Resolution.objects.filter(entry__outcome__ended_at__isnull=False).delete()
    if (days := settings.FACTORYOPS_LOG_DAYS) > 0:
        Log.objects.filter(entry__outcome__ended_at__lt=Now() - timedelta(days=days)).delete()


def unpin_ended(repository: Repository, mirror: Mirror) -> None:
    # Listed before the entries are read, so that a newer pin is never among these.
    pins = mirror.pins()
    entries = Entry.objects.filter(
        queue__target__repository=repository, head_sha__in={pin.commit for pin in pins}
    )
    live = set(entries.live().values_list("head_sha", flat=True))
    submitted = dict(entries.values_list("head_sha").annotate(Max("submitted_at")))
    abandoned = clock.now() - _LONGEST_SUBMISSION
    # A commit is pinned before its entry is made, so a young pin may still be waiting for that.
    used = (
        pin for pin in pins if pin.made_at <= max(abandoned, submitted.get(pin.commit, abandoned))
    )
    mirror.unpin([pin for pin in used if pin.commit not in live])


def tidy_mirrors() -> None:
    for repository in Repository.objects.all():
        if repository.removed_at:
            for folder in mirror_folders(repository.name):
                remove_folder(folder)
        elif mirror_folder(repository.name, repository.object_format).exists():
            try:
                unpin_ended(repository, mirror := mirror_of(repository))
                mirror.compact()
            except (GitError, RemoteUnavailable):
                logger.exception("The mirror of %s could not be tidied", repository)


def keep_disk_tidy() -> None:
    """In a thread of each process, since a task would reach only one of the machines."""
    threading.Thread(target=_tidy_for_ever, daemon=True).start()


def _tidy_for_ever() -> None:
    while True:
        time.sleep(_TIDY_EVERY_SECONDS)
        try:
            tidy_mirrors()
        except Exception:  # the next round may fare better
            logger.exception("The mirrors could not be tidied")
        finally:
            connection.close()
