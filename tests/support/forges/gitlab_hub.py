"""What the stand-in for GitLab knows, and how it answers each route. git is the real thing."""

import itertools
import re
import subprocess
from datetime import UTC, datetime

PROJECT = "acme/web/shop"
ROLES = {"author": 30, "lead": 40, "reader": 20, "bot": 40, "outsider": 0}
ROUTES = {}

_P = "/projects/{id}"
_MR = f"{_P}/merge_requests/{{merge_request_iid}}"
_NOTES = f"{_P}/merge_requests/{{noteable_id}}/notes"
_MISSING = 404, {"message": "404 Not found"}
_UNLISTED = ("head_pipeline", "user")


def route(method, template, *, is_paid=False):
    def register(answer):
        ROUTES[method, template] = answer, is_paid
        return answer

    return register


def now():
    return datetime.now(UTC).isoformat().replace("+00:00", "Z")


def user(login):
    return {"id": [*ROLES].index(login) + 1, "username": login, "state": "active"}


def protection(name, *, push, merge=30):
    levels = {"push_access_levels": push, "merge_access_levels": merge}
    return {"name": name} | {key: [{"access_level": level}] for key, level in levels.items()}


class Request:
    """A merge request: its row, and what other routes say of it."""

    def __init__(self, row):
        self.row, self.versions, self.notes, self.label_events = row, [], [], []
        self.approvals, self.objectors, self.blocks, self.status_checks = {}, set(), [], []
        self.own_rules = []


