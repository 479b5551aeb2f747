"""The HTTP side of the stand-in for GitHub: tokens, paging, ETags, failures on demand, and git."""

import base64
import hashlib
import json
import os
import secrets
import subprocess
import threading
import traceback
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import jwt

API = "/api/v3"
APP_ID = "7"
# Far fewer than GitHub gives, so that every list has several pages.
PAGE = 2


class Server(ThreadingHTTPServer):
    def __init__(self, description, hub, public_key):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.description, self.hub, self.public_key = description, hub, public_key
        self.url, self.lock = f"http://127.0.0.1:{self.server_port}", threading.RLock()
        self.tokens, self.faults = {"ghp_personal"}, []
        # Each is an operation, or None for any; a status; headers; and whether it acts first.
        self.failures = deque()
        self.log = []
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def stop(self):
        self.shutdown()
        self.server_close()
        assert not self.faults, self.faults[0]

    def fail(self, status, message="No", *, at=None, times=1, after_acting=False, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.failures += [(at, status, message, named, after_acting)] * times


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            if not self.path.startswith(API):
                return self.git(body)
            with self.server.lock:
                return self.api(json.loads(body) if body else None)
        except Exception:
            self.server.faults.append(traceback.format_exc())
            return self.reply(500, {"message": "The stand-in failed"})

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer  # noqa: N815

    def api(self, body):
        server, address = self.server, urlsplit(self.path)
        path, query = address.path.removeprefix(API), dict(parse_qsl(address.query))
        operation, values = server.description.operation(self.command, path, query, body)
        name = operation["operationId"]
        if not self.is_authentic(as_app=name.startswith("apps/")):
            return self.reply(401, {"message": "Bad credentials"})
        is_due = server.failures and server.failures[0][0] in (None, name)
        _at, *failure, acts = server.failures.popleft() if is_due else (None, True)
        if name == "apps/create-installation-access-token":
            server.tokens.add(token := f"ghs_{APP_ID}_{secrets.token_urlsafe(200)}")
            status, facts = 201, {"token": token}
        elif acts:
            given = {key: unquote(value) for key, value in values.items()} | query | (body or {})
            status, facts = server.hub.act(name, given)
        if failure:
            server.log.append((name, failure[0]))
            return self.reply(failure[0], {"message": failure[1]}, failure[2])
        headers = {}
        if "per_page" in query and status == 200:
            facts, headers = self.page_of(facts, address.path, query)
        whole = server.description.answer(operation, status, facts)
        if self.command == "GET" and status == 200:
            headers["ETag"] = (
                f'"{hashlib.sha256(json.dumps([whole, headers]).encode()).hexdigest()}"'
            )
            status = 304 if self.headers.get("If-None-Match") == headers["ETag"] else status
        server.log.append((name, status))
        return self.reply(status, whole, headers)

    def is_authentic(self, *, as_app):
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if not as_app:
            return token in self.server.tokens
        try:
            claims = jwt.decode(token, self.server.public_key, ["RS256"], issuer=APP_ID)
        except jwt.PyJWTError:
            return False
        return claims["exp"] - claims["iat"] <= 600

    def page_of(self, facts, path, query):
        key = None if isinstance(facts, list) else next(k for k in facts if k != "total_count")
        rows, page = facts[key] if key else facts, int(query.get("page", 1))
        link = f'<{self.server.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        part = rows[(page - 1) * PAGE : page * PAGE]
        return {key: part} if key else part, {"Link": link} if rows[page * PAGE :] else {}

    def git(self, body):
        login = base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()
        if login.removeprefix("x-access-token:") not in self.server.tokens:
            return self.reply(401, {}, {"WWW-Authenticate": "Basic"})
        path, _, query = self.path.partition("?")
        remote = self.server.hub.remote
        request = {
            "GIT_PROJECT_ROOT": str(remote.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "bot",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": f"/{remote.name}{path.partition('.git')[2]}",
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], input=body, env=os.environ | request, capture_output=True
        )
        return self.wfile.write(b"HTTP/1.0 200 OK\r\n" + done.stdout)

    def reply(self, status, facts, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if status == 304 else json.dumps(facts).encode())

    def log_message(self, *_arguments):
        pass
