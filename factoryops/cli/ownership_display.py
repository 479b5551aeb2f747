"""How the registry's answers look in a terminal."""

from collections.abc import Iterable, Sequence

from rich.table import Table

from factoryops.cli.display import table
from factoryops.cli.output import console, print_findings, say
from factoryops.client import Json

_SEVERITIES = ("info", "warning", "error")
_PATCH_HINT = "The file decides, so this takes effect with `factoryops owners patch --queue`."


def day(moment: str | None) -> str:
    return moment[:10] if moment else "-"


def minute(moment: str) -> str:
    return f"{moment[:16].replace('T', ' ')} UTC"


def print_maintainer(one: Json) -> None:
    until = f" until {minute(one['due_at'])}" if one["due_at"] else ""
    say((one["handle"], "bold"), f" ({one['kind']}) is {one['state']}{until}. {one['reason']}")
    facts = {
        "Aliases": ", ".join(one["aliases"]),
        "Members": ", ".join(one["members"]),
        "Sponsor": one["sponsor"],
        "Successor": one["successor"],
        "Retirement sweep": "exempt" * one["is_exempt"],
    }
    for name, value in facts.items():
        if value:
            say(f"{name}: {value}")
    if one["state"] == "retiring":
        is_held = one["kind"] != "agent" and not one["is_confirmed"]
        what = "It awaits an administrator's confirmation" if is_held else "The hand-over is open"
        say(f"{what}. `factoryops maintainer retire --force` retires them now.")


def print_impact(impact: Json) -> None:
    count = len(impact["tokens"])
    say(f"Retiring {impact['maintainer']} revokes {count} token{'s' * (count != 1)}.")
    for holding in impact["holdings"]:
        say(f"  {holding['repository']}: it takes back {holding['description']}.")
    for row in impact["rows"]:
        heir = f" to {impact['successor']}" * (row["outcome"] == "handed_over")
        say(f"  {row['repository']}: {row['area']} is {row['outcome'].replace('_', ' ')}{heir}.")
    if impact["agents"]:
        say(f"  It leaves {', '.join(impact['agents'])} with no sponsor.")


def print_row(row: Json) -> None:
    owner = row["maintainer"] or row["handle"]
    say(f"Row {row['id']}, {owner} on {row['area_name']}, is {_standing(row)}.")
    if row["is_leaving"] or row["state"] == "proposed":
        say(_PATCH_HINT)


def print_rows(rows: Sequence[Json]) -> None:
    told = (
        (
            *(row["id"], row["repository"], row["area_name"], row["maintainer"] or row["handle"]),
            *(row["role"], _standing(row), day(row["last_activity_at"])),
            ", ".join(finding["kind"] for finding in row["findings"]),
        )
        for row in reversed(rows)
    )
    headings = ["Row", "Repository", "Area", "Owner", "Role", "State", "Last activity", "Stale"]
    console().print(table(headings, told))


def areas_table(areas: Iterable[Json]) -> Table:
    told = (
        (
            *(area["id"], area["repository"], area["name"] + " (ended)" * bool(area["ended_at"])),
            " ".join(area["patterns"]) or (area["namespace"] and f"namespace {area['namespace']}"),
            *(", ".join(area["owners"]), area["approvals"]),
        )
        for area in areas
    )
    return table(["Area", "Repository", "Name", "Covers", "Owners", "Approvals"], told)


def print_rot(findings: Sequence[Json]) -> None:
    """The worst come last, where a terminal shows them."""
    for one in sorted(findings, key=lambda one: (_SEVERITIES.index(one["severity"]), one["id"])):
        where = [f"finding {one['id']}", one["repository"], one["state"] * (one["state"] != "open")]
        message = f"{one['message']} ({', '.join(filter(None, where))})"
        print_findings([{**one, "message": message}])
    if not findings:
        say("No finding is open.")


def counts_of(run: Json) -> str:
    return ", ".join(f"{count} {name}" for name, count in run["counts"].items())


def print_run(run: Json) -> None:
    for note in run["notes"]:
        say((note, "yellow"))
    name = f"{run['kind'].capitalize()} {'preview' if run['is_preview'] else 'sweep'} {run['id']}"
    say(f"{name}: {run['outcome']} ({counts_of(run) or 'no steps'}).")


def _standing(row: Json) -> str:
    note = "leaving" if row["is_leaving"] else row["ending"].replace("_", " ")
    return f"{row['state']}, {note}" if note else str(row["state"])
