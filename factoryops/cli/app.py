"""The list of commands."""

from collections.abc import Callable

import typer

from factoryops.cli import (
    auditing,
    backups,
    doctor,
    entries,
    forging,
    maintainers,
    owning,
    repositories,
    reserving,
    secrets,
    serving,
    supervising,
    sweeping,
    tokens,
    work,
)
from factoryops.cli.checkout import commands as checkout
from factoryops.cli.checkout import contracts, owners
from factoryops.cli.output import reporting

Command = Callable[..., None]

_WITH_A_SERVER = "With a server"
_PANELS: dict[str, list[Command]] = {
    "On any machine": [serving.demo, serving.up, doctor.doctor, backups.backup, backups.restore],
    "In a git checkout": [checkout.init, checkout.check, checkout.restack, checkout.repair],
    _WITH_A_SERVER: [
        *(entries.submit, entries.status, entries.logs, entries.cancel, entries.retry),
        *(entries.approve, entries.prioritize, entries.pause, entries.resume, entries.report),
        *(auditing.events, serving.mcp),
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
        "connect": forging.connect,
        "show": forging.show,
        "disconnect": forging.disconnect,
    },
    ("work", "Tasks with contracts. `preflight`, `check-diff` and `schema` need no server."): {
        "import": work.import_contract,
        "list": work.list_items,
        "show": work.show,
        "dispatch": work.dispatch,
        "claim": work.claim,
        "run": supervising.run,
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
        "number": reserving.number,
        "hold": reserving.hold,
        "renew": reserving.renew,
        "release": reserving.release,
        "list": reserving.list_reservations,
    },
    ("owners", "Who answers for each path. `who` and `lint` need no server."): {
        "who": owners.who,
        "lint": owners.lint,
        "import": owning.import_file,
        "export": owning.export,
        "patch": owning.patch,
        "rows": owning.rows,
        "assign": owning.assign,
        "confirm": owning.confirm,
        "reassign": owning.reassign,
        "end": owning.end_row,
        "findings": owning.findings,
        "snooze": owning.snooze,
    },
    ("area", "What can be owned: paths, a namespace or a name."): {
        "add": owning.add_area,
        "list": owning.list_areas,
        "edit": owning.edit_area,
        "end": owning.end_area,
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
        "rot": sweeping.rot,
        "retirement": sweeping.retirement,
        "list": sweeping.list_runs,
    },
    ("notify", "Outgoing webhooks, for when something needs a person."): {
        "add": auditing.subscribe,
        "list": auditing.list_subscriptions,
        "remove": auditing.unsubscribe,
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
