from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    """One line of `doctor`."""

    name: str
    status: Literal["ok", "warning", "error", "not checked"]
    detail: str
    hint: str = ""
