from enum import StrEnum


class State(StrEnum):
    QUEUED = "queued"
    WAITING = "waiting"
    STAGING = "staging"
    VERIFYING = "verifying"
    LANDING = "landing"
    LANDED = "landed"
    REJECTED = "rejected"
    CANCELLED = "cancelled"
    SUPERSEDED = "superseded"
    # In shadow mode, in place of landing.
    WOULD_LAND = "would_land"


class Step(StrEnum):
    STAGE = "stage"
    VERIFY = "verify"
    LAND = "land"


LIVE = (State.QUEUED, State.WAITING, State.STAGING, State.VERIFYING, State.LANDING)
ENDED = (State.LANDED, State.REJECTED, State.CANCELLED, State.SUPERSEDED, State.WOULD_LAND)
