"""How pages show a time and link an object. Every template has these without loading them."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet
from django.template import Library
from django.urls import reverse
from django.utils.formats import localize
from django.utils.html import format_html, format_html_join
from django.utils.timesince import timesince
from django.utils.timezone import localtime, now

from accounts.codes import explanation

MOST_SHOWN = 200

# A flag by itself, or a command with flags whose work a page does too.
_FLAG = re.compile(r"`--[a-z]|`factoryops (maintainer|owners|resume|retry|sweep|token) [^`]*--")

register = Library()
register.filter(explanation)


@register.filter
def without_flags(words: str) -> str:
    """Leave out the sentences that help only at a terminal. The first says what is wrong."""
    first, *others = re.split(r"(?<=\.)(?= )", words)
    return "".join([first, *(other for other in others if not _FLAG.search(other))]).strip()


@register.filter
def moment(at: datetime | None) -> str:
    if not at:
        return "-"
    return format_html('<time datetime="{}">{}</time>', at.isoformat(), localize(localtime(at)))


@register.filter
def ago(at: datetime) -> str:
    """For what has happened lately. Pointing at it shows the moment."""
    words = "just now" if now() - at < timedelta(minutes=1) else f"{timesince(at, depth=1)} ago"
    shown = (at.isoformat(), localize(localtime(at)), words)
    return format_html('<time datetime="{}" title="{}">{}</time>', *shown)


def page_of(row: Any) -> str:
    return _page(row._meta.label_lower, row.pk)


@register.filter
def link(row: Any, label: object = None) -> str:
    return link_to(row._meta.label_lower, row.pk, label or row)


@register.simple_tag
def link_to(model: str, key: object, label: object = None) -> str:
    """For a row of which only the id is at hand. `model` is such as `queues.entry`."""
    name = label or f"{model.partition('.')[2].capitalize()} {key}"
    return format_html('<a href="{}">{}</a>', _page(model, key), name)


def links(rows: QuerySet[Any], label: Callable[[Any], str] = str) -> str:
    shown = ([link(row, label(row))] for row in rows[:MOST_SHOWN])
    return format_html_join("", "<div>{}</div>", shown) or "-"


def _page(model: str, key: object) -> str:
    return reverse(f"admin:{model.replace('.', '_')}_change", args=[key])
