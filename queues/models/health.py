from django.db import models


class Pulse(models.Model):
    """When beat, or a worker for one sort of task, was last known to be alive."""

    name = models.CharField(max_length=50, primary_key=True)
    at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name