class Hub:
    def __init__(self, remote):
        self.remote, self.ids, self.is_paid = remote, itertools.count(100), True
        self.requests, self.events, self.pipelines, self.jobs, self.hooks = {}, [], [], [], []
        self.protections, self.approval_rules, self.groups, self.deploy_keys = [], [], {}, []
        self.roles, self.push_rule, self.resets_approvals = dict(ROLES), None, False
        self.token, self.quick_actions = {"scopes": ["api"], "expires_at": None}, []
        self.settings = {
            "merge_method": "merge",
            "squash_option": "default_off",
            "only_allow_merge_if_pipeline_succeeds": False,
            "allow_merge_on_skipped_pipeline": None,
        }

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.remote, capture_output=True, text=True)
        return None if done.returncode else done.stdout.strip()

    def pushable(self):
        return "any" if self._may("push") else ""

    def refresh(self):
        """A merge request follows its branch, and is merged once the target holds its commit."""
        if not (live := [one for one in self.requests.values() if one.row["state"] == "opened"]):
            return
        refs = dict(line.split()[::-1] for line in self.git("show-ref").splitlines())
        for request in live:
            row = request.row
            if (head := refs.get(f"refs/heads/{row['source_branch']}")) is None:
                row["state"] = "closed"
            elif head != row["sha"]:
                row["sha"] = head
                self.git("update-ref", f"refs/merge-requests/{row['iid']}/head", head)
                version = {"id": next(self.ids), "head_commit_sha": head, "created_at": now()}
                request.versions.insert(0, version)
                request.approvals = {} if self.resets_approvals else request.approvals
        if refs["refs/heads/main"] != getattr(self, "_tip", None):
            self._tip, history = refs["refs/heads/main"], self.git("rev-list", "main").split()
            for row in (request.row for request in live if request.row["sha"] in history):
                row |= {"state": "merged", "merge_commit_sha": history[0]}

    def add_request(self, branch, title, *, by="author", draft=False, fork=False):
        number = len(self.requests) + 1
        row = {"iid": number, "title": title, "state": "opened", "draft": draft, "labels": []}
        row |= {"source_branch": branch, "target_branch": "main", "author": user(by)}
        row |= {"source_project_id": 1 + fork, "target_project_id": 1}
        row |= dict.fromkeys(("sha", "merge_commit_sha", "squash_commit_sha", "head_pipeline"))
        row |= {"blocking_discussions_resolved": True, "detailed_merge_status": "unchecked"}
        row["web_url"] = f"https://gitlab.invalid/{PROJECT}/-/merge_requests/{number}"
        self.requests[number] = Request(row)
        self.refresh()
        return number

    def add_note(self, number, body, login, *, is_system=False):
        note = {"id": next(self.ids), "author": user(login), "system": is_system}
        note |= {"noteable_type": "MergeRequest", "noteable_iid": number, "created_at": now()}
        self.requests[number].notes.append(self._write(note, body))
        self.events.insert(0, {"created_at": now(), "note": note})
        return note

    def add_pipeline(self, commit, ref, jobs, source="push"):
        """`jobs` has the status of each, by name."""
        worst = next((s for s in ("running", "failed", "success") if s in jobs.values()), "skipped")
        row = {"id": next(self.ids), "sha": commit, "ref": ref, "source": source, "status": worst}
        self.pipelines.insert(0, row)
        row["web_url"] = f"https://ci.invalid/jobs/{commit[:8]}"
        shared = {"sha": commit, "pipeline_id": row["id"], "target_url": None}
        self.jobs += [
            {"name": name, "status": status, "allow_failure": False, **shared}
            for name, status in jobs.items()
        ]
        for request in self.requests.values():
            if ref == request.row["source_branch"] or f"/{request.row['iid']}/merge" in ref:
                request.row["head_pipeline"] = row
        return row

    def _write(self, note, body):
        """Releases that find code blocks by a pattern take three backticks for the end of any."""
        outside = re.sub(r"(?ms)^```.+?\n```$", "", body.replace("\r", ""))
        self.quick_actions += re.findall(r"(?m)^/(merge|approve|close)$", outside)
        note |= {"body": body, "updated_at": now()}
        return note

    def _may(self, right):
        rules = [rule for rule in self.protections if rule["name"] == "main"]
        levels = [row["access_level"] for rule in rules for row in rule[f"{right}_access_levels"]]
        return not rules or any(0 < level <= self.roles["bot"] for level in levels)

    def _request(self, given):
        key = next(key for key in given if key.endswith(("_iid", "able_id")))
        return self.requests[int(given[key])]

    def _rules_of(self, request):
        def state(rule):
            eligible = [row["username"] for row in rule.get("eligible_approvers", ())]
            given = [login for login in request.approvals if login in (eligible or ROLES)]
            return {"name": rule["name"], "approved": len(given) >= rule["approvals_required"]}

        return list(map(state, [*self.approval_rules, *request.own_rules]))

    @route("GET", "/user")
    def current_user(self, given):
        login = "author" if given["token"] == "glpat-author" else "bot"
        return user(login) | {"name": "Lander", "commit_email": "bot@noreply.gitlab.invalid"}

    @route("GET", "/users")
    def users(self, given):
        return [user(login) for login in ROLES if login == given["username"].lower()]

    @route("GET", "/personal_access_tokens/self")
    def own_token(self, given):
        return self.token

    @route("GET", "/groups/{id}/members")
    def group_members(self, given):
        return list(map(user, self.groups[given["id"]])) if given["id"] in self.groups else _MISSING

    @route("GET", _P)
    def project(self, given):
        return self.settings

    @route("GET", _P + "/members/all/{user_id}")
    def member(self, given):
        login = [*ROLES][int(given["user_id"]) - 1]
        return user(login) | {"access_level": self.roles[login]} if self.roles[login] else _MISSING

    @route("GET", _P + "/protected_branches")
    def protected_branches(self, given):
        return self.protections if self.roles["bot"] >= 40 else (403, {"message": "403 Forbidden"})

    @route("GET", _P + "/repository/branches/{branch}")
    def branch(self, given):
        return {"can_push": self._may("push")}

    @route("GET", _P + "/repository/commits/{sha}")
    def commit(self, given):
        return {"parent_ids": self.git("rev-parse", f"{given['sha']}^@").split()}

    @route("GET", _P + "/deploy_keys")
    def keys(self, given):
        return self.deploy_keys

    @route("GET", _P + "/push_rule", is_paid=True)
    def push_rules(self, given):
        return self.push_rule

    @route("GET", _P + "/approval_rules", is_paid=True)
    def project_approval_rules(self, given):
        usual = {"rule_type": "regular", "protected_branches": []}
        return [usual | rule for rule in self.approval_rules]

    @route("GET", _P + "/approvals", is_paid=True)
    def approval_settings(self, given):
        return {"reset_approvals_on_push": self.resets_approvals}

    @route("GET", _P + "/hooks")
    def webhooks(self, given):
        return [{"url": url, "alert_status": "executable"} for url, _secret in self.hooks]

    @route("GET", _P + "/events")
    def project_events(self, given):
        assert (given["action"], given["sort"]) == ("commented", "desc")
        return [event for event in self.events if not event["note"]["system"]]

    @route("GET", _P + "/pipelines")
    def list_pipelines(self, given):
        key = "sha" if "sha" in given else "ref"
        return [row for row in self.pipelines if row[key] == given[key]]

    @route("POST", _P + "/pipelines/{pipeline_id}/cancel")
    def cancel_pipeline(self, given):
        (row,) = (row for row in self.pipelines if row["id"] == int(given["pipeline_id"]))
        row["status"] = "canceled"
        return 201, row

    @route("GET", _P + "/repository/commits/{sha}/statuses")
    def statuses(self, given):
        return [job for job in self.jobs if job["sha"] == given["sha"]]

    @route("GET", _P + "/merge_requests")
    def list_requests(self, given):
        rows = (one.row for one in self.requests.values() if one.row["state"] == given["state"])
        return [{key: row[key] for key in row if key not in _UNLISTED} for row in rows]

    @route("POST", _P + "/merge_requests")
    def create_request(self, given):
        self._write({}, given["description"])
        number = self.add_request(given["source_branch"], given["title"], by="bot")
        return 201, self.requests[number].row

    @route("GET", _MR)
    def get_request(self, given):
        if int(given["merge_request_iid"]) not in self.requests:
            return _MISSING
        can_merge = self._may("merge") or self._may("push")
        return self._request(given).row | {"user": {"can_merge": can_merge}}

    @route("PUT", _MR)
    def update_request(self, given):
        row = self._request(given).row
        row["labels"] = [
            name for name in row["labels"] if name not in given.get("remove_labels", ())
        ]
        row["state"] = "closed" if given.get("state_event") == "close" else row["state"]
        return row

    @route("PUT", _MR + "/merge")
    def merge(self, given):
        request, base = self._request(given), self.git("rev-parse", "main")
        row, head, pipeline = request.row, request.row["sha"], request.row["head_pipeline"] or {}
        if not (self._may("merge") or self._may("push")):
            return 401, {"message": "401 Unauthorized"}
        if given["sha"] != head:
            return 409, {"message": "SHA does not match HEAD of source branch"}
        is_green = (pipeline.get("sha"), pipeline.get("status")) == (head, "success")
        is_forward = self.settings["merge_method"] == "ff"
        if not (
            row["state"] == "opened"
            and all(rule["approved"] for rule in self._rules_of(request))
            and (is_green or not self.settings["only_allow_merge_if_pipeline_succeeds"])
            and (not is_forward or self.git("merge-base", base, head) == base)
            and (tree := self.git("merge-tree", "--write-tree", base, head))
        ):
            return 405, {"message": "405 Method Not Allowed"}
        if given["squash"]:
            head = self.git("commit-tree", tree, "-p", base, "-m", given["squash_commit_message"])
            row["squash_commit_sha"] = head
        if not is_forward:
            text = given["merge_commit_message"]
            head = self.git("commit-tree", tree, "-p", base, "-p", head, "-m", text)
            row["merge_commit_sha"] = head
        self.git("update-ref", "refs/heads/main", head)
        row["state"] = "merged"
        return row

    @route("GET", _MR + "/approvals")
    def approvals(self, given):
        rows = self._request(given).approvals.items()
        return {"approved_by": [{"user": user(login), "approved_at": at} for login, at in rows]}

    @route("GET", _MR + "/approval_state", is_paid=True)
    def approval_state(self, given):
        return {"rules": self._rules_of(self._request(given))}

    @route("GET", _MR + "/reviewers")
    def reviewers(self, given):
        objectors = self._request(given).objectors
        return [{"user": user(login), "state": "requested_changes"} for login in objectors]

    @route("GET", _MR + "/versions")
    def versions(self, given):
        return self._request(given).versions

    @route("GET", _MR + "/blocks", is_paid=True)
    def blocks(self, given):
        return [{"blocking_merge_request": {"state": s}} for s in self._request(given).blocks]

    @route("GET", _MR + "/status_checks", is_paid=True)
    def status_checks(self, given):
        return self._request(given).status_checks

    @route("GET", _P + "/merge_requests/{eventable_id}/resource_label_events")
    def label_events(self, given):
        return self._request(given).label_events

    @route("GET", _NOTES)
    def notes(self, given):
        return self._request(given).notes

    @route("POST", _NOTES)
    def create_note(self, given):
        return 201, self.add_note(int(given["noteable_id"]), given["body"], "bot")

    @route("PUT", _NOTES + "/{note_id}")
    def update_note(self, given):
        own = [note for note in self._request(given).notes if note["id"] == int(given["note_id"])]
        return self._write(own[0], given["body"]) if own else _MISSING
