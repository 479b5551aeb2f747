"""How a step can end. The step decides which, and `worker` acts on it."""

import errno
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from django.conf import settings
from django.db import InterfaceError, OperationalError

from queues.engine import findings as faults
from queues.engine.findings import Finding, printable
from queues.engine.sandbox.process import Stopped
from queues.engine.sandbox.workspace import is_disk_full
from queues.landing import backoff
from queues.landing.stacking import CandidateGone
from registry.remotes.git import GitError
from registry.remotes.identity import CannotSign
from registry.remotes.mirror import RemoteUnavailable

_SHORTAGES = (errno.EAGAIN, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC)
_GIT_COULD_NOT_WRITE = re.compile("No space left|Out of diskspace|quota exceeded|unable to write")


@dataclass(frozen=True)
class Done:
    """The step has recorded its result."""


@dataclass(frozen=True)
class Rejected:
    findings: Sequence[Finding]


@dataclass(frozen=True)
class TargetBroken:
    reason: Finding


class Cause(Enum):
    # The worker is stopping. Another takes the same step.
    INTERRUPTED = auto()
    # The same step is taken again after a while.
    OUTAGE = auto()
    # Its candidate will not do, and it is staged again at once.
    CANDIDATE_LOST = auto()
    # The same, because the target has moved.
    OVERTAKEN = auto()
    # The remote would not take its candidate. It is staged again after a while.
    REFUSED = auto()
    # It cannot stand on those ahead, and is staged again when they have ended.
    STACKED = auto()


@dataclass(frozen=True)
class TryAgain:
    cause: Cause
    message: str = ""
    hint: str = ""
    code: str = "unavailable"

    @classmethod
    def after_outage(cls, reason: Finding) -> "TryAgain":
        return cls(Cause.OUTAGE, reason.message, reason.hint, reason.code)

    @property
    def reason(self) -> Finding:
        return Finding(self.code, self.message, self.hint)


@dataclass(frozen=True)
class InternalError:
    error: Exception


Outcome = Done | Rejected | TargetBroken | TryAgain | InternalError


def of_exception(error: Exception) -> Outcome:
    """The engine and git say by raising what has stopped them. Anything else is a bug of ours."""
    match error:
        case Stopped():
            return TryAgain(Cause.INTERRUPTED)
        case CandidateGone():
            return TryAgain(
                Cause.CANDIDATE_LOST, "A candidate that it needs is gone from the remote."
            )
        case faults.Rejected() | faults.CommandFailed():
            return Rejected(error.findings)
        case faults.TargetBroken():
            return TargetBroken(error.finding)
        case faults.Unavailable():
            return TryAgain.after_outage(error.finding)
        case CannotSign():
            return TryAgain(Cause.OUTAGE, printable(str(error)), error.hint)
        case RemoteUnavailable():
            return TryAgain.after_outage(backoff.remote_outage(str(error)))
    if _is_shortage(error):
        hint = "Run `factoryops doctor` on its machine. The entry tries again by itself."
        return TryAgain(Cause.OUTAGE, f"The worker's machine is in trouble: {error}", hint)
    return InternalError(error)


def _is_shortage(error: Exception) -> bool:
    """Of the database, the disk, memory or processes."""
    cause = error.__cause__ if isinstance(error, GitError) else error
    if isinstance(cause, OperationalError | InterfaceError | MemoryError):
        return True
    if isinstance(cause, OSError) and cause.errno in _SHORTAGES:
        return True
    # There may be room again by now, if only because the step's own files are gone.
    if isinstance(error, GitError) and _GIT_COULD_NOT_WRITE.search(str(error)):
        return True
    # git has many more ways to say that it could not write.
    return is_disk_full(settings.FACTORYOPS_HOME)
