"""GitHub, and GitHub Enterprise Server."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar
from urllib.parse import urlsplit

from registry.diagnosis import Check
from registry.remotes.forges import github_bypass, github_checks, github_rules
from registry.remotes.forges.github_app import HEADERS, AppTokens
from registry.remotes.forges.http import Api, FixedToken, Quota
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
    Pull,
    Pusher,
    Refused,
    Result,
    Review,
    Rules,
)
from registry.remotes.git import Person

WRITE_GAP_SECONDS = 1.0
_VERDICTS = {"APPROVED": True, "CHANGES_REQUESTED": False, "DISMISSED": None}
_NO_CHECKS = "A fine-grained token cannot read check runs."
_OTHER_SECRET = "Connect an App, or a classic token with the scopes repo and workflow."
_ROLES = ("admin", "maintain", "write")
_PERMISSIONS = {
    **dict.fromkeys(("contents", "pull_requests", "statuses", "workflows", "actions"), "write"),
    **dict.fromkeys(("checks", "administration", "issues"), "read"),
}


class GitHub(RestForge):
    kind: ClassVar[str] = "github"
    title: ClassVar[str] = "GitHub"
    has_apps: ClassVar[bool] = True
    # That keeps to a third of GitHub's 900 points a minute.
    pause_per_request: ClassVar[float] = 0.2
    ci_syntax: ClassVar[CiSyntax] = "actions"
    workflow_folders: ClassVar[Sequence[str]] = (".github/workflows",)

    def __init__(self, access: Access, secret: str, quota: Quota) -> None:
        self._app = AppTokens(access, secret, quota) if access.app_id else None
        tokens = self._app or FixedToken(lambda: secret)
        api = Api(access.api_url, tokens, quota, write_gap=WRITE_GAP_SECONDS, headers=HEADERS)
        super().__init__(api, tokens, access.project)
        self._app_named = cache(self._look_up_app)
        self._host = (urlsplit(access.api_url).hostname or "").removeprefix("api.")

    @staticmethod
    def default_api_url(site: str) -> str:
        host = urlsplit(site).hostname or ""
        is_cloud = host == "github.com" or host.endswith(".ghe.com")
        return f"https://api.{host}" if is_cloud else f"{site}/api/v3"

    @staticmethod
    def read_greeting(text: str) -> Pusher:
        """It greets a deploy key by the name of its repository."""
        name = found[1] if (found := re.search(r"Hi (\S+)! You've successfully", text)) else ""
        return Pusher(is_deploy_key=True) if "/" in name else Pusher(name)

    def login(self) -> str:
        return f"{self._app.installation()['app_slug']}[bot]" if self._app else super().login()

    def identity(self) -> Person | None:
        """The number in it is the account's, which is neither the App's nor the installation's."""
        user = self._api.get(f"/users/{segment(self.login())}" if self._app else "/user")
        address = f"{user['id']}+{user['login']}@users.noreply.{self._host}"
        return Person(user["login"], address)

    def reviews(self, number: int) -> list[Review]:
        rows = self._each(f"/pulls/{number}/reviews")
        return self._latest_verdicts(
            (r, _VERDICTS[r["state"]]) for r in rows if r["state"] in _VERDICTS
        )

    def members_of(self, team: str) -> list[str] | None:
        organization, _, slug = team.removeprefix("@").lower().partition("/")
        if not slug:
            return []
        with ignoring_status(FORBIDDEN, NOT_FOUND):
            path = f"/orgs/{segment(organization)}/teams/{segment(slug)}/members"
            return [row["login"] for row in self._api.rows(path)]
        return None

    def labelling(self, number: int, label: str) -> LabelEvent | None:
        added = [
            LabelEvent(row["id"], login_of(row, "actor"), is_bot(row, "actor"))
            for row in self._each(f"/issues/{number}/events")
            if row["event"] == "labeled" and row["label"]["name"].casefold() == label.casefold()
        ]
        return max(added, key=lambda event: event.id, default=None)

    def remove_label(self, number: int, label: str) -> None:
        with ignoring_status(NOT_FOUND):
            self._api.send("DELETE", f"{self._repo}/issues/{number}/labels/{segment(label)}")

    def results(self, commit: str, pull: Pull | None = None) -> list[Result]:
        statuses = self._each(f"/commits/{commit}/statuses")
        return [
            *github_checks.of_statuses(statuses, self._app_of),
            *github_checks.of_runs(
                self._check_runs(commit),
                lambda: self._each("/actions/runs", "workflow_runs", head_sha=commit),
            ),
        ]

    def cancel_runs(self, branch: str) -> None:
        for run in list(self._each("/actions/runs", "workflow_runs", branch=branch)):
            if run["head_branch"] == branch and run["status"] != "completed":
                # It may have ended meanwhile.
                with ignoring_status(409):
                    self._api.send("POST", f"{self._repo}/actions/runs/{run['id']}/cancel")

    def rules(self, branch: str) -> Rules:
        return github_rules.combined(self._ruleset_rules(branch), self._classic(branch))

    def restricts(self, branch: str) -> bool:
        """Classic protection shows only on a branch that exists."""
        return any(rule["type"] != "non_fast_forward" for rule in self._ruleset_rules(branch))

    def merge(self, number: int, *, head: str, method: str, title: str, body: str) -> None:
        fields = {
            "sha": head,
            "merge_method": method,
            "commit_title": title,
            "commit_message": body,
        }
        self._api.send("PUT", f"{self._repo}/pulls/{number}/merge", **fields)

    def mark_merged(self, number: int, commit: str) -> None:
        """GitHub sees that by itself, if at all, and cannot be told."""

    def diagnose(self, landing: Landing) -> Iterator[Check]:
        pushes, squashes = landing.pushes, landing.squashes
        answer = self._api.request("GET", self._repo)
        repository, scopes = answer.body, answer.headers.get("X-OAuth-Scopes")
        yield (
            self._app_rights(self._app)
            if self._app
            else self._token_rights(repository, scopes, landing)
        )
        if pushes:
            yield github_bypass.check(
                landing,
                self._account(landing.pusher),
                self._ruleset_rules(landing.branch),
                lambda number: self._api.get(f"{self._repo}/rulesets/{number}"),
                self._classic(landing.branch),
            )
        if pushes and squashes:
            detail = "GitHub shows a pull request that is squashed by a push as closed, not merged."
            yield Check("merging", "warning", detail, 'Set `land = "pull-request"`.')
        method = "squash_merge" if squashes else "merge_commit"
        if not pushes and repository.get(f"allow_{method}") is False:
            hint = "Allow it under Settings, General, Pull Requests, or change `method`."
            yield Check("merging", "error", f"A {method.replace('_', ' ')} is not allowed.", hint)

    def _check_runs(self, commit: str) -> list[Json]:
        try:
            rows = list(self._each(f"/commits/{commit}/check-runs", "check_runs", filter="latest"))
        except Refused as refusal:
            if "by personal access token" in str(refusal):
                raise Refused(f"{_NO_CHECKS} {_OTHER_SECRET}", refusal.status) from None
            raise
        return [row for row in rows if row["head_sha"] == commit]

    def _app_of(self, creator: Json) -> int | None:
        """A status names only an account. A private App cannot be looked up, but its logo tells."""
        if creator.get("type") != "Bot":
            return None
        logo = re.search(r"/in/(\d+)", urlsplit(creator["avatar_url"]).path)
        return int(logo[1]) if logo else self._app_named(creator["login"].removesuffix("[bot]"))

    def _look_up_app(self, slug: str) -> int | None:
        with ignoring_status(FORBIDDEN, NOT_FOUND):
            return int(self._api.get(f"/apps/{segment(slug)}")["id"])
        return None

    def _token_rights(self, repository: Json, scopes: str | None, landing: Landing) -> Check:
        if not repository.get("permissions", {}).get("push"):
            hint = "Give its account the role Write on the repository."
            return Check("permissions", "error", "The token's account may not write.", hint)
        if scopes is not None:
            granted = set(scopes.replace(",", " ").split())
            granted |= {"repo"} if "public_repo" in granted and not repository["private"] else set()
            if lacking := sorted({"repo", "workflow"} - granted):
                detail = f"The token lacks the scope {' and '.join(lacking)}."
                return Check("permissions", "error", detail, _OTHER_SECRET)
            return Check("permissions", "ok", "The token has the role and scopes that it needs.")
        with suppress(Refused):
            self._check_runs(segment(landing.branch))
            detail = "Its account may write. GitHub does not say what a fine-grained token may do."
            return Check("permissions", "not checked", detail)
        is_needed = landing.checks or self.rules(landing.branch).checks
        return Check("permissions", "error" if is_needed else "warning", _NO_CHECKS, _OTHER_SECRET)

    def _app_rights(self, app: AppTokens) -> Check:
        granted = app.installation()["permissions"]
        lacking = [
            f"{name}: {level}"
            for name, level in _PERMISSIONS.items()
            if granted.get(name) not in (level, "write")
        ]
        if lacking:
            hint = "Add them in the App's settings, and accept them in its installation."
            return Check("permissions", "error", f"The App lacks {', '.join(lacking)}.", hint)
        return Check("permissions", "ok", "The App has all that it needs.")

    def _account(self, pusher: Pusher | None) -> github_bypass.Account:
        if pusher is None and self._app:
            is_admin = self._app.installation()["permissions"].get("administration") == "write"
            return github_bypass.Account(self.login(), is_admin=is_admin)
        if pusher and not pusher.login:
            # A deploy key that may write has an administrator's rights.
            return github_bypass.Account(is_admin=pusher.is_deploy_key or None)
        login = pusher.login if pusher else self.login()
        found = self._api.get(f"{self._repo}/collaborators/{segment(login)}/permission")
        # A custom role may have the right to bypass.
        is_admin = found["role_name"] == "admin" if found["role_name"] in _ROLES else None
        return github_bypass.Account(login, (found["user"] or {}).get("id"), is_admin)

    def _ruleset_rules(self, branch: str) -> list[Json]:
        try:
            return list(self._each(f"/rules/branches/{segment(branch)}"))
        except Refused as refusal:
            # Some plans, and old servers, have no rulesets.
            if refusal.status == NOT_FOUND or "Upgrade to GitHub" in str(refusal):
                return []
            raise

    def _classic(self, branch: str) -> Json:
        path, is_protected = f"{self._repo}/branches/{segment(branch)}", False
        with ignoring_status(NOT_FOUND):
            details = self._api.get(path)
            is_protected = details["protected"] and details["protection"].get("enabled", True)
        try:
            return dict(self._api.get(f"{path}/protection")) if is_protected else {}
        except Refused as refusal:
            if "Branch not protected" in str(refusal):
                return {}
            need = "Let FactoryOps read the repository's administration."
            raise ForgeError(f"The protection of {branch} cannot be read. {need}") from None

    def _each(self, path: str, within: str = "", **query: Any) -> Iterator[Json]:
        return self._api.rows(self._repo + path, within, **query)
