"""Read a time as people type it. What could mean two days is refused, never guessed."""

import calendar
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from accounts.errors import Malformed
from accounts.time_zones import read_zone

__all__ = ["read_time", "read_zone"]

_EXAMPLES = "Write it like 17:30, Mon 8am, tomorrow 9:00, 24 Dec, 2027-01-04 08:00 or 90m."
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SPAN = re.compile(
    r"(\d{1,9}(?:\.\d{1,9})?) ?"
    r"(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)(?![a-z]) ?"
)
_OFFSET = re.compile(r" ?(?:(?:utc|gmt)? ?([+-])(\d{1,2}):?(\d\d)?|utc|gmt|z)")
# An hour by itself needs its am or pm.
_CLOCK = re.compile(
    r"(?<![\d.:])(\d{1,2})(?=:|(?:\.\d\d)? ?[ap]m\b)(?:[:.](\d\d))?(?::(\d\d))?(?![\d:])"
    r"(?: ?([ap])m\b)?"
)
_WEEKDAY = re.compile(
    r"\b(mon|tue|wed|thu|fri|sat|sun)(?:s|r|rs|day|sday|nesday|rsday|urday)?\b\.?"
)
_DAY_FIRST = ("%d %m %Y", "%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_MONTH_FIRST = "%m %d %Y"


class _Unreadable(Exception):
    pass


def read_time(
    text: str, zone: ZoneInfo, *, now: datetime, after: datetime, weekdays_after: datetime
) -> datetime:
    """What names no date is the next such time `after`, and a span such as 2h is counted from it.

    The result has the clock's reading as typed, even one that a change of clocks skips.
    """
    words = " ".join(unicodedata.normalize("NFKC", text).strip("\ufeff").lower().split())
    try:
        if words == "now":
            return now
        if re.fullmatch(rf"(?:in |for |\+)?(?:{_SPAN.pattern})+", words):
            seconds = sum(float(count) * _SECONDS[unit[0]] for count, unit in _SPAN.findall(words))
            return after.astimezone(UTC) + timedelta(seconds=seconds)
        if re.match(r"\d{4}-?\d\d-?\d\d[t ]\d", words):
            with suppress(ValueError):
                exact = datetime.fromisoformat(words.upper())
                return exact if exact.tzinfo else exact.replace(tzinfo=zone)
        return _in_words(words, zone, now, after, weekdays_after)
    except _Unreadable as error:
        cause = str(error)
    except (ValueError, OverflowError):
        cause = "A number in it is out of range."
    message = f"{text[:100]!r} cannot be read as a time. {cause}"
    raise Malformed(message.strip(), _EXAMPLES, code="invalid_time")


def _in_words(
    words: str, zone: tzinfo, now: datetime, after: datetime, weekdays_after: datetime
) -> datetime:
    words = re.sub(r"([ap])\.m\.?", r"\1m", words)
    words = re.sub(r"\b(12 )?noon\b", "12:00", words).replace("midnight", "24:00")
    since_midnight = timedelta()
    if clock := _CLOCK.search(words):
        since_midnight, rest = _time_of_day(clock), words[clock.end() :]
        if offset := _OFFSET.fullmatch(rest):
            ahead = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
            zone, rest = timezone(-ahead if offset[1] == "-" else ahead), ""
        words = f"{words[: clock.start()]} {rest}"
    weekday = None
    if named := _WEEKDAY.search(words):
        weekday = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"].index(named[1])
        words = _WEEKDAY.sub("", words, count=1)
    words = re.sub(r"\b(at|on|of|the)\b|(?<=\d)(st|nd|rd|th)\b|,", " ", words).strip()

    def on(day: date) -> datetime:
        return datetime.combine(day, time(), zone) + since_midnight

    if words:
        day = _date(words, today=now.astimezone(zone).date(), after=after.astimezone(zone).date())
        if weekday not in (None, day.weekday()):
            raise _Unreadable(f"{day} is a {calendar.day_name[day.weekday()]}.")
        return on(day)
    if weekday is None and not clock:
        raise _Unreadable
    after = (after if weekday is None else weekdays_after).astimezone(zone)
    days = (after.date() + timedelta(days=ahead) for ahead in range(8))
    return next(on(day) for day in days if weekday in (None, day.weekday()) and on(day) > after)


def _time_of_day(clock: re.Match[str]) -> timedelta:
    hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
    half = clock[4]
    is_hour = 1 <= hour <= 12 if half else (hour, minute, second) <= (24, 0, 0)
    if not is_hour or max(minute, second) > 59:
        raise _Unreadable(f"No clock shows {clock[0]}.")
    if half:
        hour = hour % 12 + (12 if half == "p" else 0)
    return timedelta(hours=hour, minutes=minute, seconds=second)


def _date(words: str, *, today: date, after: date) -> date:
    if words in ("today", "tomorrow"):
        return today + timedelta(days=words == "tomorrow")
    if re.search(r"\bnext\b", words):
        raise _Unreadable("“Next” means different days to different people. Leave it out.")
    parts = " ".join(re.findall(r"\d+|[^\d\s./-]+", re.sub(r"\bsept\b", "sep", words)))
    # Nobody who puts the month first writes dots. With one dot, 10.11 may be a time of day.
    is_dotted = re.fullmatch(r"\d+\. ?\d+\. ?\d*", words)
    formats = _DAY_FIRST if is_dotted else (*_DAY_FIRST, _MONTH_FIRST)
    days = _readings(parts, formats)
    if not days and not re.fullmatch(r"\d+\.\d+", words):
        for layout in formats:
            years = (_readings(f"{parts} {after.year + n}", (layout,)) for n in (0, 1))
            days |= set(sorted(day for each in years for day in each if day >= after)[:1])
    if len(days) > 1:
        raise _Unreadable(f"It could be {' or '.join(map(str, sorted(days)))}.")
    if not days:
        is_zone = re.search(r"(^| )([a-z]{2,3}t|[a-z]+/[a-z_/]+)$", words)
        advice = " Give a time zone by itself. Use `--time-zone`." if is_zone else ""
        raise _Unreadable(f"{words[:100]!r} is no date.{advice}")
    return days.pop()


def _readings(text: str, formats: tuple[str, ...]) -> set[date]:
    days = set()
    for layout in formats:
        with suppress(ValueError):
            days.add(datetime.strptime(text, layout).replace(tzinfo=UTC).date())
    return days
