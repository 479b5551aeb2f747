"""Decide what is rotten, from what has been read. No I/O, and no clock of its own."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from accounts.errors import did_you_mean
from registry.codeowners.rules import Problem, counted
from registry.models import Area, Maintainer, OwnerRow
from registry.ownership.codeowners_export import Proposal
from registry.ownership.codeowners_import import name_of
from registry.ownership.directory import Directory
from registry.ownership.findings import ObservedRot
from registry.ownership.maintainer_selectors import Kind, People, State, has_gone
from registry.ownership.sweeps import retirement_rules
from registry.ownership.sweeps.activity import Activity
from registry.policy import ApprovalPolicy
from registry.queue_backend import Holding

_MOST_EVIDENCE = 20


def in_maintainers(
    people: People, rows: Sequence[OwnerRow], known: retirement_rules.RetirementFacts
) -> Iterator[ObservedRot]:
    rows_of = defaultdict(list)
    for row in rows:
        rows_of[row.maintainer_id].append(row)
    for maintainer in (member for member in people.everyone if not member.is_retired):
        own, edit = rows_of[maintainer.pk], f"factoryops maintainer edit {maintainer}"
        if retirement_rules.is_silent(maintainer, known):
            since = retirement_rules.last_sign_of_life(maintainer)
            message = f"{maintainer} has made no request since {since:%Y-%m-%d %H:%M} UTC."
            hint = (
                f"It will be retired. To keep it, run `factoryops maintainer vouch {maintainer}`."
            )
            yield ObservedRot(
                "owner_silent", maintainer.pk, message, hint, {"since": since}, maintainer, own
            )
        sponsor = people.sponsor_of(maintainer)
        if maintainer.kind == Kind.AGENT and not people.living([sponsor]):
            lack = f"its sponsor {sponsor} has gone" if sponsor else "it has no sponsor"
            message, hint = (
                f"Nobody answers for {maintainer}: {lack}.",
                f"Give it a sponsor. Run `{edit} --sponsor NAME`.",
            )
            yield ObservedRot(
                "sponsor_gone", maintainer.pk, message, hint, {"sponsor": sponsor}, maintainer, own
            )
        if maintainer.kind == Kind.TEAM and not people.living([maintainer]):
            message, hint = (
                f"The team {maintainer} has nobody in it.",
                f"Give it members. Run `{edit} --member NAME`.",
            )
            gone = {"gone": people.individuals(maintainer)}
            yield ObservedRot("empty_team", maintainer.pk, message, hint, gone, maintainer, own)
        if has_gone(maintainer) and own:
            message = f"The account of {maintainer} is deactivated, and they still own areas."
            hint = f"Retire them. Run `factoryops maintainer retire {maintainer} --reason TEXT`."
            yield ObservedRot(
                "owner_retired", maintainer.pk, message, hint, {"rows": len(own)}, maintainer, own
            )


def in_holding(holding: Holding, holder: Maintainer) -> ObservedRot:
    message = f"{holder} is retired, and still had {holding.description}."
    facts = {"subject": holding.subject, "repository": holding.repository}
    return ObservedRot(
        "stale_holding", holding.subject, message, "The sweep takes it back.", facts, holder
    )


def in_names(directory: Directory, ended_rows: Sequence[OwnerRow]) -> Iterator[ObservedRot]:
    """Names that stand for nobody, or for someone retired."""
    people, where = directory.people, directory.repository.name
    unknown: dict[str, list[OwnerRow]] = defaultdict(list)
    retired: dict[Maintainer, set[Area]] = defaultdict(set)
    for area in directory.areas:
        for row in (row for row in directory.rows[area.pk] if row.maintainer is None):
            unknown[row.handle.lower()].append(row)
        for owner in filter(None, map(people.named, area.written)):
            if owner.is_retired:
                retired[owner].add(area)
    for name in directory.source.policy.stewards:
        if people.named(name) is None:
            unknown.setdefault(name.lower(), [])
    handles = [member.handle for member in people.everyone]
    for name, rows in unknown.items():
        role = f"owns {_some([row.area for row in rows])}" if rows else "is named as a steward"
        message = f"{name} {role}, and is no maintainer.{did_you_mean(name.lstrip('@'), handles)}"
        hint = (
            "Make it a maintainer's alias, or add the unknown owners of the CODEOWNERS file. "
            f"Run `factoryops maintainer edit HANDLE --alias {name}`, "
            f"or `factoryops owners import --register --repo {where}`."
        )
        facts: dict[str, object] = {"handle": name, "lines": _lines([row.area for row in rows])}
        yield ObservedRot("owner_unknown", name, message, hint, facts, None, rows)
    for owner, areas in retired.items():
        ordered = sorted(areas, key=lambda area: area.position)
        message = (
            f"{directory.source.path} still names {owner}, who is retired, for {_some(ordered)}."
        )
        facts = {"retired_at": owner.state_since, "lines": _lines(ordered)}
        last = {row.area_id: row for row in ended_rows if row.maintainer_id == owner.pk}
        rows = [last[area.pk] for area in ordered if area.pk in last]
        yield ObservedRot(
            "owner_retired", owner.pk, message, _patch_hint(directory), facts, owner, rows
        )


def in_rows(directory: Directory, activity: Activity, now: datetime) -> Iterator[ObservedRot]:
    policy = directory.source.policy
    for row in directory.all_rows:
        owner = row.maintainer
        if owner is None or row.state != OwnerRow.State.ACTIVE or owner.state == State.AWAY:
            continue
        confirmed, last = row.confirmed_at or row.created_at, activity.of_row(row)
        hint = f"If it still holds, run `factoryops owners confirm {row.pk}`."
        days = policy.agent_inactive_days if owner.kind == Kind.AGENT else policy.inactive_days
        start = now - timedelta(days=days)
        # Coming back restarts the clocks. Being added does not: git knows them from before.
        returned = owner.active_since if owner.active_since > owner.created_at else None
        is_quiet = max(filter(None, [confirmed, last, returned])) < start
        is_judged = row.role != OwnerRow.Role.WATCHER and activity.known_since <= start
        changes = activity.changes_in(row.area, start)
        if is_quiet and is_judged and changes and activity.is_recognizable(owner):
            message = (
                f"{owner} has done nothing in {row.area} for {days} days, in which it had "
                f"{counted(changes, 'change')}."
            )
            new_owners = activity.successors(row.area)
            facts = {"last_activity_at": last, "changes": changes, "successors": new_owners}
            advice = f"{hint} Otherwise reassign it.{_suggest(new_owners)}"
            yield ObservedRot("owner_inactive", row.pk, message, advice, facts, owner, [row])
        if now - confirmed > timedelta(days=policy.confirm_days):
            message = f"Nobody has confirmed {owner} for {row.area} since {confirmed:%Y-%m-%d}."
            yield ObservedRot(
                "unconfirmed", row.pk, message, hint, {"confirmed_at": confirmed}, owner, [row]
            )


def in_areas(directory: Directory, activity: Activity) -> Iterator[ObservedRot]:
    for area in directory.areas:
        named, living = directory.named_approvers(area), directory.living_owners(area)
        if area.namespace and area.namespace not in directory.source.namespaces:
            message = f"The area {area} is for the namespace {area.namespace}, which is gone."
            hint = f"Run `factoryops area end {area.pk}`."
            yield ObservedRot(
                "dead_pattern", area.pk, message, hint, {"area": area.pk}, None, named
            )
        # An unknown name is told of once, and not again for each of its areas.
        is_unclear = any(row.maintainer is None for row in named)
        if is_unclear or area.is_exclusion or (area.is_unowned_by_design and not named):
            continue
        new_owners = activity.successors(area)
        hint = f"Run `factoryops owners assign {area.pk} HANDLE`.{_suggest(new_owners)}"
        facts = {"area": area.pk, "owners": living, "successors": new_owners}
        answerable = {
            owner.sponsor_id or owner.pk if owner.kind == Kind.AGENT else owner.pk
            for owner in living
        }
        if not living:
            facts["fallback"] = fallback = directory.approvers(area).fallback
            message = f"{area} has no living owner, so it falls to the {fallback}."
            yield ObservedRot("orphaned_area", area.pk, message, hint, facts)
        elif len(living) < area.approvals:
            message = f"{area} needs {area.approvals} approvals, and has only {_some(living)}."
            yield ObservedRot("quorum_unreachable", area.pk, message, hint, facts)
        elif len(answerable) == 1:
            shared = ", for whom one sponsor answers" * (len(living) > 1)
            message = f"{area} hangs on {_some(living)}{shared}."
            yield ObservedRot("single_owner", area.pk, message, hint, facts)


def in_rules(directory: Directory, problems: Sequence[Problem]) -> Iterator[ObservedRot]:
    areas = {area.line: area for area in directory.areas if area.is_in_file}
    for problem in problems:
        facts: dict[str, object] = {"file": directory.source.path, "line": problem.line or None}
        rule, area = problem.rule, areas.get(problem.line) or directory.area_of(problem.rule)
        facts |= {"rule": name_of(rule)} if rule else {}
        rows = directory.rows[area.pk] if area and rule else []
        yield ObservedRot(
            problem.code, problem.subject, problem.message, problem.hint, facts, None, rows
        )


def in_policy(directory: Directory, policy: ApprovalPolicy) -> Iterator[ObservedRot]:
    namespaces, areas = directory.source.namespaces, [area.name for area in directory.areas]
    unknown = [
        ("areas", name, areas) for name in policy.areas if not directory.areas_matching(name)
    ]
    unknown += [("namespaces", n, namespaces) for n in policy.namespaces if n not in namespaces]
    for key, name, known in unknown:
        if name != "*":
            message = f"`approvals.{key}` names {name!r}, which does not exist."
            hint = "Until .factoryops.toml is corrected, every entry needs a steward's approval."
            yield ObservedRot(
                "invalid_rule", (key, name), message + did_you_mean(name, known), hint
            )


def in_export(directory: Directory, proposal: Proposal) -> Iterator[ObservedRot]:
    if not directory.source.follows_file and (proposal.notes or not proposal.is_empty):
        message = " ".join(
            [f"{proposal.path} does not say what the registry says.", *proposal.notes]
        )
        facts = {"file": proposal.path, "diff": proposal.diff[:20_000]}
        yield ObservedRot("file_drift", "export", message, _patch_hint(directory), facts)


def _patch_hint(directory: Directory) -> str:
    command = f"factoryops owners patch --repo {directory.repository}"
    return f"Queue the patch of the CODEOWNERS file. Run `{command}`, then add `--queue`."


def _suggest(new_owners: Sequence[dict[str, object]]) -> str:
    names = (
        f"{new_owner.get('maintainer') or new_owner['author']} ({new_owner['changes']})"
        for new_owner in new_owners
    )
    return f" It is changed most by {', '.join(names)}." if new_owners else ""


def _some(things: Sequence[object]) -> str:
    rest = f" and {len(things) - 3} more" if len(things) > 3 else ""
    return ", ".join(map(str, things[:3])) + rest


def _lines(areas: Sequence[Area]) -> list[int]:
    return [area.line for area in areas if area.line][:_MOST_EVIDENCE]
