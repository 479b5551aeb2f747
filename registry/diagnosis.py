from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    """One line of `doctor`."""

    name: str
    status: Literal["ok", "warning", "error", "not checked"]
    detail: str
    hint: str = ""


@dataclass(frozen=True)
class Starting:
    """Comes before something slow, so that `doctor` can say what it is waiting for."""

    activity: str
