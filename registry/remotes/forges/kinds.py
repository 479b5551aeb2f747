from registry.remotes.forges.gitea import Gitea
from registry.remotes.forges.github import GitHub
from registry.remotes.forges.http import Quota
from registry.remotes.forges.protocol import Forge
from registry.remotes.forges.types import Access


def client(access: Access, secret: str, quota: Quota | None = None) -> Forge:
    return (GitHub if access.kind == "github" else Gitea)(access, secret, quota or Quota())
