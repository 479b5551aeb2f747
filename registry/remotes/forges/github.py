"""GitHub, and GitHub Enterprise Server."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar
from urllib.parse import urlsplit

from registry.diagnosis import Check
from registry.remotes.forges import github_rules
from registry.remotes.forges.github_app import AppTokens
from registry.remotes.forges.http import Api, FixedToken, Quota
from registry.remotes.forges.rest import (
    MOST_PAGES,
    NOT_FOUND,
    Json,
    RestForge,
    ignoring_status,
    login_of,
    segment,
)
from registry.remotes.forges.types import (
    Access,
    ForgeError,
    LabelEvent,
    Outcome,
    Refused,
    Result,
    Review,
    Rules,
)
from registry.remotes.git import Person

WRITE_GAP_SECONDS = 1.0
_VERDICTS = {"APPROVED": True, "CHANGES_REQUESTED": False, "DISMISSED": None}
_OUTCOMES = {
    "success": Outcome.PASSED,
    "pending": Outcome.RUNNING,
    **dict.fromkeys(("failure", "error", "timed_out"), Outcome.FAILED),
    **dict.fromkeys(("skipped", "neutral"), Outcome.SKIPPED),
}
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
    workflow_folders: ClassVar[Sequence[str]] = (".github/workflows",)

    def __init__(self, access: Access, secret: str, quota: Quota) -> None:
        self._app = AppTokens(access, secret, quota) if access.app_id else None
        tokens = self._app or FixedToken(lambda: secret)
        api = Api(access.api_url, tokens, quota, write_gap=WRITE_GAP_SECONDS)
        super().__init__(api, tokens, access.project)
        self._host = (urlsplit(access.api_url).hostname or "").removeprefix("api.")

    @staticmethod
    def default_api_url(site: str) -> str:
        host = urlsplit(site).hostname or ""
        is_cloud = host == "github.com" or host.endswith(".ghe.com")
        return f"https://api.{host}" if is_cloud else f"{site}/api/v3"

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

    def labelling(self, number: int, label: str) -> LabelEvent | None:
        added = [
            LabelEvent(row["id"], login_of(row, "actor"))
            for row in self._each(f"/issues/{number}/events")
            if row["event"] == "labeled" and row["label"]["name"].casefold() == label.casefold()
        ]
        return max(added, key=lambda event: event.id, default=None)

    def remove_label(self, number: int, label: str) -> None:
        with ignoring_status(NOT_FOUND):
            self._api.send("DELETE", f"{self._repo}/issues/{number}/labels/{segment(label)}")

    def results(self, commit: str) -> list[Result]:
        found = [
            Result(row["context"], _outcome(row["state"]), row["target_url"] or "")
            for row in self._each(f"/commits/{commit}/status", "statuses")
        ]
        for row in self._latest_runs(commit):
            is_done = row["status"] == "completed"
            outcome = _outcome(row["conclusion"]) if is_done else Outcome.RUNNING
            found.append(Result(row["name"], outcome, row["html_url"] or "", _id_in(row, "app")))
        return found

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

    def diagnose(self, branch: str, *, pushes: bool, squashes: bool) -> Iterator[Check]:
        repository = self._api.get(self._repo)
        yield self._permissions(repository)
        if pushes:
            yield self._bypass(branch)
        if pushes and squashes:
            detail = "GitHub shows a pull request that is squashed by a push as closed, not merged."
            yield Check("merging", "warning", detail, 'Set `land = "pull-request"`.')
        method = "squash_merge" if squashes else "merge_commit"
        if not pushes and repository.get(f"allow_{method}") is False:
            hint = "Allow it under Settings, General, Pull Requests, or change `method`."
            yield Check("merging", "error", f"A {method.replace('_', ' ')} is not allowed.", hint)

    def _latest_runs(self, commit: str) -> list[Json]:
        """GitHub gives the latest of each suite, and each run of a workflow is a suite."""
        listed = self._each(f"/commits/{commit}/check-runs", "check_runs", filter="latest")
        rows = sorted((row for row in listed if row["head_sha"] == commit), key=lambda r: r["id"])
        workflows: dict[int | None, int] = {}
        if len({row["name"] for row in rows}) < len(rows):
            runs = self._each("/actions/runs", "workflow_runs", head_sha=commit)
            workflows = {run.get("check_suite_id"): run["workflow_id"] for run in runs}

        def series(row: Json) -> tuple[object, ...]:
            return row["name"], _id_in(row, "app"), workflows.get(_id_in(row, "check_suite"))

        return list({series(row): row for row in rows}.values())

    def _permissions(self, repository: Json) -> Check:
        if not self._app:
            if repository.get("permissions", {}).get("push"):
                detail = "Its account may write. GitHub does not say which scopes a token has."
                return Check("permissions", "ok", detail)
            hint = "Give its account the role Write on the repository."
            return Check("permissions", "error", "The token's account may not write.", hint)
        granted = self._app.installation()["permissions"]
        lacking = [
            f"{name}: {level}"
            for name, level in _PERMISSIONS.items()
            if granted.get(name) not in (level, "write")
        ]
        if lacking:
            hint = "Add them in the App's settings, and accept them in its installation."
            return Check("permissions", "error", f"The App lacks {', '.join(lacking)}.", hint)
        return Check("permissions", "ok", "The App has all that it needs.")

    def _bypass(self, branch: str) -> Check:
        hint = (
            'Put FactoryOps on the bypass list, as "Always allow". Or set `land = "pull-request"`.'
        )
        binding = (
            rule
            for rule in self._ruleset_rules(branch)
            if rule["type"] not in github_rules.HARMLESS
        )
        for number in sorted({rule["ruleset_id"] for rule in binding}):
            ruleset = self._api.get(f"{self._repo}/rulesets/{number}")
            if ruleset.get("current_user_can_bypass") not in ("always", "exempt"):
                detail = f"FactoryOps may not bypass the ruleset {ruleset['name']}."
                return Check("bypass", "error", detail, hint)
        classic = self._classic(branch)
        reviews = classic.get("required_pull_request_reviews")
        lists = [classic.get("restrictions")]
        lists += [] if reviews is None else [reviews.get("bypass_pull_request_allowances", {})]
        for listed in (allowlist for allowlist in lists if allowlist is not None):
            names = [login_of({"user": user}) for user in listed.get("users", ())]
            names += [f"{app['slug']}[bot]" for app in listed.get("apps", ())]
            if self.login() not in names:
                detail = (
                    "The branch's protection does not name FactoryOps among those who may push."
                )
                # A team, or the role of administrator, may let a person's token through.
                return Check("bypass", "error" if self._app else "warning", detail, hint)
        return Check("bypass", "ok", f"No rule keeps FactoryOps from pushing to {branch}.")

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
        following: Any = {**query, "per_page": 100}
        for _page in range(MOST_PAGES):
            answer = self._api.request("GET", self._repo + path, following)
            yield from answer.body[within] if within else answer.body
            if not (following := answer.next_query):
                return
        raise ForgeError(f"The list {path} has more than {MOST_PAGES} pages.")


def _outcome(state: str | None) -> Outcome:
    return _OUTCOMES.get(state or "", Outcome.UNDECIDED)


def _id_in(row: Json, key: str) -> int | None:
    return (row.get(key) or {}).get("id")
