"""What the stand-in for GitHub knows, and how it answers each operation. git is the real thing."""

import itertools
import subprocess
from collections import defaultdict
from datetime import UTC, datetime

from tests.support.forges.github_server import APP_ID

BOT = "bot[bot]"
_MISSING = 404, {"message": "Not Found"}
_REPO = {"id": 1, "owner": {"login": "acme"}}
_FORK = {"id": 2, "owner": {"login": "reader"}}
_LEVELS = {"author": "write", "lead": "admin", "reader": "read"}


def now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


class Hub:
    def __init__(self, remote):
        self.remote, self.ids = remote, itertools.count(100)
        self.pulls, self.comments, self.hooks, self.runs = {}, [], [], []
        self.statuses, self.check_runs = defaultdict(dict), defaultdict(dict)
        self.rules, self.classic, self.may_bypass = [], None, True
        writes = ("contents", "pull_requests", "statuses", "workflows", "actions", "issues")
        self.permissions = dict.fromkeys((*writes, "checks", "administration"), "write")
        self.before_merging = lambda: None

    def act(self, operation, given):
        self.refresh()
        answer = getattr(self, operation.replace("/", "_").replace("-", "_"))(given)
        return answer if isinstance(answer, tuple) else (200, answer)

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.remote, capture_output=True, text=True)
        return None if done.returncode else done.stdout.strip()

    def refresh(self):
        """A pull request follows its branch, and is merged once the base holds its commit."""
        if not (pulls := [pull for pull in self.pulls.values() if pull["state"] == "open"]):
            return
        refs = dict(line.split()[::-1] for line in self.git("show-ref").splitlines())
        history = self.git("rev-list", "main").split()
        for pull in pulls:
            own, head = f"refs/pull/{pull['number']}/head", pull["head"]
            if head["repo"] is _REPO and f"refs/heads/{head['ref']}" not in refs:
                pull["state"] = "closed"
            elif head["repo"] is _REPO and head["sha"] != refs[f"refs/heads/{head['ref']}"]:
                head["sha"] = refs[f"refs/heads/{head['ref']}"]
                is_strict = self.rule("pull_request").get("dismiss_stale_reviews_on_push")
                for review in pull["reviews"] if is_strict else ():
                    review["state"] = review["state"].replace("APPROVED", "DISMISSED")
            if refs.get(own) != head["sha"]:
                self.git("update-ref", own, head["sha"])
            if head["sha"] in history:
                pull |= {"state": "closed", "merged_at": now(), "merge_commit_sha": history[0]}

    def add_pull(self, branch, title, *, draft, fork):
        head = {
            "ref": branch,
            "sha": self.git("rev-parse", branch),
            "repo": _FORK if fork else _REPO,
        }
        number = len(self.pulls) + 1
        self.pulls[number] = {
            "number": number,
            "title": title,
            "state": "open",
            "draft": draft,
            "head": head,
            "user": {"login": "reader" if fork else "author"},
            "html_url": f"https://github.invalid/acme/shop/pull/{number}",
            "base": {"ref": "main", "repo": _REPO},
            "labels": [],
            "reviews": [],
            "events": [],
        }
        self.refresh()
        return number

    def add_comment(self, number, body, login):
        row = {"id": next(self.ids), "body": body, "user": {"login": login}}
        row |= {"issue_url": f"issues/{number}", "created_at": now(), "updated_at": now()}
        self.comments.append(row)
        return row

    def rule(self, kind):
        return next((rule["parameters"] for rule in self.rules if rule["type"] == kind), {})

    def _pull(self, given):
        return self.pulls[int(given.get("pull_number") or given["issue_number"])]

    def _shown(self, pull):
        return {name: value for name, value in pull.items() if name not in ("reviews", "events")}

    def users_get_authenticated(self, given):
        return {"login": BOT, "user_view_type": "private", "private_gists": 0}

    def apps_get_repo_installation(self, given):
        return {"id": 3, "app_id": int(APP_ID), "app_slug": "bot", "permissions": self.permissions}

    def repos_get(self, given):
        return {"permissions": {"push": True}, "allow_squash_merge": True}

    def repos_get_collaborator_permission_level(self, given):
        return (
            {"permission": _LEVELS[given["username"]]} if given["username"] in _LEVELS else _MISSING
        )

    def repos_get_branch_rules(self, given):
        return self.rules if given["branch"] == "main" else []

    def repos_get_repo_ruleset(self, given):
        return {"name": "main", "current_user_can_bypass": "always" if self.may_bypass else "never"}

    def repos_get_branch(self, given):
        is_classic = self.classic is not None
        return {"protected": is_classic or bool(self.rules), "protection": {"enabled": is_classic}}

    def repos_get_branch_protection(self, given):
        return self.classic

    def repos_list_webhooks(self, given):
        return [{"active": True, "config": {"url": url}} for url, _secret in self.hooks]

    def repos_get_combined_status_for_ref(self, given):
        return {"statuses": list(self.statuses[given["ref"]].values())}

    def repos_create_commit_status(self, given):
        self.statuses[given["sha"]][given["context"]] = {k: given[k] for k in ("context", "state")}
        return 201, {}

    def checks_list_for_ref(self, given):
        return {"check_runs": list(self.check_runs[given["ref"]].values())}

    def actions_list_workflow_runs_for_repo(self, given):
        key, asked = ("head_branch", "branch") if "branch" in given else ("head_sha", "head_sha")
        return {"workflow_runs": [run for run in self.runs if run.get(key) == given[asked]]}

    def actions_cancel_workflow_run(self, given):
        run = next(run for run in self.runs if run["id"] == int(given["run_id"]))
        run |= {"status": "completed", "conclusion": "cancelled"}
        return 202, {}

    def pulls_list(self, given):
        return [
            self._shown(pull) for pull in self.pulls.values() if pull["state"] == given["state"]
        ]

    def pulls_create(self, given):
        pull = self.pulls[self.add_pull(given["head"], given["title"], draft=False, fork=False)]
        pull["user"] = {"login": BOT}
        return 201, self._shown(pull)

    def pulls_get(self, given):
        return (
            self._shown(self._pull(given)) if int(given["pull_number"]) in self.pulls else _MISSING
        )

    def pulls_update(self, given):
        self._pull(given)["state"] = given["state"]
        return self.pulls_get(given)

    def pulls_list_reviews(self, given):
        return self._pull(given)["reviews"]

    def pulls_merge(self, given):
        self.before_merging()
        pull = self._pull(given)
        head, base = pull["head"]["sha"], self.git("rev-parse", "main")
        if given["sha"] != head:
            return 409, {"message": "Head branch was modified. Review and try the merge again."}
        approvals = sum(review["state"] == "APPROVED" for review in pull["reviews"])
        passed = {name for name, row in self.statuses[head].items() if row["state"] == "success"}
        wanted = self.rule("required_status_checks").get("required_status_checks", ())
        if approvals < self.rule("pull_request").get("required_approving_review_count", 0) or any(
            check["context"] not in passed for check in wanted
        ):
            return 405, {"message": "Repository rule violations found"}
        if pull["state"] != "open" or not (
            tree := self.git("merge-tree", "--write-tree", base, head)
        ):
            return 405, {"message": "Pull Request is not mergeable"}
        parents = ["-p", base, *["-p", head] * (given["merge_method"] == "merge")]
        text = ["-m", given["commit_title"], "-m", given["commit_message"]]
        self.git(
            "update-ref", "refs/heads/main", made := self.git("commit-tree", tree, *parents, *text)
        )
        pull |= {"state": "closed", "merged_at": now(), "merge_commit_sha": made}
        return {"sha": made, "merged": True}

    def issues_list_events(self, given):
        return self._pull(given)["events"]

    def issues_remove_label(self, given):
        self._pull(given)["labels"] = []
        return []

    def issues_list_comments_for_repo(self, given):
        return [row for row in self.comments if row["updated_at"] >= given["since"]]

    def issues_list_comments(self, given):
        return [
            row for row in self.comments if row["issue_url"] == f"issues/{given['issue_number']}"
        ]

    def issues_create_comment(self, given):
        return 201, self.add_comment(given["issue_number"], given["body"], BOT)

    def issues_update_comment(self, given):
        for row in self.comments:
            if row["id"] == int(given["comment_id"]):
                row |= {"body": given["body"], "updated_at": now()}
                return row
        return _MISSING
