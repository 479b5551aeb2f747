"""The `[owners]` and `[approvals]` tables of `.factoryops.toml`. No Django here."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

# A length within the pattern would take milliseconds to compile, at the start of each command.
OneLine = Annotated[str, Field(min_length=1, pattern=r"^[^\x00-\x1f\x7f]*$")]
Names = Annotated[list[Annotated[OneLine, Field(max_length=1024)]], Field(max_length=500)]
Days = Annotated[int, Field(ge=1, le=3650)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class OwnersPolicy(_Table):
    source: Literal["file", "registry"] = "file"
    # None: told by where the file lies, and by what it holds.
    dialect: Literal["github", "gitlab"] | None = None
    stewards: Names = []
    inactive_days: Days = 90
    agent_inactive_days: Days = 14
    confirm_days: Days = 365


class ApprovalPolicy(_Table):
    areas: Names = []
    namespaces: Names = []
    risk_tiers: Names = []

    @property
    def asks_anything(self) -> bool:
        return bool(self.areas or self.namespaces or self.risk_tiers)

    def guards_tier(self, risk_tier: object) -> bool:
        """A contract may give its tier as text or as a number, in any letter case."""
        guarded = {tier.casefold() for tier in self.risk_tiers}
        return risk_tier is not None and bool({"*", str(risk_tier).strip().casefold()} & guarded)
