from datetime import UTC, datetime

from django.db import connection


def now() -> datetime:
    """The database's clock, which every machine shares. Read it after taking a lock."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT clock_timestamp()")
        moment: datetime = cursor.fetchone()[0]
    return moment


def written(at: datetime | None) -> str:
    """For a message. A time of day alone would leave open which day is meant."""
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if at else "-"
