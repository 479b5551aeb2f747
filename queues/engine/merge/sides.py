"""The three versions of anything that is merged."""

from typing import Generic, NamedTuple, TypeVar

_Version_co = TypeVar("_Version_co", covariant=True)
_Value = TypeVar("_Value")


class Sides(NamedTuple, Generic[_Version_co]):
    base: _Version_co
    target: _Version_co
    branch: _Version_co


def newer(base: _Value | None, target: _Value | None, branch: _Value | None) -> _Value | None:
    """The version that a side has changed. For layout, so the target's wins where both have."""
    return branch if target is None or (target == base and branch is not None) else target
