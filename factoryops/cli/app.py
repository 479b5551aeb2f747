"""The list of commands."""

from collections.abc import Callable

import typer

from factoryops.cli import (
    backups,
    doctor,
    entries,
    events,
    forges,
    maintainers,
    notifications,
    ownership,
    repositories,
    reservations,
    secrets,
    servers,
    sweeps,
    tokens,
    work,
    work_run,
)
from factoryops.cli.checkout import commands as checkout
from factoryops.cli.checkout import contracts, owners
from factoryops.cli.output import reporting

Command = Callable[..., None]

_WITH_A_SERVER = "With a server"
_PANELS: dict[str, list[Command]] = {
    "On any machine": [servers.demo, servers.up, doctor.doctor, backups.backup, backups.restore],
    "In a git checkout": [checkout.init, checkout.check, checkout.restack, checkout.repair],
    _WITH_A_SERVER: [
        *(entries.submit, entries.status, entries.logs, entries.cancel, entries.retry),
        *(entries.approve, entries.prioritize, entries.pause, entries.resume, entries.report),
        *(events.events, servers.mcp),
    ],
}
_GROUPS: dict[tuple[str, str], dict[str, Command]] = {
    ("repo", "Register repositories and their targets."): {
        "add": repositories.add_repository,
        "list": repositories.list_repositories,
        "add-target": repositories.add_target,
        "set-url": repositories.set_url,
        "shadow": repositories.set_shadow,
        "remove": repositories.remove_repository,
    },
    ("secret", "Variables for installing a repository's private packages."): {
        "set": secrets.set_secret,
        "list": secrets.list_secrets,
        "remove": secrets.remove_secret,
    },
    ("forge", "Connect a repository to GitHub or Gitea."): {
        "connect": forges.connect,
        "show": forges.show,
        "disconnect": forges.disconnect,
    },
    ("work", "Tasks with contracts. `preflight`, `check-diff` and `schema` need no server."): {
        "import": work.import_contract,
        "list": work.list_items,
        "show": work.show,
        "dispatch": work.dispatch,
        "claim": work.claim,
        "run": work_run.run,
        "renew": work.renew,
        "callback": work.callback,
        "release": work.release,
        "block": work.block,
        "reopen": work.reopen,
        "cancel": work.cancel,
        "preflight": contracts.preflight,
        "check-diff": contracts.check_diff,
        "schema": contracts.schema,
    },
    ("reserve", "Reserve numbers, and hold namespaces."): {
        "number": reservations.number,
        "hold": reservations.hold,
        "renew": reservations.renew,
        "release": reservations.release,
        "list": reservations.list_reservations,
    },
    ("owners", "Who answers for each path. `who` and `lint` need no server."): {
        "who": owners.who,
        "lint": owners.lint,
        "import": ownership.import_file,
        "export": ownership.export,
        "patch": ownership.patch,
        "rows": ownership.rows,
        "assign": ownership.assign,
        "confirm": ownership.confirm,
        "reassign": ownership.reassign,
        "end": ownership.end_row,
        "findings": ownership.findings,
        "snooze": ownership.snooze,
    },
    ("area", "What can be owned: paths, a namespace or a name."): {
        "add": ownership.add_area,
        "list": ownership.list_areas,
        "edit": ownership.edit_area,
        "end": ownership.end_area,
    },
    ("maintainer", "People, teams and agents, and their retirement."): {
        "add": maintainers.add,
        "list": maintainers.list_maintainers,
        "show": maintainers.show,
        "edit": maintainers.edit,
        "heartbeat": maintainers.heartbeat,
        "away": maintainers.away,
        "vouch": maintainers.vouch,
        "retire": maintainers.retire,
        "reinstate": maintainers.reinstate,
    },
    ("sweep", "Run the rot or the retirement sweep now."): {
        "rot": sweeps.rot,
        "retirement": sweeps.retirement,
        "list": sweeps.list_runs,
    },
    ("notify", "Outgoing webhooks, for when something needs a person."): {
        "add": notifications.subscribe,
        "list": notifications.list_subscriptions,
        "remove": notifications.unsubscribe,
    },
    ("token", "Create, list and revoke API tokens."): {
        "create": tokens.create_token,
        "list": tokens.list_tokens,
        "revoke": tokens.revoke_token,
    },
}

app = typer.Typer(
    help="Land parallel branches, with migrations numbered as they land.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(reporting(command))
for (group_name, summary), members in _GROUPS.items():
    group = typer.Typer(help=summary, no_args_is_help=True)
    app.add_typer(group, name=group_name, rich_help_panel=_WITH_A_SERVER)
    for name, command in members.items():
        group.command(name)(reporting(command))
