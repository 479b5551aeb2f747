"""What GitHub's API and Gitea's have in common."""

import hmac
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, ClassVar
from urllib.parse import quote

from registry.remotes.forges.http import Api, Tokens
from registry.remotes.forges.protocol import StatusState
from registry.remotes.forges.types import (
    OWN_STATUS,
    Blocker,
    Comment,
    Pull,
    Refused,
    Review,
    Webhook,
)
from registry.remotes.git import Person

Json = dict[str, Any]

FORBIDDEN, NOT_FOUND = 403, 404


class RestForge(ABC):
    has_subgroups: ClassVar[bool] = False

    def __init__(self, api: Api, tokens: Tokens, project: str) -> None:
        self._api, self._tokens, self._repo = api, tokens, f"/repos/{project}"
        self._writers: dict[str, bool] = {}
        self._open: list[Pull] | None = None

    @abstractmethod
    def _each(self, path: str, within: str = "", **query: Any) -> Iterator[Json]:
        """The rows of all pages of a list under the repository. `within` is the key of its rows."""

    @staticmethod
    def pull_ref(number: int) -> str:
        return f"refs/pull/{number}/head"

    @staticmethod
    def read_webhook(headers: Mapping[str, str], body: bytes, secret: str) -> Webhook | None:
        """Gitea sends GitHub's headers too."""
        signature, delivery_id, event = (
            header(headers, name)
            for name in ("X-Hub-Signature-256", "X-GitHub-Delivery", "X-GitHub-Event")
        )
        expected = f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
        return Webhook(delivery_id, event) if hmac.compare_digest(expected, signature) else None

    def login(self) -> str:
        return str(self._api.get("/user")["login"])

    def identity(self) -> Person | None:
        return None

    def git_credential(self) -> str:
        return f"x-access-token:{segment(self._tokens.current())}"

    def pulls(self) -> list[Pull]:
        self._open = list(map(self._pull, self._each("/pulls", state="open")))
        return self._open

    def pulls_of_same_commit(self, pull: Pull) -> list[int]:
        return twins_of(pull, self._open or self.pulls())

    def blockers(self, number: int) -> list[Blocker]:
        return []

    def pull(self, number: int) -> Pull:
        return self._pull(self._api.get(f"{self._repo}/pulls/{number}"))

    def open_pull(self, branch: str, *, into: str, title: str, body: str) -> Pull:
        fields = {"head": branch, "base": into, "title": title, "body": body}
        return self._pull(self._api.send("POST", f"{self._repo}/pulls", **fields))

    def may_write(self, login: str) -> bool:
        if login not in self._writers:
            answer = {"permission": "none"}
            with ignoring_status(NOT_FOUND):
                answer = self._api.get(f"{self._repo}/collaborators/{segment(login)}/permission")
            self._writers[login] = answer["permission"] in ("write", "admin", "owner")
        return self._writers[login]

    def comments_since(self, moment: datetime) -> list[Comment]:
        since = f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        return list(map(_comment, self._each("/issues/comments", since=since)))

    def comments_on(self, number: int) -> list[Comment]:
        return list(map(_comment, self._each(f"/issues/{number}/comments")))

    def write_comment(self, number: int, body: str, replacing: int | None) -> int:
        if replacing:
            with ignoring_status(NOT_FOUND):
                self._api.send("PATCH", f"{self._repo}/issues/comments/{replacing}", body=body)
                return replacing
        made = self._api.send("POST", f"{self._repo}/issues/{number}/comments", body=body)
        return int(made["id"])

    def set_status(self, commit: str, state: StatusState, description: str) -> None:
        fields = {"state": state, "context": OWN_STATUS, "description": description[:140]}
        self._api.send("POST", f"{self._repo}/statuses/{commit}", **fields)

    def close(self, number: int) -> None:
        self._api.send("PATCH", f"{self._repo}/pulls/{number}", state="closed")

    def webhook_urls(self) -> list[str]:
        return [hook["config"].get("url", "") for hook in self._each("/hooks") if hook["active"]]

    def _pull(self, row: Json) -> Pull:
        head, base = row["head"], row["base"]
        source = head.get("repo") or {}
        is_fork = source.get("id") != base["repo"]["id"]
        # Gitea gives a pull request with no branch, or whose branch is gone, its own ref.
        is_fork |= head["ref"].startswith("refs/pull/")
        is_merged = bool(row.get("merged") or row.get("merged_at"))
        return Pull(
            number=row["number"],
            title=row["title"],
            author=login_of(row),
            url=row["html_url"],
            state="merged" if is_merged else "open" if row["state"] == "open" else "closed",
            is_draft=bool(row.get("draft")),
            labels=[label["name"] for label in row["labels"] or ()],
            base=base["ref"],
            branch=f"{login_of(source, 'owner')}:{head['ref']}" if is_fork else head["ref"],
            head=head["sha"],
            ref=self.pull_ref(row["number"]),
            is_fork=is_fork,
            merge_commit=(is_merged and row.get("merge_commit_sha")) or "",
        )

    def _latest_verdicts(self, verdicts: Iterable[tuple[Json, bool | None]]) -> list[Review]:
        """Each reviewer's last verdict. None is one that was dismissed."""
        last = {login_of(row): (row, approves) for row, approves in verdicts}
        return [
            Review(login, approves, row["commit_id"] or "")
            for login, (row, approves) in last.items()
            if login and approves is not None and self.may_write(login)
        ]


@contextmanager
def ignoring_status(*statuses: int) -> Iterator[None]:
    """Leave the block quietly if the forge refuses with one of these."""
    try:
        yield
    except Refused as refusal:
        if refusal.status not in statuses:
            raise


def header(headers: Mapping[str, str], name: str) -> str:
    """Of a webhook, made safe to compare and to store."""
    return "".join(char for char in headers.get(name, "")[:100] if " " <= char <= "~")


def twins_of(pull: Pull, pulls: Iterable[Pull]) -> list[int]:
    same = (other for other in pulls if (other.head, other.base) == (pull.head, pull.base))
    return [other.number for other in same if other.number != pull.number]


def segment(text: str) -> str:
    return quote(text, safe="")


def login_of(row: Json, key: str = "user") -> str:
    """Empty for an account that is gone."""
    return str((row.get(key) or {}).get("login", ""))


def is_bot(row: Json, key: str = "user") -> bool:
    """Gitea's own accounts, such as that of Actions, have negative ids."""
    user = row.get(key) or {}
    return bool(user.get("type") == "Bot" or user.get("id", 0) < 0)


def _comment(row: Json) -> Comment:
    page = row.get("pull_request_url") or row["issue_url"]
    created, updated = (datetime.fromisoformat(row[key]) for key in ("created_at", "updated_at"))
    number = int(page.rpartition("/")[2])
    return Comment(
        row["id"], number, login_of(row), row.get("body") or "", created, updated, is_bot(row)
    )
