"""`token …`. They need a server."""

from enum import StrEnum
from typing import Annotated

import typer

from factoryops.cli import display
from factoryops.cli.maintainers import Sponsor
from factoryops.cli.output import AsJson, print_answer, print_json, print_list, say
from factoryops.sdk import Api


class Role(StrEnum):
    VIEWER = "viewer"
    AGENT = "agent"
    DISPATCHER = "dispatcher"
    ADMIN = "admin"


commands = typer.Typer(name="token", help="Create, list and revoke API tokens.")


@commands.command("create")
def create_token(
    name: Annotated[str, typer.Argument(help="The account. A new name makes one.")],
    role: Annotated[Role, typer.Option()],
    repo: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Limit it to these repositories.")
    ] = None,
    days: Annotated[float | None, typer.Option(help="Until it expires: 90 unless given.")] = None,
    person: Annotated[bool, typer.Option("--person", help="A new account is a person's.")] = False,
    as_json: AsJson = False,
    sponsor: Sponsor = None,
    email: Annotated[
        str | None, typer.Option(help="Of a new account: the address that its commits bear.")
    ] = None,
) -> None:
    """Create a token. Its secret is shown once."""
    kind = "person" if person else "agent"
    with Api.from_environment() as api:
        token = api.tokens.create(
            name, role, repositories=repo, days=days, kind=kind, sponsor=sponsor, email=email
        )
    if as_json:
        return print_json(token)
    say(
        f"Token {token['id']} lets {name} act as {role} until {token['expires_at'][:10]}.",
        stderr=True,
    )
    return say(token["token"])


@commands.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List tokens, without their secrets."""
    with Api.from_environment() as api:
        tokens = api.tokens.all()
    if as_json:
        return print_list(tokens)
    rows = (
        (
            *(token["id"], token["name"], token["role_now"]),
            ", ".join(token["repositories"]) or "all",
            *(token["ending"], "revoked" if token["revoked_at"] else token["expires_at"][:10]),
        )
        for token in tokens
    )
    headings = ["Token", "Account", "Role", "Repositories", "Ends in", "Expires"]
    return display.print_table(headings, rows)


@commands.command("revoke")
def revoke_token(
    token: Annotated[int, typer.Argument(help="Its number in `token list`.")],
    as_json: AsJson = False,
) -> None:
    """Make a token useless at once."""
    with Api.from_environment() as api:
        revoked = api.tokens.revoke(token)
    print_answer(revoked, as_json, f"Token {token} of {revoked['name']} is revoked.")
