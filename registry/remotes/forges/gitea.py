"""Gitea."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, ClassVar

from registry.diagnosis import Check
from registry.remotes.forges import bypass
from registry.remotes.forges.http import MOST_PAGES, Api, FixedToken, Quota
from registry.remotes.forges.rest import (
    FORBIDDEN,
    NOT_FOUND,
    Json,
    RestForge,
    ignoring_status,
    is_bot,
    login_of,
    segment,
)
from registry.remotes.forges.types import (
    Access,
    CiSyntax,
    ForgeError,
    LabelEvent,
    Landing,
    Outcome,
    Pull,
    Pusher,
    Refused,
    RequiredCheck,
    Result,
    Review,
    Rules,
)

_VERDICTS = {"APPROVED": True, "REQUEST_CHANGES": False}
_OUTCOMES = {
    "success": Outcome.PASSED,
    "pending": Outcome.RUNNING,
    "skipped": Outcome.SKIPPED,
    **dict.fromkeys(("failure", "error"), Outcome.FAILED),
}
_OTHER_RULES = ("block_on_official_review_requests",)


class Gitea(RestForge):
    kind: ClassVar[str] = "gitea"
    title: ClassVar[str] = "Gitea"
    has_apps: ClassVar[bool] = False
    pause_per_request: ClassVar[float] = 0
    ci_syntax: ClassVar[CiSyntax] = "actions"
    workflow_folders: ClassVar[Sequence[str]] = (".gitea/workflows", ".github/workflows")

    def __init__(self, access: Access, secret: str, quota: Quota) -> None:
        tokens = FixedToken(lambda: secret)
        super().__init__(Api(access.api_url, tokens, quota), tokens, access.project)

    @staticmethod
    def default_api_url(site: str) -> str:
        return f"{site}/api/v1"

    @staticmethod
    def read_greeting(text: str) -> Pusher:
        user = re.search(r"Hi there, (\S+)! You've successfully", text)
        return Pusher(user[1]) if user else Pusher(is_deploy_key="with the deploy key" in text)

    def members_of(self, team: str) -> list[str] | None:
        organization, _, name = team.removeprefix("@").partition("/")
        if not name:
            return []
        with ignoring_status(FORBIDDEN, NOT_FOUND):
            for row in self._rows(f"/orgs/{segment(organization)}/teams"):
                if row["name"].casefold() == name.casefold():
                    return [user["login"] for user in self._rows(f"/teams/{row['id']}/members")]
        return None

    def reviews(self, number: int) -> list[Review]:
        rows = sorted(self._each(f"/pulls/{number}/reviews"), key=lambda row: row["id"])
        verdicts = (row for row in rows if row["state"] in _VERDICTS)
        # A branch rule may name whose reviews count. Theirs are the official ones.
        return self._latest_verdicts(
            (row, _VERDICTS[row["state"]] if row["official"] and not row["dismissed"] else None)
            for row in verdicts
        )

    def labelling(self, number: int, label: str) -> LabelEvent | None:
        added = [
            LabelEvent(row["id"], login_of(row), is_bot(row))
            for row in self._each(f"/issues/{number}/timeline")
            # A removal has an empty body.
            if row["type"] == "label" and row["body"] and _is_named(row["label"], label)
        ]
        return max(added, key=lambda event: event.id, default=None)

    def remove_label(self, number: int, label: str) -> None:
        path = f"{self._repo}/issues/{number}/labels"
        for row in self._api.get(path):
            if _is_named(row, label):
                self._api.send("DELETE", f"{path}/{row['id']}")

    def results(self, commit: str, pull: Pull | None = None) -> list[Result]:
        return [
            Result(row["context"], _outcome(row), row["target_url"] or "")
            for row in self._each(f"/commits/{commit}/status", "statuses")
        ]

    def cancel_runs(self, branch: str) -> None:
        """Its API has no way to."""

    def _protection(self, branch: str) -> Json:
        details: Json = {}
        with ignoring_status(NOT_FOUND):
            details = self._api.get(f"{self._repo}/branches/{segment(branch)}")
        if not details.get("protected"):
            return {}
        name = segment(details["effective_branch_protection_name"])
        try:
            return dict(self._api.get(f"{self._repo}/branch_protections/{name}"))
        except Refused:
            need = "Make its account an administrator of the repository."
            raise ForgeError(f"FactoryOps cannot read the protection of {branch}. {need}") from None

    def rules(self, branch: str) -> Rules:
        if not (rule := self._protection(branch)):
            return Rules()
        # With no pattern, every status must pass.
        patterns = (rule["status_check_contexts"] or ["*"]) if rule["enable_status_check"] else []
        return Rules(
            needs_pull=rule["required_approvals"] > 0,
            approvals=rule["required_approvals"],
            needs_fresh_approvals=rule["dismiss_stale_approvals"] or rule["ignore_stale_approvals"],
            checks=[RequiredCheck(pattern, is_pattern=True) for pattern in patterns],
            needs_up_to_date=rule["block_on_outdated_branch"],
            limits_mergers=rule["enable_merge_whitelist"],
            others=[name for name in _OTHER_RULES if rule[name]],
        )

    def restricts(self, branch: str) -> bool:
        names = [rule["rule_name"] for rule in self._api.get(f"{self._repo}/branch_protections")]
        # In Gitea's patterns, only a double star crosses a slash.
        wide = (name for name in names if "**" in name or name.count("/") == branch.count("/"))
        return any(fnmatchcase(branch, name) for name in wide)

    def merge(self, number: int, *, head: str, method: str, title: str, body: str) -> None:
        fields = {"Do": method, "MergeTitleField": title, "MergeMessageField": body}
        self._api.send("POST", f"{self._repo}/pulls/{number}/merge", head_commit_id=head, **fields)

    def mark_merged(self, number: int, commit: str) -> None:
        fields = {"Do": "manually-merged", "MergeCommitID": commit}
        with ignoring_status(405):
            self._api.send("POST", f"{self._repo}/pulls/{number}/merge", **fields)

    def diagnose(self, landing: Landing) -> Iterator[Check]:
        branch, pushes, squashes = landing.branch, landing.pushes, landing.squashes
        repository = self._api.get(self._repo)
        if not repository["permissions"]["admin"]:
            detail = "Its account cannot read branch rules, nor who else may write."
            hint = "Under Settings, Collaborators, make it an Administrator."
            yield Check("permissions", "error", detail, hint)
            return
        yield Check("permissions", "ok", "Its account administers the repository.")
        details = self._api.get(f"{self._repo}/branches/{segment(branch)}")
        if pushes:
            yield self._bypass(landing, may_token_push=details["user_can_push"])
        if not details["user_can_merge"]:
            hint = "Add its account to the rule's merge allowlist."
            yield Check("merging", "error", f"FactoryOps may not merge into {branch}.", hint)
        style = "manual_merge" if pushes else "squash_merge" if squashes else "merge_commits"
        if not repository[f"allow_{style}"]:
            detail = f"Without {style.replace('_', ' ')}, no pull request can end as merged."
            hint = "Allow that merge style under Settings, Repository, Pull Requests."
            yield Check("merging", "error", detail, hint)

    def _bypass(self, landing: Landing, *, may_token_push: bool) -> Check:
        rule, pusher = self._protection(landing.branch), landing.pusher
        if rule.get("require_signed_commits") and not landing.signs:
            wanted = "the branch's rule, which wants signed commits"
            return bypass.refused(landing, wanted, "Give FactoryOps a signing key.")
        may: bool | None
        if pusher is None:
            may = may_token_push
        elif not (rule and rule["enable_push"] and rule["enable_push_whitelist"]):
            may = not rule or rule["enable_push"]
        elif pusher.is_deploy_key:
            may = rule["push_whitelist_deploy_keys"]
        elif pusher.login in (rule["push_whitelist_usernames"] or ()):
            may = True
        else:
            may = None if pusher.is_unknown or rule["push_whitelist_teams"] else False
        if may:
            return bypass.allowed(landing)
        fault = bypass.unsure if may is None else bypass.refused
        return fault(landing, "the branch's rule", "Add it to the rule's push allowlist.")

    def _each(self, path: str, within: str = "", **query: Any) -> Iterator[Json]:
        return self._rows(self._repo + path, within, **query)

    def _rows(self, path: str, within: str = "", **query: Any) -> Iterator[Json]:
        """Some lists have no Link header or ignore `page`, so it goes on until nothing is new."""
        seen: set[int] = set()
        for page in range(1, MOST_PAGES + 1):
            body = self._api.get(path, **query, limit=50, page=page)
            rows = (body[within] if within else body) or ()
            if not (new := [row for row in rows if row["id"] not in seen]):
                return
            seen.update(row["id"] for row in new)
            yield from new
        raise ForgeError(f"The list {path} has more than {MOST_PAGES} pages.")


def _outcome(status: Json) -> Outcome:
    # That is how Gitea Actions reports a job that someone stopped.
    if status["description"] == "Has been cancelled":
        return Outcome.UNDECIDED
    return _OUTCOMES.get(status["status"], Outcome.UNDECIDED)


def _is_named(label: Json | None, name: str) -> bool:
    return label is not None and label["name"].casefold() == name.casefold()
