from typing import NotRequired, cast

from typing_extensions import TypedDict

from factoryops.sdk.base import Resource


class ForgeAccess(TypedDict):
    kind: str
    secret: str
    app_id: NotRequired[str | None]
    api_url: NotRequired[str | None]
    project: NotRequired[str | None]


class ForgeLink(TypedDict):
    api_url: str
    project: str
    login: str
    label: str
    webhook_path: str
    problem: str
    allowed_bots: NotRequired[list[str]]


class Repository(TypedDict):
    name: str
    url: str
    # The default one.
    target: str
    targets: list[str]
    shadow: bool
    secrets: list[str]
    # Those of them that only the resolver gets.
    resolver_secrets: NotRequired[list[str]]
    committer: NotRequired[str]
    signing_key: NotRequired[str]
    object_format: NotRequired[str]
    forge: ForgeLink | None
    # Only when it is new.
    webhook_secret: NotRequired[str]


class Removal(TypedDict):
    deleted_refs: list[str]
    to_undo: list[str]


class Repositories(Resource[Repository]):
    path = "repositories"

    def add(
        self,
        name: str,
        url: str,
        *,
        target: str | None = None,
        forge: ForgeAccess | None = None,
        shadow: bool = False,
    ) -> Repository:
        return self._create(name=name, url=url, target=target, forge=forge, shadow=shadow)

    def all(self) -> list[Repository]:
        return self._all()

    def get(self, name: str) -> Repository:
        return self._get(name)

    def add_target(self, name: str, branch: str) -> Repository:
        return self._act(name, "targets", branch=branch)

    def set_url(self, name: str, url: str) -> Repository:
        return self._act(name, "url", url=url)

    def set_identity(
        self, name: str, *, committer: str | None = None, signing_key: str | None = None
    ) -> Repository:
        """None leaves one as it is, and "" goes back to the default."""
        return self._act(name, "identity", committer=committer, signing_key=signing_key)

    def set_shadow(self, name: str, shadow: bool) -> Repository:
        return self._act(name, "shadow", shadow=shadow)

    def remove(self, name: str, *, reason: str | None = None, force: bool = False) -> Removal:
        return cast(Removal, self._act(name, "remove", reason=reason, force=force))

    def set_secret(
        self, name: str, variable: str, value: str, *, resolver: bool = False
    ) -> Repository:
        return self._act(name, "secrets", name=variable, value=value, resolver=resolver or None)

    def remove_secret(self, name: str, variable: str) -> Repository:
        return self._act(name, "secrets-remove", name=variable)

    def connect_forge(
        self,
        name: str,
        forge: ForgeAccess,
        *,
        label: str | None = None,
        poll_seconds: float | None = None,
        new_webhook_secret: bool = False,
    ) -> Repository:
        return self._act(
            name,
            "forge",
            **forge,
            label=label,
            poll_seconds=poll_seconds,
            new_webhook_secret=new_webhook_secret,
        )

    def allow_bot(self, name: str, bot: str) -> Repository:
        return self._act(name, "forge-allow", bot=bot)

    def disallow_bot(self, name: str, bot: str) -> Repository:
        return self._act(name, "forge-disallow", bot=bot)

    def disconnect_forge(self, name: str, *, reason: str | None = None) -> Repository:
        return self._act(name, "forge-disconnect", reason=reason)
