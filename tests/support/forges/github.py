"""A repository on the stand-in for GitHub."""

import hmac
import json
from functools import cache

import httpx
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.forges.github_hub import Hub, account
from tests.support.forges.github_server import APP_ID, Server
from tests.support.forges.site import CHECK, PUSH_HOOK, Site, job_url

_REFUSAL = "#!/bin/sh\n! grep -q ' refs/heads/main$' || { echo GH013: rule violations; exit 1; }\n"


@cache
def _key():
    return rsa.generate_private_key(65537, 2048)


def signed(body, secret, delivery="1"):
    signature = hmac.digest(secret.encode(), body, "sha256").hex()
    return {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Delivery": delivery}


class GitHubSite(Site):
    kind = "github"

    def __init__(self, folder, description):
        super().__init__(folder)
        self.hub = Hub(self.remote)
        self.server = Server(description, self.hub, _key().public_key())
        form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
        pem = _key().private_bytes(*form, serialization.NoEncryption()).decode()
        self.url = f"{self.server.url}/acme/shop.git"
        self.access = {"kind": "github", "secret": pem, "app_id": APP_ID}
        self.begin()

    def protect(self, *, bypass=True, fresh=False, owners=False):
        reviews = {"required_approving_review_count": 1, "dismiss_stale_reviews_on_push": fresh}
        reviews["require_code_owner_review"] = owners
        checks = {"required_status_checks": [{"context": CHECK}]}
        self.hub.may_bypass, self.hub.rules = (
            bypass,
            [
                {"type": "pull_request", "ruleset_id": 1, "parameters": reviews},
                {"type": "required_status_checks", "ruleset_id": 1, "parameters": checks},
            ],
        )
        if not bypass:
            self.before_receiving(_REFUSAL)

    def protect_classically(self, *checks, app=None, **more):
        rows = [{"context": name, "app_id": app} for name in checks]
        self.hub.classic = {"required_status_checks": {"checks": rows}, **more}
        self.before_receiving(PUSH_HOOK)

    def await_dismissal(self, number):
        """The stand-in dismisses reviews as it takes the push."""

    def add_webhook(self, url, secret):
        self.hub.hooks.append((url, secret))

    def open_pull(self, branch, title=None, *, draft=False, fork=False):
        with self.server.lock:
            return self.hub.add_pull(branch, title or f"Add {branch}", draft=draft, fork=fork)

    def make_ready(self, number):
        self._pull(number)["draft"] = False

    def close(self, number):
        self._pull(number)["state"] = "closed"

    def label(self, number, by="author"):
        pull = self._pull(number)
        pull["labels"] = [{"name": "land"}]
        event = {"event": "labeled", "actor": account(by), "label": {"name": "land"}}
        pull["events"].append({"id": next(self.hub.ids), **event})
        self._announce()

    def unlabel(self, number):
        self._pull(number)["labels"] = []

    def comment(self, number, text, by="author"):
        self.hub.add_comment(number, text, by)

    def review(self, number, approves=True, by="lead"):
        pull, state = self._pull(number), "APPROVED" if approves else "CHANGES_REQUESTED"
        pull["reviews"].append(
            {"user": {"login": by}, "state": state, "commit_id": pull["head"]["sha"]}
        )

    def set_status(self, commit, name, state, by="lead"):
        row = {"context": name, "state": state, "target_url": job_url(commit)}
        self.hub.statuses[commit].append(row | {"creator": account(by)})
        self._announce()

    def set_check_run(self, commit, name, conclusion, app=15, suite=1):
        status = "completed" if conclusion else "in_progress"
        row = {"name": name, "head_sha": commit, "status": status, "conclusion": conclusion}
        row |= {"id": next(self.hub.ids), "check_suite": {"id": suite}}
        self.hub.check_runs[commit][name, app, suite] = row | {
            "app": {"id": app},
            "html_url": job_url(commit),
        }

    def state_of(self, number):
        return "merged" if self._pull(number).get("merged_at") else self._pull(number)["state"]

    def is_labelled(self, number):
        return bool(self._pull(number)["labels"])

    def comments(self, number):
        return [row["body"] for row in self.hub.issues_list_comments({"issue_number": number})]

    def own_status(self, number):
        rows = self.hub.statuses[self._pull(number)["head"]["sha"]]
        return [row["state"] for row in rows if row["context"] == "factoryops"][-1]

    def _pull(self, number):
        with self.server.lock:
            self.hub.refresh()
        return self.hub.pulls[number]

    def _announce(self):
        for url, secret in self.hub.hooks:
            body = json.dumps({"id": next(self.hub.ids)}).encode()
            httpx.post(url, content=body, headers=signed(body, secret), trust_env=False)
