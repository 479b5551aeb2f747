"""How the registry's answers look in a terminal."""

from collections.abc import Iterable, Sequence

from factoryops.cli.display import day, minute, print_table
from factoryops.cli.output import point_to_explanations, print_findings, say
from factoryops.sdk.maintainers import Maintainer, RetirementImpact
from factoryops.sdk.ownership import Area, OwnerRow
from factoryops.sdk.sweeps import RotFinding, Sweep

_SEVERITIES = ("info", "warning", "error")
_PATCH_HINT = "The file decides, so this takes effect with `factoryops owners patch --queue`."


def print_maintainer(maintainer: Maintainer) -> None:
    until = f" until {minute(maintainer['due_at'])}" if maintainer["due_at"] else ""
    say(
        (maintainer["handle"], "bold"),
        f" ({maintainer['kind']}) is {maintainer['state']}{until}. {maintainer['reason']}",
    )
    facts = {
        "Aliases": ", ".join(maintainer["aliases"]),
        "Members": ", ".join(maintainer["members"]),
        "Sponsor": maintainer["sponsor"],
        "Successor": maintainer["successor"],
        "Retirement sweep": "exempt" * maintainer["is_exempt"],
    }
    for name, value in facts.items():
        if value:
            say(f"{name}: {value}")
    if maintainer["state"] == "retiring":
        is_held = maintainer["kind"] != "agent" and not maintainer["is_confirmed"]
        what = "It awaits an administrator's confirmation" if is_held else "The hand-over is open"
        say(f"{what}. `factoryops maintainer retire --force` retires them now.")


def print_impact(impact: RetirementImpact) -> None:
    count = len(impact["tokens"])
    say(f"Retiring {impact['maintainer']} revokes {count} token{'s' * (count != 1)}.")
    for holding in impact["holdings"]:
        say(f"  {holding['repository']}: it takes back {holding['description']}.")
    for row in impact["rows"]:
        outcome = row["outcome"].replace("_", " ")
        if row["outcome"] == "handed_over":
            outcome += f" to {impact['successor']}"
        say(f"  {row['repository']}: {row['area']} is {outcome}.")
    if impact["agents"]:
        say(f"  It leaves {', '.join(impact['agents'])} with no sponsor.")


def print_row(row: OwnerRow) -> None:
    owner = row["maintainer"] or row["handle"]
    say(f"Row {row['id']}, {owner} on {row['area_name']}, is {_state_of(row)}.")
    if row["is_leaving"] or row["state"] == "proposed":
        say(_PATCH_HINT)


def print_rows(rows: Sequence[OwnerRow]) -> None:
    cells = (
        (
            *(row["id"], row["repository"], row["area_name"], row["maintainer"] or row["handle"]),
            *(row["role"], _state_of(row), day(row["last_activity_at"])),
            ", ".join(finding["kind"] for finding in row["findings"]),
        )
        for row in reversed(rows)
    )
    headings = ["Row", "Repository", "Area", "Owner", "Role", "State", "Last activity", "Stale"]
    print_table(headings, cells)


def print_areas(areas: Iterable[Area]) -> None:
    cells = (
        (
            *(area["id"], area["repository"], area["name"] + " (ended)" * bool(area["ended_at"])),
            " ".join(area["patterns"]) or (area["namespace"] and f"namespace {area['namespace']}"),
            *(", ".join(area["owners"]), area["approvals"]),
        )
        for area in areas
    )
    print_table(["Area", "Repository", "Name", "Covers", "Owners", "Approvals"], cells)


def print_rot(findings: Sequence[RotFinding]) -> None:
    """The worst come last, where a terminal shows them."""
    for finding in sorted(
        findings, key=lambda finding: (_SEVERITIES.index(finding["severity"]), finding["id"])
    ):
        where = [
            f"finding {finding['id']}",
            finding["repository"],
            finding["state"] * (finding["state"] != "open"),
        ]
        message = f"{finding['message']} ({', '.join(filter(None, where))})"
        print_findings([{**finding, "message": message}])
    point_to_explanations(findings)
    if not findings:
        say("No finding is open.")


def counts_of(run: Sweep) -> str:
    return ", ".join(f"{count} {name}" for name, count in run["counts"].items())


def print_run(run: Sweep) -> None:
    for note in run["notes"]:
        say((note, "yellow"))
    name = f"{run['kind'].capitalize()} {'preview' if run['is_preview'] else 'sweep'} {run['id']}"
    say(f"{name}: {run['outcome']} ({counts_of(run) or 'no steps'}).")


def _state_of(row: OwnerRow) -> str:
    note = "leaving" if row["is_leaving"] else row["ending"].replace("_", " ")
    return f"{row['state']}, {note}" if note else row["state"]
