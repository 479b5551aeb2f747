"""A project on the stand-in for GitLab."""

import re
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.forges.gitlab_hub import PROJECT, ROUTES, Hub, now, protection, user
from tests.support.forges.site import CHECK, PUSH_HOOK, Site
from tests.support.forges.stand_in import Handler, StandIn

_PATTERNS = {
    route: re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", route[1])) for route in ROUTES
}
_STATUSES = {"failure": "failed", "pending": "running"}


class _Handler(Handler):
    def api(self, body):
        server, address = self.server, urlsplit(self.path)
        path, query = address.path.removeprefix("/api/v4"), dict(parse_qsl(address.query))
        own = (route for route in ROUTES if route[0] == self.command)
        ((route, match),) = [(r, m) for r in own if (m := _PATTERNS[r].fullmatch(path))]
        given = {name: unquote(value) for name, value in match.groupdict().items()}
        answer, is_paid = ROUTES[route]
        if self.token not in server.tokens:
            return self.reply(401, {"message": "401 Unauthorized"})
        if failure := server.next_failure(answer.__name__)[0]:
            return self.reply(failure[0], {"message": failure[1]}, failure[2])
        is_elsewhere = path.startswith("/projects/") and given["id"] != PROJECT
        if is_elsewhere or (is_paid and not server.hub.is_paid):
            return self.reply(404, {"error": "404 Not Found"})
        server.hub.refresh()
        facts = answer(server.hub, given | query | (body or {}) | {"token": self.token})
        status, facts = facts if isinstance(facts, tuple) else (200, facts)
        headers = {}
        if "per_page" in query and status == 200:
            facts, headers = self.page_of(facts, address.path, query)
        if server.description:
            server.description.check(*route, query, body, status, facts)
        server.log.append((route, status))
        return self.reply(status, facts, headers)


class GitLabSite(Site):
    kind = "gitlab"

    def __init__(self, folder, description):
        super().__init__(folder)
        self.hub = Hub(self.remote)
        self.server = StandIn(_Handler, self.hub, {"glpat-bot", "glpat-author"})
        self.server.description = description
        self.url = f"{self.server.url}/{PROJECT}.git"
        self.access = {"kind": "gitlab", "secret": "glpat-bot"}
        self.begin()

    def protect(self, *, bypass=True, fresh=False):
        self.hub.protections = [protection("main", push=40 * bypass)]
        self.hub.approval_rules = [{"name": "Anyone", "approvals_required": 1}]
        self.hub.settings["only_allow_merge_if_pipeline_succeeds"] = True
        self.hub.resets_approvals = fresh
        self.before_receiving(PUSH_HOOK)

    def await_dismissal(self, number):
        """The stand-in takes approvals away as it takes the push."""

    def open_pull(self, branch, title=None, *, draft=False, fork=False):
        with self.server.lock:
            by = "reader" if fork else "author"
            title = title or f"Add {branch}"
            return self.hub.add_request(branch, title, by=by, draft=draft, fork=fork)

    def make_ready(self, number):
        self.request(number).row["draft"] = False

    def close(self, number):
        self.request(number).row["state"] = "closed"

    def label(self, number, by="author"):
        request = self.request(number)
        request.row["labels"] = ["Land"]
        event = {"id": next(self.hub.ids), "user": user(by), "action": "add"}
        # The first is of a label that has been deleted since.
        request.label_events += [event | {"label": None}, event | {"label": {"name": "Land"}}]

    def unlabel(self, number):
        self.request(number).row["labels"] = []

    def comment(self, number, text, by="author"):
        self.hub.add_note(number, text, by)

    def review(self, number, approves=True, by="lead"):
        request = self.request(number)
        request.objectors = request.objectors - {by} if approves else request.objectors | {by}
        request.approvals.pop(by, None)
        request.approvals |= {by: now()} if approves else {}

    def run_ci(self):
        """Each branch gets a pipeline of its own, even for a commit that has had one."""
        for branch, commit in self.branches().items() - self._judged:
            if branch != "main":
                self._judged.add((branch, commit))
                self.set_status(commit, CHECK, self.verdict(branch, commit), branch)

    def set_status(self, commit, name, state, ref=None):
        self.run_pipeline(commit, {name: _STATUSES.get(state, state)}, ref=ref)

    def run_pipeline(self, commit, jobs, source="push", ref=None):
        with self.server.lock:
            self.hub.refresh()
            ref = ref or next(name for name, tip in self.branches().items() if tip == commit)
            return self.hub.add_pipeline(commit, ref, jobs, source)

    def state_of(self, number):
        return self.request(number).row["state"].replace("opened", "open")

    def is_labelled(self, number):
        return bool(self.request(number).row["labels"])

    def comments(self, number):
        return [note["body"] for note in self.request(number).notes]

    def request(self, number):
        with self.server.lock:
            self.hub.refresh()
        return self.hub.requests[number]
