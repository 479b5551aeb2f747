"""A real Gitea on loopback."""

import fcntl
import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.support.forges.site import ACCOUNTS, CHECK, Site, job_url
from tests.support.stack import eventually

_PASSWORD = "only-for-tests"
_CONFIG = """\
WORK_PATH = {folder}
RUN_USER = {user}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$50
[webhook]
ALLOWED_HOST_LIST = loopback
[api]
MAX_RESPONSE_ITEMS = 3
[cron.update_checker]
ENABLED = false
"""


def install(shared_folder):
    if found := shutil.which("gitea"):
        return found
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        pytest.skip("there is no gitea, and no micromamba or conda to install it with")
    prefix = shared_folder / "gitea"
    with (shared_folder / "gitea.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin/gitea").exists():
            source = ["--override-channels", "-c", "conda-forge", "--no-deps", "gitea=1.25"]
            subprocess.run([conda, "create", "-y", "-q", "-p", prefix, *source], check=True)
    return prefix / "bin/gitea"


class Server:
    def __init__(self, folder, port, http):
        self.folder, self.url, self.http = folder, f"http://127.0.0.1:{port}", http
        self.names, self.token = (f"shop{at}" for at in itertools.count()), None

    def ask(self, method, path, by="root", **body):
        url = f"{self.url}/api/v1{path}"
        answer = self.http.request(method, url, json=body or None, auth=(by, _PASSWORD))
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def answers(self):
        with suppress(httpx.TransportError):
            return self.http.get(f"{self.url}/api/healthz").is_success

    def enrol(self):
        for name in ACCOUNTS:
            login = {"username": name, "email": f"{name}@example.com", "password": _PASSWORD}
            self.ask("POST", "/admin/users", **login, must_change_password=False)
        scopes = ["write:repository", "write:issue", "read:user", "read:organization"]
        self.token = self.ask("POST", "/users/bot/tokens", "bot", name="t", scopes=scopes)["sha1"]


@contextmanager
def running(program):
    with tempfile.TemporaryDirectory(prefix="factoryops-gitea-", dir="/tmp") as name:
        # Gitea refuses root, and another user cannot reach into root's folders.
        user = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
        os.chown(folder := Path(name), user.pw_uid, user.pw_gid)
        with _serving(shutil.copy(program, folder), folder, user) as server:
            yield server


@contextmanager
def _serving(program, folder, user):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, config = probe.getsockname()[1], folder / "app.ini"
    config.write_text(_CONFIG.format(folder=folder, port=port, user=user.pw_name))
    os.chown(config, user.pw_uid, user.pw_gid)
    argv, ids = [program, "--config", config], {"user": user.pw_uid, "group": user.pw_gid}
    env = {"HOME": str(folder), "USER": user.pw_name, "PATH": os.environ["PATH"]}
    launch = {"env": env, "cwd": folder, **ids}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen([*argv, "web"], stdout=log, stderr=log, **launch) as process,
        httpx.Client(trust_env=False, timeout=60) as http,
    ):
        try:
            server = Server(folder, port, http)
            eventually(lambda: server.answers() or process.poll() is not None)
            assert process.poll() is None, (folder / "log").read_text()
            root = ["--username=root", f"--password={_PASSWORD}", "--email=root@example.com"]
            create = ["admin", "user", "create", "--admin", "--must-change-password=false", *root]
            subprocess.run([*argv, *create], check=True, capture_output=True, **launch)
            server.enrol()
            yield server
        finally:
            process.kill()


class GiteaSite(Site):
    kind = "gitea"

    def __init__(self, folder, server):
        super().__init__(folder)
        self._server, name = server, next(server.names)
        self._repo = f"/repos/root/{name}"
        server.ask("POST", "/user/repos", name=name, private=True, default_branch="main")
        for account, right in zip(ACCOUNTS, ("write", "write", "read", "admin"), strict=True):
            self._ask("PUT", f"/collaborators/{account}", permission=right)
        self._ask("PATCH", "", has_pull_requests=True, allow_manual_merge=True)
        self._label = self._ask("POST", "/labels", name="land", color="#00aa00")["id"]
        self.url = f"{server.url}/root/{name}.git"
        self.access = {"kind": "gitea", "secret": server.token}
        self.remote = server.folder / f"data/gitea-repositories/root/{name}.git"
        self.git("remote", "set-url", "origin", self._as("author", self.url))
        self.begin()
        # Until Gitea has noticed the first push, the repository has no pull requests.
        eventually(lambda: not self._ask("GET", "")["empty"])

    def protect(self, *, bypass=True, fresh=False):
        rule = {"required_approvals": 1, "dismiss_stale_approvals": fresh}
        rule |= {"enable_status_check": True, "status_check_contexts": [CHECK]}
        rule |= {"enable_push": bypass, "enable_push_whitelist": bypass}
        rule |= {"push_whitelist_usernames": ["bot"] * bypass, "block_admin_merge_override": True}
        self._ask("POST", "/branch_protections", rule_name="main", **rule)

    def await_dismissal(self, number):
        eventually(lambda: self._ask("GET", f"/pulls/{number}/reviews")[0]["dismissed"], 30)

    def add_webhook(self, url, secret):
        config = {"url": url, "secret": secret, "content_type": "json"}
        events = ["pull_request", "status"]
        self._ask("POST", "/hooks", type="gitea", active=True, config=config, events=events)

    def open_pull(self, branch, title=None, *, draft=False, fork=False):
        by, head = "author", branch
        if fork:
            by, head = "reader", "reader:forked"
            url = self._ask("POST", "/forks", by, name=next(self._server.names))["clone_url"]
            self.git("push", self._as(by, url), f"{branch}:forked")
        title = "WIP: " * draft + (title or f"Add {branch}")
        return self._ask("POST", "/pulls", by, base="main", head=head, title=title)["number"]

    def make_ready(self, number):
        self._ask("PATCH", f"/pulls/{number}", title="Ready")

    def close(self, number):
        self._ask("PATCH", f"/pulls/{number}", state="closed")

    def label(self, number, by="author"):
        self._ask("POST", f"/issues/{number}/labels", by, labels=[self._label])

    def unlabel(self, number):
        self._ask("DELETE", f"/issues/{number}/labels/{self._label}")

    def comment(self, number, text, by="author"):
        self._ask("POST", f"/issues/{number}/comments", by, body=text)

    def review(self, number, approves=True, by="lead"):
        event = "APPROVED" if approves else "REQUEST_CHANGES"
        head = self._ask("GET", f"/pulls/{number}")["head"]["sha"]
        self._ask("POST", f"/pulls/{number}/reviews", by, event=event, body="Read.", commit_id=head)

    def set_status(self, commit, name, state):
        self._ask(
            "POST", f"/statuses/{commit}", context=name, state=state, target_url=job_url(commit)
        )

    def state_of(self, number):
        pull = self._ask("GET", f"/pulls/{number}")
        return "merged" if pull["merged"] else pull["state"]

    def is_labelled(self, number):
        return bool(self._ask("GET", f"/issues/{number}/labels"))

    def comments(self, number):
        return [row["body"] for row in self._ask("GET", f"/issues/{number}/comments")]

    def own_status(self, number):
        head = self.git("rev-parse", f"refs/pull/{number}/head", cwd=self.remote)
        rows = self._ask("GET", f"/commits/{head}/status")["statuses"]
        return next(row["status"] for row in rows if row["context"] == "factoryops")

    def _ask(self, method, path, by="root", **body):
        return self._server.ask(method, self._repo + path, by, **body)

    def _as(self, account, url):
        return url.replace("://", f"://{account}:{_PASSWORD}@")
