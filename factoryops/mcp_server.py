"""The tools that `factoryops mcp` offers. Each is a call to the API, under the agent's token."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from factoryops.client import Json
from factoryops.errors import CannotRun
from factoryops.sdk import Api
from factoryops.sdk.entries import EntrySummary, Log, RevertSummary
from factoryops.sdk.reservations import Reservation
from factoryops.sdk.work_items import Claim, Overlaps, Receipt, Renewal, WorkItemState

_READS = ToolAnnotations(read_only_hint=True)
Ttl = Annotated[float, Field(description="Seconds until the lease expires unless it is renewed.")]

server = MCPServer(
    "factoryops",
    instructions=(
        "FactoryOps lands your branch and gives its migrations their final numbers. Claim an item, "
        "do what its contract says, push a branch, submit it, and wait for the entry. Never "
        "renumber a migration or edit its metadata: if the entry is rejected, follow its hint."
    ),
    log_level="WARNING",
)


@contextmanager
def _api() -> Iterator[Api]:
    try:
        with Api.from_environment() as api:
            yield api
    except CannotRun as error:
        raise ToolError(f"{error.code}: {error} {error.hint}".strip()) from None


@server.tool()
def claim_work(repository: str, work_item: int | None = None, ttl: Ttl = 1800) -> Claim:
    """Lease the next ready item, or the one named. Later calls need its work_item and fence.

    `overlaps` names others' live work on the same paths. Keep your edits there small.
    """
    with _api() as api:
        if work_item and api.work_items.get(work_item)["repository"] != repository:
            raise ToolError(f"wrong_repository: Item {work_item} is not of {repository}.")
        if work_item:
            return api.work_items.claim(work_item, ttl=ttl)
        found = api.work_items.claim_next(repository, ttl=ttl)
    if found is None:
        raise ToolError(f"not_ready: No item of {repository} is ready.")
    return found


@server.tool()
def renew_lease(work_item: int, fence: int, ttl: Ttl = 1800) -> Renewal:
    """Keep the lease. Stop work if this says `cancelled`, or fails with lease_lost."""
    with _api() as api:
        return api.work_items.renew(work_item, fence, ttl=ttl)


@server.tool(annotations=_READS)
def list_overlaps(work_item: int) -> Overlaps:
    """The leased items and live entries that share paths with this item now."""
    with _api() as api:
        return api.work_items.overlaps(work_item)


@server.tool()
def report_progress(
    work_item: int, fence: int, sequence: int, kind: str, payload: Json | None = None
) -> Receipt:
    """Leave a note for whoever takes over. `sequence` counts from 1 under each lease."""
    with _api() as api:
        return api.work_items.call_back(work_item, fence, sequence, kind, payload)


@server.tool()
def reserve_number(repository: str, namespace: str) -> Reservation:
    """Reserve a number for an ADR or an error code. Migrations need none."""
    with _api() as api:
        return api.reservations.reserve(repository, namespace)


@server.tool()
def submit_branch(
    repository: str,
    branch: str,
    work_item: int | None = None,
    fence: int | None = None,
    head_sha: Annotated[
        str | None, Field(description="By default, the branch's newest commit.")
    ] = None,
    target: Annotated[str | None, Field(description="If not the default target branch.")] = None,
) -> EntrySummary:
    """Queue a branch that you have pushed. That ends your lease."""
    with _api() as api:
        return api.entries.submit(
            repository, branch, work_item=work_item, fence=fence, head_sha=head_sha, target=target
        )


@server.tool(annotations=_READS)
def wait_for_entry(entry: int, seconds: Annotated[float, Field(ge=0, le=600)] = 50) -> EntrySummary:
    """The entry's state, and why it waits or was rejected. Call again while ended_at is null."""
    with _api() as api:
        return api.entries.wait(entry, seconds=seconds)


@server.tool(annotations=_READS)
def read_failures(entry: int) -> list[Log]:
    """The end of the output of the entry's last failed commands."""
    with _api() as api:
        return api.entries.failures(entry)


@server.tool()
def revert_entry(entry: int, reason: str) -> RevertSummary:
    """Queue the undoing of an entry that you landed. Its migrations stay, as `revert` tells."""
    with _api() as api:
        return api.entries.revert(entry, reason=reason)


@server.tool()
def give_up(work_item: int, fence: int, reason: str, gap_state: str | None = None) -> WorkItemState:
    """Hand the item back. With one of the contract's terminal_gap_states, block it for a person."""
    with _api() as api:
        if gap_state:
            return api.work_items.block(work_item, fence, gap_state, reason)
        return api.work_items.release(work_item, fence, reason=reason)
