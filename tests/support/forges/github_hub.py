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
_LEVELS = {"author": "write", "lead": "admin", "reader": "read", BOT: "write"}
_PASSING = ("success", "skipped", "neutral")
# Only a public App can be looked up, and only one with a logo has its id in its avatar.
_PUBLIC_APPS, _APPS_WITH_LOGOS = {"public": 15}, {"private": 16}


def account(login):
    slug = login.removesuffix("[bot]")
    avatar = f"in/{_APPS_WITH_LOGOS[slug]}" if slug in _APPS_WITH_LOGOS else "u/15"
    kind = "User" if slug == login else "Bot"
    return {"login": login, "type": kind, "avatar_url": f"https://avatars.invalid/{avatar}?v=4"}


def now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


class Hub:
    def __init__(self, remote):
        self.remote, self.ids = remote, itertools.count(100)
        self.pulls, self.comments, self.hooks, self.runs = {}, [], [], []
        self.statuses, self.check_runs = defaultdict(list), defaultdict(dict)
        self.rules, self.classic, self.may_bypass = [], None, True
        writes = ("contents", "pull_requests", "statuses", "workflows", "actions")
        self.permissions = dict.fromkeys(writes, "write")
        self.permissions |= dict.fromkeys(("issues", "checks", "administration"), "read")
        self.scopes, self.teams, self.bypass_actors = ["repo", "workflow"], {}, []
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
        row = {"id": next(self.ids), "body": body, "user": account(login)}
        row |= {"issue_url": f"issues/{number}", "created_at": now(), "updated_at": now()}
        self.comments.append(row)
        return row

    def rule(self, kind):
        return next((rule["parameters"] for rule in self.rules if rule["type"] == kind), {})

    def passed(self, commit):
        """The names that satisfy a rule: all that bear one must pass, or be skipped."""
        latest = {row["context"]: row["state"] for row in self.statuses[commit]}
        runs = [(row["name"], row["conclusion"]) for row in self.check_runs[commit].values()]
        every = [*latest.items(), *runs]
        return {name for name, _ in every} - {name for name, end in every if end not in _PASSING}

    def pushable(self):
        """The commits that classic protection lets the App push to main, for the hook."""
        classic = self.classic or {}
        is_admin = self.permissions.get("administration") == "write"
        wanted = {
            row["context"] for row in classic.get("required_status_checks", {}).get("checks", ())
        }
        if not wanted or (is_admin and not classic.get("enforce_admins", {}).get("enabled")):
            return "any"
        return " ".join(c for c in {*self.statuses, *self.check_runs} if wanted <= self.passed(c))

    def _pull(self, given):
        return self.pulls[int(given.get("pull_number") or given["issue_number"])]

    def _shown(self, pull):
        return {name: value for name, value in pull.items() if name not in ("reviews", "events")}

    def users_get_authenticated(self, given):
        login = "lead" if given["token"] == "ghp_lead" else BOT
        return {"id": 41, "login": login, "user_view_type": "private", "private_gists": 0}

    def users_get_by_username(self, given):
        return self.users_get_authenticated(given) | {"login": given["username"]}

    def apps_get_repo_installation(self, given):
        return {"id": 3, "app_id": int(APP_ID), "app_slug": "bot", "permissions": self.permissions}

    def apps_get_by_slug(self, given):
        slug = given["app_slug"]
        return {"id": _PUBLIC_APPS[slug]} if slug in _PUBLIC_APPS else _MISSING

    def teams_list_members_in_org(self, given):
        if given["token"].startswith("ghs_") and "members" not in self.permissions:
            return 403, {"message": "Resource not accessible by integration"}
        members = self.teams.get(f"{given['org']}/{given['team_slug']}".lower())
        return _MISSING if members is None else [{"login": login} for login in members]

    def repos_get(self, given):
        return {"private": True, "permissions": {"push": True}, "allow_squash_merge": True}

    def repos_get_collaborator_permission_level(self, given):
        """An App is no collaborator, whatever it may do."""
        login = given["username"]
        if (level := _LEVELS.get(login, "none" if login.endswith("[bot]") else None)) is None:
            return _MISSING
        return {"permission": level, "role_name": level, "user": {"id": len(login)}}

    def repos_get_branch_rules(self, given):
        return self.rules if given["branch"] == "main" else []

    def repos_get_repo_ruleset(self, given):
        own = {"name": "main", "current_user_can_bypass": "always" if self.may_bypass else "never"}
        may_edit = self.permissions["administration"] == "write"
        return own | ({"bypass_actors": self.bypass_actors} if may_edit else {})

    def repos_get_branch(self, given):
        is_classic = self.classic is not None
        return {"protected": is_classic or bool(self.rules), "protection": {"enabled": is_classic}}

    def repos_get_branch_protection(self, given):
        return self.classic

    def repos_list_webhooks(self, given):
        return [{"active": True, "config": {"url": url}} for url, _secret in self.hooks]

    def repos_get_combined_status_for_ref(self, given):
        latest = {row["context"]: row for row in self.statuses[given["ref"]]}
        return {
            "statuses": [{k: v for k, v in r.items() if k != "creator"} for r in latest.values()]
        }

    def repos_list_commit_statuses_for_ref(self, given):
        return self.statuses[given["ref"]][::-1]

    def repos_create_commit_status(self, given):
        row = {"context": given["context"], "state": given["state"], "creator": account(BOT)}
        self.statuses[given["sha"]].append(row)
        return 201, {}

    def checks_list_for_ref(self, given):
        if given["token"].startswith("github_pat_"):
            return 403, {"message": "Resource not accessible by personal access token"}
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
        passed, method = self.passed(head), given["merge_method"]
        if method not in self.rule("pull_request").get("allowed_merge_methods", [method]):
            return 405, {"message": "That merge method is not allowed"}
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
