"""Turn labels and comments into entries. Each request is acted on once."""

import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from django.contrib.auth.hashers import make_password
from django.db import transaction

from accounts import audit
from accounts.actors import SERVICE, Actor
from accounts.errors import NotAllowed, Refusal, TryLater
from accounts.models import Role, User
from queues.engine.findings import Finding, printable
from queues.landing import task_queues, transitions
from queues.models import PullRequest
from queues.pulls import syncing
from queues.pulls.gate import PullRequestGate
from queues.services import submissions
from registry.forge_links import bot_name
from registry.models import ForgeLink
from registry.ownership.maintainer_selectors import People
from registry.remotes.forges.protocol import Forge
from registry.remotes.forges.types import Comment, ForgeError, LabelEvent, Pull

_COMMAND = re.compile(r"\s*/factoryops[ \t]+(land|cancel)[ \t]*(?:[\r\n]|$)", re.IGNORECASE)
# A forge's times have whole seconds, and its clock is not ours.
_SLACK = timedelta(seconds=5)


class Intake:
    def __init__(self, link: ForgeLink, forge: Forge) -> None:
        self._link, self._forge, self._repository = link, forge, link.repository

    def run(self, guard: Callable[[Callable[[], None]], bool]) -> None:
        """`guard` keeps one pull request's trouble from the others, and says if all went well."""
        link = self._link
        # Read first, so that each one's pull request is in the list.
        comments = self._forge.comments_since(link.comments_read_to - _SLACK)
        pulls = {pull.number: pull for pull in self._forge.pulls()}
        commands = (
            comment
            for comment in sorted(comments, key=lambda comment: comment.id)
            if comment.number in pulls and comment.created_at >= link.connected_at - _SLACK
        )
        done = [
            guard(partial(self._run_command, comment, pulls[comment.number]))
            for comment in commands
        ]
        if comments and all(done):
            latest = max(link.comments_read_to, *(comment.updated_at for comment in comments))
            ForgeLink.objects.filter(pk=link.pk).update(comments_read_to=latest)
        for _number, pull in sorted(pulls.items()):
            if pull.has_label(link.label):
                guard(partial(self._handle_label, pull))

    def _run_command(self, comment: Comment, pull: Pull) -> None:
        command = _COMMAND.match(comment.body)
        # A stranger gets no answer, or anyone could have FactoryOps write.
        if not (command and self._may_ask(comment)):
            return
        if comment.id <= (row := self._row(pull)).last_command:
            return
        if command[1].lower() == "land":
            self._queue(row, comment, last_command=comment.id)
        else:
            self._cancel(row, comment, pull)

    def _handle_label(self, pull: Pull) -> None:
        row, label = self._row(pull), self._link.label
        if (labelling := self._forge.labelling(pull.number, label)) is None:
            return
        if labelling.id > row.last_labelling:
            self._queue(row, labelling, last_labelling=labelling.id, is_held_by_label=True)
        elif not (self._repository.is_shadow or row.entries.live() or _has_landed(row, pull)):
            # So that adding it again is a new request.
            self._forge.remove_label(pull.number, label)

    def _may_ask(self, request: Comment | LabelEvent) -> bool:
        if request.is_by_bot and bot_name(request.login) in self._link.allowed_bots:
            return True
        return bool(request.login) and self._forge.may_write(request.login)

    def _queue(self, row: PullRequest, request: Comment | LabelEvent, **taken: int) -> None:
        login = request.login
        try:
            if not self._may_ask(request):
                command = f"factoryops forge allow {self._repository} {shlex.quote(login)}"
                hint = f"An administrator can run `{command}`." * request.is_by_bot
                message = f"{login} may not write to the repository, so cannot land on it."
                raise NotAllowed(message, hint)
            actor = self._actor(login)
            pinned = submissions.pin(
                actor, PullRequestGate(), repository=self._repository.name, pull_request=row.number
            )
            with transaction.atomic():
                submissions.submit(actor, replace(pinned, is_from_forge=True))
                syncing.count_request(row, refusal=None, cancelled_by="", **taken)
        except TryLater as outage:
            raise ForgeError(str(outage)) from None
        except Refusal as refusal:
            refused = transitions.as_reason(Finding(refusal.code, str(refusal), refusal.hint))
            with transaction.atomic():
                # What is told of a live entry matters more.
                shown = None if row.entries.live().exists() else refused
                syncing.count_request(row, refusal=shown, **(taken | {"is_held_by_label": False}))
                where: dict[str, Any] = {"repository": self._repository.name, "number": row.number}
                subject, by = self._repository.subject, printable(login)
                audit.record(SERVICE, "pull_request.refused", subject, by=by, **where, **refused)

    def _cancel(self, row: PullRequest, comment: Comment, pull: Pull) -> None:
        # A label that has yet to be heeded is cancelled too.
        label = self._link.label
        labelling = self._forge.labelling(pull.number, label) if pull.has_label(label) else None
        taken = {"last_labelling": labelling.id} if labelling else {}
        syncing.count_request(
            row, cancelled_by=comment.login[:255], last_command=comment.id, **taken
        )
        task_queues.poll_soon(self._repository.pk)

    def _row(self, pull: Pull) -> PullRequest:
        row, is_new = self._repository.pull_requests.get_or_create(number=pull.number)
        if is_new:
            syncing.remember(row, pull)
        return row

    def _actor(self, login: str) -> Actor:
        """With an agent's role, whatever else the account may do: only the forge vouches for it."""
        known = People().named(f"@{login}")
        account = known.account if known else None
        if account is None:
            name = re.sub(r"[^\w.+-]", "_", login.lower())[:140] + f"@{self._link.kind}"
            with transaction.atomic():
                defaults = {"password": make_password(None)}
                account, is_new = User.objects.get_or_create(username=name, defaults=defaults)
                if is_new:
                    audit.record(SERVICE, "account.created", account.subject, kind=account.kind)
        if not account.is_active or (known and known.is_retired):
            raise NotAllowed(f"{login} is retired or deactivated in FactoryOps.")
        return Actor(account, Role.AGENT, frozenset([self._repository.name]))


def _has_landed(row: PullRequest, pull: Pull) -> bool:
    return row.entries.landed().filter(head_sha=pull.head).exists()
