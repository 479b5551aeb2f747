from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from accounts.errors import Malformed
from queues.services.typed_times import read_time, read_zone

# A Tuesday, 11:00 in Berlin.
NOW = datetime(2026, 12, 29, 10, tzinfo=UTC)
BERLIN = read_zone("Europe/Berlin")
SPELLINGS = {
    "2026-12-29 12:30": ["90m", "1h30m", "in 1.5 hours", "+1 h 30 min", "12:30", "12.30 p.m."],
    "2026-12-29 17:00": [
        "5pm",
        "Today at 5\u202fPM",
        "16:00 UTC",
        "16:00Z",
        "18:00 UTC+2",
        "tue 17:00",
    ],
    "2026-12-30 00:00": ["tomorrow", "midnight", "24:00", "12am", "Wednesday", "30 Dec", "30.12."],
    "2026-12-30 09:00": ["9:00", "9am tomorrow", "\ufeffWED. 09:00\r\n", "3:00 -05:00"],
    "2027-01-05 09:00": [
        "Tuesday 9am",
        "2027-01-05T08:00:00.000Z",
        "2027-01-05 9:00",
        "5.1.2027 9:00",
    ],
    "2027-01-14 12:00": [
        *(
            "14/01/2027 noon",
            "1/14/2027 12:00",
            "1/14 12pm",
            "2027/01/14 12:00",
            "14-Jan-2027 12:00",
        ),
        *("January 14th, 2027 at 12:00 PM", "Thu, 14 Jan 2027 11:00:00 GMT", "20270114T1200"),
    ],
}


def read(text):
    return read_time(text, BERLIN, now=NOW, after=NOW, weekdays_after=NOW)


@pytest.mark.parametrize("meant", SPELLINGS)
def test_spellings_of_one_time(meant):
    found = {text: f"{read(text).astimezone(BERLIN):%Y-%m-%d %H:%M}" for text in SPELLINGS[meant]}

    assert found == dict.fromkeys(SPELLINGS[meant], meant)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2027", "It could be 2027-01-02 or 2027-02-01."),
        ("3/4 9:00", "It could be 2027-03-04 or 2027-04-03."),
        ("Mon 5 Jan", "2027-01-05 is a Tuesday."),
        ("next Friday", "different days"),
        ("17:00 EST", "--time-zone"),
        ("17:00 Europe/Paris", "--time-zone"),
        ("13pm", "No clock shows 13pm."),
        ("2027-02-30", "is no date"),
        ("10.11", "is no date"),
        ("5", "is no date"),
        ("999999999 weeks", "out of range"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(text, cause):
    with pytest.raises(Malformed) as refusal:
        read(text)

    assert cause in str(refusal.value)


@given(
    st.lists(st.sampled_from([*"0129:./-+ Tzh", "mon", "pm", "dec", "9999", "utc"]), max_size=14)
)
def test_any_text_is_a_time_or_a_refusal(parts):
    try:
        outcome = read("".join(parts)).tzinfo
    except Malformed as refusal:
        outcome = refusal.hint

    assert outcome


def test_a_zone_is_named_by_its_city():
    assert read_zone(" america/new york").key == "America/New_York"
    for name, said in {"Berlin": "Europe/Berlin", "EST": "is not", "../x": "is not"}.items():
        with pytest.raises(Malformed, match=said):
            read_zone(name)
