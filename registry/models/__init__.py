from registry.models.areas import Area, OwnerRow, OwnerSource, StaleOwnerRow
from registry.models.forges import Delivery, ForgeLink
from registry.models.maintainers import HANDLE_PATTERN, Maintainer
from registry.models.repositories import NAME_PATTERN, Repository, Secret, Target
from registry.models.sweeps import Finding, SweepRun

__all__ = [
    "HANDLE_PATTERN",
    "NAME_PATTERN",
    "Area",
    "Delivery",
    "Finding",
    "ForgeLink",
    "Maintainer",
    "OwnerRow",
    "OwnerSource",
    "Repository",
    "Secret",
    "StaleOwnerRow",
    "SweepRun",
    "Target",
]
