from queues.models.candidates import Candidate, Verification, own_heads
from queues.models.entries import Approval, Entry, EntryClaim, EntryOutcome
from queues.models.examinations import Examination
from queues.models.health import Pulse
from queues.models.logs import LiveLog, Log
from queues.models.patches import CancelledCommit
from queues.models.pauses import Pause
from queues.models.pulls import EntryForgeState, PullRequest
from queues.models.queues import Queue, queue_for
from queues.models.reservations import Reservation
from queues.models.resolutions import Resolution
from queues.models.reverts import RevertDetails

__all__ = [
    "Approval",
    "CancelledCommit",
    "Candidate",
    "Entry",
    "EntryClaim",
    "EntryForgeState",
    "EntryOutcome",
    "Examination",
    "LiveLog",
    "Log",
    "Pause",
    "PullRequest",
    "Pulse",
    "Queue",
    "Reservation",
    "Resolution",
    "RevertDetails",
    "Verification",
    "own_heads",
    "queue_for",
]
