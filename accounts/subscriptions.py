"""Outgoing webhooks: signed as Standard Webhooks describes, in order, and retried until taken."""

import base64
import hmac
import json
import secrets
import time
from datetime import timedelta
from typing import Any

import httpx
from django.core.serializers.json import DjangoJSONEncoder
from django.db import transaction
from django.db.models import Exists, Max, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from accounts import audit, encryption, feed
from accounts.actors import Actor
from accounts.errors import Malformed, NotAllowed, NotFound
from accounts.models import Event, Role, Subscription

# An outage has every entry wait, and again with each try. Only the first is news.
_REPEATS = Event.objects.filter(
    action="entry.waiting",
    repository=OuterRef("repository"),
    data__code=OuterRef("data__code"),
    pk__lt=OuterRef("pk"),
    at__gt=OuterRef("at") - timedelta(minutes=10),
)
TOPICS = {
    **{
        code: Q(~Exists(_REPEATS), action="entry.waiting", data__code=code)
        for code in ("target_broken", "unavailable", "internal_error")
    },
    "stalled": Q(action="queue.stalled"),
    "rewound": Q(action="queue.rewound"),
    "target_red": Q(action="queue.target_red"),
    "paused": Q(action="queue.paused"),
    "blocked": Q(action="work_item.blocked"),
}
_TIME_LIMIT_SECONDS = 10
_MOST_AT_ONCE = 10
# Longer than a round can take, so that no two run at once.
_TAKEN_FOR = timedelta(seconds=_TIME_LIMIT_SECONDS * _MOST_AT_ONCE * 3)
_LONGEST_BACKOFF_SECONDS = 3600


def visible(actor: Actor) -> QuerySet[Subscription]:
    is_allowed = actor.has(Role.ADMIN) and not actor.repositories
    return Subscription.objects.all() if is_allowed else Subscription.objects.none()


@transaction.atomic
def subscribe(actor: Actor, *, url: str) -> tuple[Subscription, str]:
    """The subscription, and the secret that signs its messages. That is never shown again."""
    _require_administrator(actor)
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    has_place = 0 < len(address.host) <= 255 and 0 <= (address.port or 0) < 2**16
    if address.scheme not in ("http", "https") or not has_place:
        raise Malformed("Give an http:// or https:// URL.", code="invalid_url")
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    row = Subscription.objects.create(
        encrypted_url=encryption.encrypt(url),
        host=address.host,
        encrypted_secret=encryption.encrypt(secret),
        cursor=Event.objects.aggregate(last=Max("pk"))["last"] or 0,
    )
    audit.record(actor, "subscription.added", row.subject, host=row.host)
    return row, secret


@transaction.atomic
def unsubscribe(actor: Actor, subscription_id: int) -> Subscription:
    _require_administrator(actor)
    if (row := Subscription.objects.filter(pk=subscription_id).first()) is None:
        raise NotFound(
            f"There is no subscription {subscription_id}.", "Run `factoryops notify list`."
        )
    audit.record(actor, "subscription.removed", row.subject, host=row.host)
    Subscription.objects.filter(pk=row.pk).delete()
    return row


def deliver() -> None:
    due = Subscription.objects.filter(due_at__lte=Now())
    for row_id in due.values_list("pk", flat=True):
        if due.filter(pk=row_id).update(due_at=Now() + _TAKEN_FOR):
            _deliver_to(Subscription.objects.filter(pk=row_id))


def _deliver_to(own: QuerySet[Subscription]) -> None:
    if (row := own.first()) is None:
        return
    horizon = max(feed.horizon(), row.cursor)
    new = Event.objects.filter(pk__gt=row.cursor, pk__lte=horizon).order_by("pk")
    news = [
        {"type": topic, **event}
        for topic, condition in TOPICS.items()
        for event in new.filter(condition).values(*feed.FIELDS)[:_MOST_AT_ONCE]
    ]
    news.sort(key=lambda event: event["id"])
    for event in news[:_MOST_AT_ONCE]:
        if problem := _post(row, event):
            pause = timedelta(seconds=min(5 * 2 ** min(row.failures, 10), _LONGEST_BACKOFF_SECONDS))
            own.update(failures=row.failures + 1, problem=problem, due_at=Now() + pause)
            return
        own.update(cursor=event["id"])
    reached = {"cursor": horizon} if len(news) < _MOST_AT_ONCE else {}
    own.update(failures=0, problem="", due_at=Now(), **reached)


def _post(row: Subscription, event: dict[str, Any]) -> str:
    """Why it was not taken, if it was not."""
    # For chat services, which show this. It holds nothing that an author has written.
    topic = event["type"].replace("_", " ")
    text = f"FactoryOps: {topic} in {event['repository']} ({event['subject']})"
    body = json.dumps({**event, "text": text}, cls=DjangoJSONEncoder).encode()
    name, now = f"event_{event['id']}", str(int(time.time()))
    try:
        url, secret = map(encryption.decrypt, (row.encrypted_url, row.encrypted_secret))
        key = base64.b64decode(secret.removeprefix("whsec_"))
        signature = base64.b64encode(hmac.digest(key, f"{name}.{now}.".encode() + body, "sha256"))
        headers = {"webhook-id": name, "webhook-timestamp": now, "Content-Type": "application/json"}
        headers["webhook-signature"] = f"v1,{signature.decode()}"
        is_local = row.host in ("127.0.0.1", "::1", "localhost")
        with httpx.stream(
            "POST",
            url,
            content=body,
            headers=headers,
            timeout=_TIME_LIMIT_SECONDS,
            trust_env=not is_local,
        ) as answer:
            return "" if answer.is_success else f"It answered {answer.status_code}."
    except (httpx.HTTPError, encryption.Undecryptable, UnicodeError) as error:
        return f"It could not be reached ({type(error).__name__})."


def _require_administrator(actor: Actor) -> None:
    actor.require(Role.ADMIN, to="change who is notified")
    if actor.repositories:
        raise NotAllowed("A token limited to some repositories cannot change who is notified.")
