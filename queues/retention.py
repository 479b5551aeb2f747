"""The output of commands is kept for a while. Entries and their events are kept for good."""

from datetime import timedelta

from django.conf import settings
from django.db.models.functions import Now

from queues.models import Log


def forget_old_logs() -> None:
    if (days := settings.FACTORYOPS_LOG_DAYS) > 0:
        Log.objects.filter(entry__ended_at__lt=Now() - timedelta(days=days)).delete()
