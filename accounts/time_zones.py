"""Read a time zone's name as people type it."""

from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from accounts.errors import Malformed, did_you_mean


def read_zone(name: str) -> ZoneInfo:
    known, wanted = _zones(), name.strip().replace(" ", "_").lower()
    # The database's EST is not what people mean by it: it has no summer time.
    if wanted in known and ("/" in wanted or wanted in ("utc", "gmt")):
        return ZoneInfo(known[wanted])
    in_city = [zone for key, zone in known.items() if key.endswith(f"/{wanted}")]
    nearest = f" Did you mean {min(in_city)!r}?" if in_city else did_you_mean(name, known.values())
    raise Malformed(
        f"{name[:100]!r} is not the name of a time zone.{nearest if '/' in nearest else ''}",
        "Name it by its region and city, such as America/New_York, or as UTC.",
        code="invalid_time",
    )


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in (*available_timezones(), "UTC")}
