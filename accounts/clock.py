from datetime import datetime

from django.db import connection


def now() -> datetime:
    """The database's clock, which every machine shares. Read it after taking a lock."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT clock_timestamp()")
        moment: datetime = cursor.fetchone()[0]
    return moment
