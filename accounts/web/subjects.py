"""From an event's subject, such as `work-item:7`, to its row's name and page, and back."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from django.apps import apps
from django.contrib import admin
from django.http import HttpRequest

from accounts.web.display import MOST_SHOWN, link_to


class _Kind(NamedTuple):
    model: str
    # The field that the subject holds, and the one that people know the row by.
    key: str = "pk"
    name: str = "pk"


# By their labels, as most of these lie above this app.
_KINDS = {
    "account": _Kind("accounts.user", "username", "username"),
    "area": _Kind("registry.area", name="name"),
    "entry": _Kind("queues.entry", name="branch"),
    "finding": _Kind("registry.finding", name="kind"),
    "maintainer": _Kind("registry.maintainer", "handle", "handle"),
    "owner-row": _Kind("registry.ownerrow", name="handle"),
    "repository": _Kind("registry.repository", "name", "name"),
    "reservation": _Kind("queues.reservation", name="namespace"),
    "sweep": _Kind("registry.sweeprun", name="kind"),
    "token": _Kind("accounts.token", name="user__username"),
    "work-item": _Kind("workitems.workitem", name="task_id"),
}


def linked(request: HttpRequest, subjects: Iterable[str]) -> dict[str, str]:
    """A link for each that still has a page which this person may open. One query for each kind."""
    keys = defaultdict(set)
    for prefix, _colon, key in (subject.partition(":") for subject in subjects):
        if prefix in _KINDS and (_KINDS[prefix].key != "pk" or key.isdecimal()):
            keys[prefix].add(key)
    links = {}
    for prefix, wanted in keys.items():
        kind = _KINDS[prefix]
        pages = admin.site.get_model_admin(apps.get_model(kind.model))
        if not pages.has_view_permission(request):
            continue
        rows = pages.get_queryset(request).filter(**{f"{kind.key}__in": wanted})
        for pk, key, name in rows.prefetch_related(None).values_list("pk", kind.key, kind.name):
            subject = f"{prefix}:{key}"
            links[subject] = link_to(
                kind.model, pk, subject if name == key else f"{subject} {name}"
            )
    return links


def named(name: str) -> list[str]:
    """The subjects of the work items, entries, accounts and so on that go by that name."""
    found = []
    for prefix in ("account", "area", "entry", "maintainer", "repository", "work-item"):
        kind = _KINDS[prefix]
        rows = apps.get_model(kind.model).objects.filter(**{f"{kind.name}__iexact": name})
        found += [f"{prefix}:{key}" for key in rows.values_list(kind.key, flat=True)[:MOST_SHOWN]]
    entries = apps.get_model(_KINDS["entry"].model).objects.filter(work_item__task_id__iexact=name)
    return found + [f"entry:{pk}" for pk in entries.values_list("pk", flat=True)[:MOST_SHOWN]]
