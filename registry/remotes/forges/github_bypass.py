"""Whether GitHub's rulesets and classic protection let a landing be pushed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from registry.diagnosis import Check
from registry.remotes.forges import bypass
from registry.remotes.forges.github_rules import HARMLESS
from registry.remotes.forges.rest import Json
from registry.remotes.forges.types import OWN_STATUS, Landing

_GROUPS = ("RepositoryRole", "Team", "OrganizationAdmin")


@dataclass(frozen=True)
class Account:
    """Of whoever pushes. A deploy key has no login."""

    login: str = ""
    id: int | None = None
    # None if that cannot be told.
    is_admin: bool | None = None


def check(
    landing: Landing,
    account: Account,
    rules: Sequence[Json],
    read_ruleset: Callable[[int], Json],
    classic: Json,
) -> Check:
    binding = {rule["ruleset_id"] for rule in rules if not _is_met(rule, landing)}
    found = [_ruleset(landing, account, read_ruleset(number)) for number in sorted(binding)]
    faults = [*filter(None, found), *_classic(landing, account, classic)]
    return min(faults, key=lambda fault: fault.status != "error", default=bypass.allowed(landing))


def _is_met(rule: Json, landing: Landing) -> bool:
    """Whether the commit that lands satisfies it, with no bypass."""
    if rule["type"] == "required_status_checks":
        return not _not_run(rule["parameters"]["required_status_checks"], landing)
    met = {"required_linear_history": landing.squashes, "required_signatures": landing.signs}
    return met.get(rule["type"], rule["type"] in HARMLESS)


def _not_run(required: Iterable[Json], landing: Landing) -> list[str]:
    run = {name.casefold() for name in landing.checks} - {OWN_STATUS}
    return [check["context"] for check in required if check["context"].casefold() not in run]


def _ruleset(landing: Landing, account: Account, ruleset: Json) -> Check | None:
    rule, mend = f"the ruleset {ruleset['name']}", 'Put it on the bypass list, as "Always allow".'
    if (pusher := landing.pusher) is None:
        may = ruleset.get("current_user_can_bypass") in ("always", "exempt")
        return None if may else bypass.refused(landing, rule, mend)
    # GitHub shows the list only to those who may edit it.
    if "bypass_actors" not in ruleset:
        return bypass.unsure(landing, rule, mend)
    actors = {
        (actor["actor_type"], actor.get("actor_id"))
        for actor in ruleset["bypass_actors"]
        if actor.get("bypass_mode") != "pull_request"
    }
    if (("DeployKey", None) if pusher.is_deploy_key else ("User", account.id)) in actors:
        return None
    could = any(kind in _GROUPS or pusher.is_unknown for kind, _id in actors)
    return (bypass.unsure if could else bypass.refused)(landing, rule, mend)


def _classic(landing: Landing, account: Account, classic: Json) -> Iterator[Check]:
    binds_admins = (classic.get("enforce_admins") or {}).get("enabled")
    if account.is_admin and not binds_admins:
        return
    fault = bypass.refused if binds_admins or account.is_admin is False else bypass.unsure
    # No list lets anyone past these two.
    if names := _not_run((classic.get("required_status_checks") or {}).get("checks", ()), landing):
        rule = f"the branch's protection, which wants {', '.join(names)} on that very commit"
        yield fault(landing, rule, "Name them as `checks`, or require them in a ruleset instead.")
    if (classic.get("required_signatures") or {}).get("enabled") and not landing.signs:
        rule = "the branch's protection, which wants signed commits"
        yield fault(landing, rule, "Give FactoryOps a signing key.")
    lists = {} if account.is_admin else {"push": classic.get("restrictions")}
    if (reviews := classic.get("required_pull_request_reviews")) is not None:
        lists["bypass pull requests"] = reviews.get("bypass_pull_request_allowances", {})
    for right, listed in lists.items():
        if listed is not None and account.login.casefold() not in _logins(listed):
            could_be_in_team = listed.get("teams") and not account.login.endswith("[bot]")
            could = could_be_in_team or (landing.pusher and landing.pusher.is_unknown)
            mend = f"Name it among those who may {right}."
            yield (bypass.unsure if could else fault)(landing, "the branch's protection", mend)


def _logins(listed: Json) -> set[str]:
    apps = (f"{app['slug']}[bot]" for app in listed.get("apps", ()))
    return set(map(str.casefold, (*(user["login"] for user in listed.get("users", ())), *apps)))
