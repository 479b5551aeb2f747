"""Other names for the `token …` and `repo …` commands, which programs may have imported."""

from factoryops.cli.options import RepositoryName
from factoryops.cli.repositories import Url, add_repository, add_target, list_repositories, set_url
from factoryops.cli.tokens import Role, create_token, list_tokens, revoke_token

__all__ = [
    "RepositoryName",
    "Role",
    "Url",
    "add_repository",
    "add_target",
    "create_token",
    "list_repositories",
    "list_tokens",
    "revoke_token",
    "set_url",
]
