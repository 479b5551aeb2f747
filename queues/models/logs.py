from django.db import models
from django.db.models.functions import Now

from queues.models.entries import Entry


class Log(models.Model):
    """The output of one command."""

    entry = models.ForeignKey(Entry, models.PROTECT, related_name="logs")
    step = models.CharField(max_length=10)
    title = models.TextField()
    ending = models.CharField(max_length=100)
    succeeded = models.BooleanField()
    seconds = models.FloatField()
    output = models.TextField()
    at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return self.title


class LiveLog(models.Model):
    """The end of what an entry's command has printed so far. It holds only under its fence."""

    entry = models.OneToOneField(Entry, models.PROTECT, primary_key=True, related_name="+")
    fence = models.PositiveIntegerField()
    title = models.TextField()
    output = models.TextField()

    def __str__(self) -> str:
        return self.title
