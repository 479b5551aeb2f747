"""`forge …`. They need a server."""

from pathlib import Path
from typing import Annotated

import typer

from factoryops.cli.options import RepositoryName, Why
from factoryops.cli.output import AsJson, print_answer, say
from factoryops.cli.secrets import read_secret
from factoryops.sdk import Api
from factoryops.sdk.repositories import ForgeAccess, Repository

SecretFile = Annotated[
    Path | None,
    typer.Option(
        allow_dash=True,
        help="Holds the token, or the App's key. Else FACTORYOPS_FORGE_SECRET, or a prompt.",
    ),
]
AppId = Annotated[str | None, typer.Option(metavar="ID", help="Of a GitHub App.")]
ApiUrl = Annotated[str | None, typer.Option(metavar="URL", help="If it is not the usual one.")]
Project = Annotated[
    str | None, typer.Option(metavar="OWNER/NAME", help="If the remote's URL does not end in it.")
]
Bot = Annotated[str, typer.Argument(help="An App's name. `[bot]` may be left out.")]

commands = typer.Typer(name="forge", help="Connect a repository to GitHub, GitLab or Gitea.")


@commands.command()
def connect(
    name: RepositoryName,
    kind: Annotated[str, typer.Argument(help="github, gitlab or gitea.")],
    secret_file: SecretFile = None,
    app_id: AppId = None,
    api_url: ApiUrl = None,
    project: Project = None,
    label: Annotated[str | None, typer.Option(help="That queues a pull request: land.")] = None,
    poll_seconds: Annotated[float | None, typer.Option(help="Between polls when idle: 30.")] = None,
    new_webhook_secret: Annotated[bool, typer.Option("--new-webhook-secret")] = False,
    as_json: AsJson = False,
) -> None:
    """Connect a repository to GitHub, GitLab or Gitea, or replace the secret."""
    forge = access(kind, secret_file, app_id, api_url, project)
    with Api.from_environment() as api:
        repository = api.repositories.connect_forge(
            name,
            forge,
            label=label,
            poll_seconds=poll_seconds,
            new_webhook_secret=new_webhook_secret,
        )
    print_answer(repository, as_json, print_link)


@commands.command()
def show(name: RepositoryName, as_json: AsJson = False) -> None:
    """Show how a repository is connected, and any trouble. No secret is shown."""
    with Api.from_environment() as api:
        print_answer(api.repositories.get(name), as_json, print_link)


@commands.command()
def allow(name: RepositoryName, bot: Bot, as_json: AsJson = False) -> None:
    """Let an App, such as a coding agent, queue and cancel by label or comment."""
    with Api.from_environment() as api:
        print_answer(api.repositories.allow_bot(name, bot), as_json, print_link)


@commands.command()
def disallow(name: RepositoryName, bot: Bot, as_json: AsJson = False) -> None:
    """Stop heeding an App's labels and comments. What it has queued stays queued."""
    with Api.from_environment() as api:
        print_answer(api.repositories.disallow_bot(name, bot), as_json, print_link)


@commands.command()
def disconnect(name: RepositoryName, reason: Why = None, as_json: AsJson = False) -> None:
    """Forget the forge and its secrets, and cancel the entries of its pull requests."""
    with Api.from_environment() as api:
        print_answer(api.repositories.disconnect_forge(name, reason=reason), as_json, print_link)


def access(
    kind: str, file: Path | None, app_id: str | None, api_url: str | None, project: str | None
) -> ForgeAccess:
    secret = read_secret(file, "FACTORYOPS_FORGE_SECRET")
    return ForgeAccess(kind=kind, secret=secret, app_id=app_id, api_url=api_url, project=project)


def print_link(repository: Repository) -> None:
    name, link = repository["name"], repository["forge"]
    if link is None:
        return say(f"{name} is connected to no forge.")
    say(f"{name} is {link['project']} at {link['api_url']}. FactoryOps acts as {link['login']}.")
    say(f"The label `{link['label']}`, or the comment `/factoryops land`, queues a pull request.")
    if bots := link.get("allowed_bots"):
        say(f"Besides those who may write, these Apps may ask: {', '.join(bots)}.")
    if link["problem"]:
        say(("The last poll met trouble: ", "yellow"), link["problem"])
    if secret := repository.get("webhook_secret"):
        say(f"A webhook may post JSON to {link['webhook_path']} on this server, with this secret.")
        say(f"It is not shown again: {secret}")
        say(f"Now run `factoryops doctor --repo {name}`.")
    return None
