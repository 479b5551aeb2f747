"""Whether a repository is set up on its forge as its config needs."""

from collections.abc import Callable, Iterable, Iterator
from typing import assert_never

from queues.engine.config import QueueConfig
from queues.engine.findings import listing
from queues.models import Queue
from queues.pulls import checks, gitlab_triggers, teams, triggers
from queues.pulls.branch_rules import Mergeability
from registry.connections import forge_of, link_of, mirror_of
from registry.diagnosis import Check
from registry.models import ForgeLink
from registry.ownership.directory import Directory
from registry.remotes.forges.protocol import Forge
from registry.remotes.forges.pushers import pusher_of
from registry.remotes.forges.types import ForgeError, Landing, Outcome, RequiredCheck
from registry.remotes.tree import Tree


def diagnose(queue: Queue, config: QueueConfig, tree: Tree) -> Iterator[Check]:
    repository, branch = queue.target.repository, queue.target.branch
    if (link := link_of(repository)) is None:
        hint = f"Run `factoryops forge connect {repository} KIND`."
        if config.needs_forge:
            yield Check("forge", "error", "The config needs a forge, and none is connected.", hint)
        else:
            yield Check("forge", "not checked", "None is connected, so this is plain git.")
        return
    forge = forge_of(link)
    yield Check(
        "forge",
        "warning" if link.problem else "ok",
        f"{link}, as {link.login}. {link.problem}".strip(),
    )
    yield from _tried("permissions", lambda: forge.diagnose(_landing(link, branch, config)))
    yield from _tried("rules", lambda: _rules(forge, branch, config))
    yield from _tried("checks", lambda: _results(forge, branch, config, tree.revision))
    yield from _tried("teams", lambda: _teams(queue, forge))
    if config.checks:
        staging = f"{queue.staging_prefix}1-1"
        needed = {*config.checks} - {*config.skippable_checks}
        match forge.ci_syntax:
            case "actions":
                yield triggers.check(tree, staging, forge.workflow_folders, needed)
            case "gitlab-ci":
                yield gitlab_triggers.check(tree, staging, needed)
            case unknown:
                assert_never(unknown)
        yield from _tried("staging", lambda: _staging_rules(forge, staging))
    yield from _tried("webhook", lambda: _webhook(link, forge))


def _landing(link: ForgeLink, branch: str, config: QueueConfig) -> Landing:
    pushes = not config.merges_on_forge
    return Landing(
        branch,
        pushes=pushes,
        squashes=config.method == "squash",
        signs=bool(link.repository.signing_key),
        checks=config.checks,
        pusher=pusher_of(mirror_of(link.repository), link.access, link.login) if pushes else None,
    )


def _tried(name: str, examine: Callable[[], Iterable[Check]]) -> Iterator[Check]:
    try:
        yield from examine()
    except ForgeError as error:
        hint = "Give it the permissions that the forge's page of the manual lists."
        yield Check(name, "not checked" if name == "webhook" else "error", str(error), hint)


def _rules(forge: Forge, branch: str, config: QueueConfig) -> Iterator[Check]:
    rules = forge.rules(branch)
    if (
        wait := Mergeability(rules).wait(config, (), is_vouched_for=False)
    ) and wait.code == "unavailable":
        yield Check("rules", "error", wait.message, wait.hint)
        return
    names = [required.name for required in rules.checks]
    required = f"approvals: {rules.approvals}; checks: {listing(names) or 'none'}"
    yield Check(
        "rules", "ok", f"FactoryOps holds each pull request to those of {branch} ({required})."
    )
    if rules.others and not config.merges_on_forge:
        detail = (
            f"A push bypasses these, which FactoryOps does not enforce: {listing(rules.others)}."
        )
        yield Check("rules", "warning", detail, 'To keep them, set `land = "pull-request"`.')
    if rules.limits_mergers:
        detail = "Only some may merge there, but anyone who may write can ask FactoryOps to."
        yield Check("rules", "warning", detail, "Require those people's approval, as its owners.")
    if rules.needs_fresh_approvals and config.merges_on_forge:
        detail = (
            "A renumbered pull request loses its approvals, and holds up the queue for new ones."
        )
        yield Check("rules", "warning", detail, 'Keep stale approvals, or set `land = "push"`.')
    if names and not (config.checks or config.verify):
        detail = "Checks are required of pull requests, but nothing tests what would land."
        yield Check("rules", "warning", detail, "Name them as `checks` in .factoryops.toml.")


def _results(forge: Forge, branch: str, config: QueueConfig, tip: str) -> Iterator[Check]:
    """What CI has said of the target's tip, it is likely to say of other commits."""
    tied = [check for check in forge.rules(branch).checks if check.app]
    found = forge.results(tip) if tied or config.checks else []
    own = checks.judge(map(RequiredCheck, config.checks), found, config.skippable_checks)
    if skipped := checks.having(Outcome.SKIPPED, own):
        detail = f"CI skipped {listing(result.name for result in skipped)} on {branch}."
        yield Check("checks", "warning", f"{detail} A candidate must pass it.", checks.SKIPPED_HINT)
    posted = {result.name.casefold() for result in found}
    for result in checks.having(Outcome.MISSING, checks.judge(tied, found)):
        if result.name.casefold() in posted:
            detail = f"On {branch}, {result.name} is not known to come from the App {result.app}."
            hint = "Tie the rule to the App that posts it, or to none. A private App needs a logo."
            yield Check("checks", "warning", detail, hint)


def _teams(queue: Queue, forge: Forge) -> Iterator[Check]:
    if not (queue.approval_policy or forge.rules(queue.target.branch).needs_owners):
        return
    directory = Directory(queue.target.repository)
    named = teams.named(directory, {area.pk for area in directory.areas})
    members = {team: forge.members_of(team) for team in named}
    if hidden := [team for team, logins in members.items() if logins is None]:
        detail = f"The forge does not show who is in {listing(hidden)}."
        hint = "Check the names, and let FactoryOps read the organization's members."
        yield Check("teams", "warning", f"{detail} Only the registry's members count.", hint)
    elif known := [team for team, logins in members.items() if logins]:
        yield Check("teams", "ok", f"The forge shows who is in {listing(known)}.")


def _staging_rules(forge: Forge, staging: str) -> Iterator[Check]:
    if forge.restricts(staging):
        hint = "Leave `factoryops/staging/**` out of that rule."
        yield Check("staging", "warning", "A branch rule covers staging branches.", hint)
    else:
        yield Check("staging", "ok", "No rule that can be seen covers staging branches.")


def _webhook(link: ForgeLink, forge: Forge) -> Iterator[Check]:
    slow = f"Until then, news takes up to {link.poll_seconds:g} s."
    if last := link.deliveries.order_by("received_at").last():
        yield Check(
            "webhook", "ok", f"The last one came on {last.received_at:%Y-%m-%d at %H:%M} UTC."
        )
    elif any(f"{url.rstrip('/')}/".endswith(link.webhook_path) for url in forge.webhook_urls()):
        hint = f"Check its secret, and that the forge can reach this server. {slow}"
        yield Check(
            "webhook",
            "warning",
            "There is one, but nothing with the secret has come from it.",
            hint,
        )
    else:
        hint = f"Add one that posts JSON to {link.webhook_path} on this server. {slow}"
        yield Check("webhook", "warning", "There is none, so FactoryOps only polls.", hint)
