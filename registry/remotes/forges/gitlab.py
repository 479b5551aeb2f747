"""GitLab, on gitlab.com or self-managed. Its merge requests are pull requests here."""

import hmac
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import takewhile
from typing import ClassVar, Literal

from registry.diagnosis import Check
from registry.remotes.forges import gitlab_doctor, gitlab_pipelines, gitlab_rules
from registry.remotes.forges.gitlab_project import DEVELOPER, Project, username_of
from registry.remotes.forges.http import Api, FixedToken, Quota
from registry.remotes.forges.protocol import StatusState
from registry.remotes.forges.rest import (
    FORBIDDEN,
    NOT_FOUND,
    Json,
    header,
    ignoring_status,
    segment,
    twins_of,
)
from registry.remotes.forges.types import (
    Access,
    Blocker,
    CiSyntax,
    Comment,
    ForgeError,
    LabelEvent,
    Landing,
    Pull,
    Pusher,
    Refused,
    Result,
    Review,
    Rules,
    Webhook,
)
from registry.remotes.git import Person

# One that is locked is being merged, which may yet fail.
_STATES: Mapping[str, Literal["open", "merged"]] = {
    "opened": "open",
    "locked": "open",
    "merged": "merged",
}


class GitLab:
    kind: ClassVar[str] = "gitlab"
    title: ClassVar[str] = "GitLab"
    has_apps: ClassVar[bool] = False
    has_subgroups: ClassVar[bool] = True
    # That keeps to a third of gitlab.com's 2,000 requests a minute.
    pause_per_request: ClassVar[float] = 0.09
    ci_syntax: ClassVar[CiSyntax] = "gitlab-ci"
    workflow_folders: ClassVar[Sequence[str]] = ()

    def __init__(self, access: Access, secret: str, quota: Quota) -> None:
        self._api, self._secret = Api(access.api_url, FixedToken(lambda: secret), quota), secret
        self._project = Project(self._api, access.project)
        self._open: list[Pull] | None = None
        # Each merge request as it was last read on its own, which says more than the list.
        self._details: dict[int, Json] = {}

    @staticmethod
    def default_api_url(site: str) -> str:
        return f"{site}/api/v4"

    @staticmethod
    def pull_ref(number: int) -> str:
        return f"refs/merge-requests/{number}/head"

    @staticmethod
    def read_webhook(headers: Mapping[str, str], body: bytes, secret: str) -> Webhook | None:
        """GitLab sends the secret itself."""
        if not hmac.compare_digest(header(headers, "X-Gitlab-Token"), secret):
            return None
        return Webhook(header(headers, "X-Gitlab-Webhook-UUID"), header(headers, "X-Gitlab-Event"))

    @staticmethod
    def read_greeting(text: str) -> Pusher:
        user = re.search(r"Welcome to GitLab, @(\S+)!", text)
        return Pusher(user[1] if user else "")

    def login(self) -> str:
        return str(self._api.get("/user")["username"])

    def identity(self) -> Person | None:
        user = self._api.get("/user")
        return Person(user["name"], user["commit_email"]) if user.get("commit_email") else None

    def git_credential(self) -> str:
        return f"oauth2:{segment(self._secret)}"

    def rules(self, branch: str) -> Rules:
        return gitlab_rules.of_branch(self._project, branch)

    def blockers(self, number: int) -> list[Blocker]:
        return list(gitlab_rules.blockers(self._project, self._detail(number)))

    def restricts(self, branch: str) -> bool:
        return bool(self._project.protections(branch))

    def results(self, commit: str, pull: Pull | None = None) -> list[Result]:
        request = self._detail(pull.number) if pull and pull.head == commit else None
        return gitlab_pipelines.results(self._project, commit, request)

    def cancel_runs(self, branch: str) -> None:
        gitlab_pipelines.cancel(self._project, branch)

    def pulls(self) -> list[Pull]:
        rows = self._project.rows("/merge_requests", state="opened")
        self._open = [self._pull(row) for row in rows if row["sha"]]
        return self._open

    def pulls_of_same_commit(self, pull: Pull) -> list[int]:
        return twins_of(pull, self._open or self.pulls())

    def pull(self, number: int) -> Pull:
        self._details.pop(number, None)
        if not (row := self._detail(number))["sha"]:
            raise ForgeError(f"GitLab has not yet read the commits of !{number}.")
        return self._pull(row)

    def open_pull(self, branch: str, *, into: str, title: str, body: str) -> Pull:
        fields = {"source_branch": branch, "target_branch": into, "description": _inert(body)}
        return self._pull(self._project.send("POST", "/merge_requests", title=title, **fields))

    def reviews(self, number: int) -> list[Review]:
        """GitLab ties an approval to no commit, so it is the one that was newest at that time."""
        path = f"/merge_requests/{number}"
        approvals = self._project.get(f"{path}/approvals")["approved_by"]
        versions = list(self._project.rows(f"{path}/versions")) if approvals else []
        verdicts = {
            username_of(row): Review(username_of(row), True, _commit_approved(row, versions))
            for row in approvals
        }
        for row in self._project.get(f"{path}/reviewers"):
            if row["state"] == "requested_changes":
                verdicts[username_of(row)] = Review(username_of(row), False, "")
        return [review for login, review in verdicts.items() if login and self.may_write(login)]

    def may_write(self, login: str) -> bool:
        return self._project.role_of(login) >= DEVELOPER

    def members_of(self, team: str) -> list[str] | None:
        """As for code owners, only a group's direct members count."""
        group = team.removeprefix("@")
        with ignoring_status(FORBIDDEN, NOT_FOUND):
            return [row["username"] for row in self._api.rows(f"/groups/{segment(group)}/members")]
        # A name with no slash may be a user's.
        return None if "/" in group else []

    def labelling(self, number: int, label: str) -> LabelEvent | None:
        added = [
            LabelEvent(row["id"], username_of(row))
            for row in self._project.rows(f"/merge_requests/{number}/resource_label_events")
            if row["action"] == "add"
            and (row["label"] or {}).get("name", "").casefold() == label.casefold()
        ]
        return max(added, key=lambda event: event.id, default=None)

    def remove_label(self, number: int, label: str) -> None:
        own = [name for name in self.pull(number).labels if name.casefold() == label.casefold()]
        if own:
            self._project.send("PUT", f"/merge_requests/{number}", remove_labels=own)

    def comments_since(self, moment: datetime) -> list[Comment]:
        """No list has the comments of all merge requests, but the project's events name them."""
        events = self._project.rows("/events", action="commented", sort="desc")
        return [
            _comment(note, note["noteable_iid"], seen_at=event["created_at"])
            for event in takewhile(lambda event: _time(event["created_at"]) >= moment, events)
            if (note := event.get("note")) and note["noteable_type"] == "MergeRequest"
        ]

    def comments_on(self, number: int) -> list[Comment]:
        rows = self._project.rows(f"/merge_requests/{number}/notes", sort="asc")
        return [_comment(row, number, row["updated_at"]) for row in rows if not row["system"]]

    def write_comment(self, number: int, body: str, replacing: int | None) -> int:
        path = f"/merge_requests/{number}/notes"
        if replacing:
            with ignoring_status(NOT_FOUND):
                self._project.send("PUT", f"{path}/{replacing}", body=_inert(body))
                return replacing
        return int(self._project.send("POST", path, body=_inert(body))["id"])

    def set_status(self, commit: str, state: StatusState, description: str) -> None:
        """A status would join the commit's pipeline, which would then wait for the queue."""

    def merge(self, number: int, *, head: str, method: str, title: str, body: str) -> None:
        # GitLab would answer 401, as it does to a token that has expired.
        if not self._detail(number)["user"]["can_merge"]:
            raise Refused("Its account is not allowed to merge into that branch.", FORBIDDEN)
        message = f"{title}\n\n{body}"
        fields = {"merge_commit_message": message, "squash_commit_message": message}
        path = f"/merge_requests/{number}/merge"
        self._project.send("PUT", path, sha=head, squash=method == "squash", **fields)

    def mark_merged(self, number: int, commit: str) -> None:
        """GitLab sees that by itself, if at all, and cannot be told."""

    def close(self, number: int) -> None:
        self._project.send("PUT", f"/merge_requests/{number}", state_event="close")

    def webhook_urls(self) -> list[str]:
        hooks = self._project.rows("/hooks")
        return [hook["url"] for hook in hooks if hook.get("alert_status") != "disabled"]

    def diagnose(self, landing: Landing) -> Iterator[Check]:
        return gitlab_doctor.diagnose(self._project, self.login(), landing)

    def _detail(self, number: int) -> Json:
        if number not in self._details:
            self._details[number] = self._project.get(f"/merge_requests/{number}")
        return self._details[number]

    def _pull(self, row: Json) -> Pull:
        author, branch = username_of(row, "author"), row["source_branch"]
        is_fork = row["source_project_id"] != row["target_project_id"]
        made = row["merge_commit_sha"] or row["squash_commit_sha"]
        return Pull(
            number=row["iid"],
            title=row["title"],
            author=author,
            url=row["web_url"],
            state=_STATES.get(row["state"], "closed"),
            is_draft=row["draft"],
            labels=row["labels"],
            base=row["target_branch"],
            branch=f"{author}:{branch}" if is_fork else branch,
            head=row["sha"] or "",
            ref=self.pull_ref(row["iid"]),
            is_fork=is_fork,
            merge_commit=(row["state"] == "merged" and made) or "",
        )


def _commit_approved(approval: Json, versions: Sequence[Json]) -> str:
    if not approval.get("approved_at"):
        return ""
    earlier = (row for row in versions if _time(row["created_at"]) < _time(approval["approved_at"]))
    return str(max(earlier, key=lambda row: row["id"], default={}).get("head_commit_sha", ""))


def _comment(note: Json, number: int, seen_at: str) -> Comment:
    times = _time(note["created_at"]), _time(seen_at)
    return Comment(note["id"], number, username_of(note, "author"), note["body"] or "", *times)


def _inert(text: str) -> str:
    """GitLab runs a line such as `/merge` as a quick action, with the writer's rights."""
    return re.sub(r"(?m)^/", " /", text.replace("\r", ""))


def _time(text: str) -> datetime:
    return datetime.fromisoformat(text)
