from typing import NotRequired, Unpack, cast

from typing_extensions import TypedDict

from factoryops.client import Json
from factoryops.sdk.base import Page, Resource


class Token(TypedDict):
    id: int
    name: str
    role: str
    role_now: str
    repositories: list[str]
    ending: str
    expires_at: str
    revoked_at: str | None


class NewToken(Token):
    # The secret, which no later answer holds.
    token: str


class Event(TypedDict):
    id: int
    at: str
    actor: str
    action: str
    repository: str
    subject: str
    data: Json


class EventFilter(TypedDict, total=False):
    repository: str | None
    actor: str | None
    subject: str | None
    since: str | None
    until: str | None


class Subscription(TypedDict):
    id: int
    host: str
    problem: str
    # Only when it is new.
    secret: NotRequired[str]


class Tokens(Resource[Token]):
    path = "tokens"

    def create(
        self,
        name: str,
        role: str,
        *,
        repositories: list[str] | None = None,
        days: float | None = None,
        kind: str | None = None,
        sponsor: str | None = None,
        email: str | None = None,
    ) -> NewToken:
        account = {"name": name, "kind": kind, "sponsor": sponsor, "email": email}
        token = self._create(**account, role=role, repositories=repositories, days=days)
        return cast(NewToken, token)

    def all(self) -> list[Token]:
        return self._all()

    def revoke(self, token: int) -> Token:
        return self._act(token, "revoke")


class Events(Resource[Event]):
    path = "events"

    def page(
        self,
        *,
        after: int | None = None,
        wait: float | None = None,
        limit: int | None = None,
        **only: Unpack[EventFilter],
    ) -> Page[Event]:
        """Newest first, or with `after`, oldest first."""
        return self._page(after=after, wait=wait, limit=limit, **only)


class Subscriptions(Resource[Subscription]):
    path = "subscriptions"

    def add(self, url: str) -> Subscription:
        return self._create(url=url)

    def all(self) -> list[Subscription]:
        return self._all()

    def remove(self, subscription: int) -> Subscription:
        return self._act(subscription, "remove")
