"""Read `--since`. git would take any words for some date, and say nothing."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from factoryops.errors import CannotRun

_EXAMPLES = "Write it like 2026-03-01, 1 Mar 2026 or '6 months ago'."
_DAYS = {"d": 1, "w": 7, "mo": 30.44, "y": 365.25}
_SPAN = re.compile(r"(\d{1,4}) ?(d|w|mo|y)(?:ays?|eeks?|nths?|ears?)?(?: ago)?")
_DAY_FIRST = ("%Y %m %d", "%d %m %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_FORMATS = (*_DAY_FIRST, "%m %d %Y", "%Y %m", "%b %Y", "%B %Y", "%Y")


def read_date(text: str, now: datetime) -> datetime:
    """Without an offset it is local time."""
    words = " ".join(re.split(r"[\s,./-]+", text.strip().lower()))
    readings = set[datetime]()
    with suppress(ValueError, OverflowError):
        readings.add(datetime.fromisoformat(text.strip().upper()).astimezone())
    if span := _SPAN.fullmatch("1 day" if words == "yesterday" else words):
        with suppress(OverflowError):
            readings.add(now - timedelta(days=int(span[1]) * _DAYS[span[2]]))
    for form in () if readings else _FORMATS:
        with suppress(ValueError, OverflowError):
            readings.add(datetime.strptime(words, form).astimezone())
    if len(readings) > 1:
        days = " or ".join(f"{reading:%Y-%m-%d}" for reading in sorted(readings))
        raise CannotRun(f"{text!r} could mean {days}.", _EXAMPLES, "invalid_time")
    if not readings:
        raise CannotRun(f"{text[:100]!r} is not a date.", _EXAMPLES, "invalid_time")
    if (found := readings.pop()) > now:
        raise CannotRun(f"{text!r} is in the future.", _EXAMPLES, "invalid_time")
    return found
