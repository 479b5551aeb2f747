"""The forges that FactoryOps knows. To add one, write its class and list it here."""

from collections.abc import Mapping

from registry.remotes.forges.gitea import Gitea
from registry.remotes.forges.github import GitHub
from registry.remotes.forges.gitlab import GitLab
from registry.remotes.forges.http import Quota
from registry.remotes.forges.protocol import Forge
from registry.remotes.forges.types import Access

FORGES: Mapping[str, type[Forge]] = {GitHub.kind: GitHub, Gitea.kind: Gitea, GitLab.kind: GitLab}


def client(access: Access, secret: str, quota: Quota | None = None) -> Forge:
    return FORGES[access.kind](access, secret, quota or Quota())
