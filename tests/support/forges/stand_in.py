"""The HTTP side of any stand-in for a forge: paging, failures on demand, and git."""

import base64
import json
import os
import subprocess
import threading
import traceback
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

# Far fewer than a forge gives, so that every list has several pages.
PAGE = 2


class StandIn(ThreadingHTTPServer):
    def __init__(self, handler, hub, tokens):
        super().__init__(("127.0.0.1", 0), handler)
        self.url, self.lock = f"http://127.0.0.1:{self.server_port}", threading.RLock()
        self.hub, self.tokens, self.faults, self.log = hub, tokens, [], []
        # Each is an operation, or None for any; a status; headers; and whether it acts first.
        self.failures = deque()
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def stop(self):
        self.shutdown()
        self.server_close()
        assert not self.faults, self.faults[0]

    def fail(self, status, message="No", *, at=None, times=1, after_acting=False, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.failures += [(at, status, message, named, after_acting)] * times

    def next_failure(self, operation):
        """Its status, message and headers, if one is due, and whether to act."""
        is_due = self.failures and self.failures[0][0] in (None, operation)
        _at, *failure, acts = self.failures.popleft() if is_due else (None, True)
        return failure, acts


class Handler(BaseHTTPRequestHandler):
    """A subclass has `api`, which answers the requests under /api/."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            if not self.path.startswith("/api/"):
                return self.git(body)
            with self.server.lock:
                return self.api(json.loads(body) if body else None)
        except Exception:
            self.server.faults.append(traceback.format_exc())
            return self.reply(500, {"message": "The stand-in failed"})

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer  # noqa: N815

    @property
    def token(self):
        return self.headers.get("Authorization", "").removeprefix("Bearer ")

    def page_of(self, facts, path, query):
        key = None if isinstance(facts, list) else next(k for k in facts if k != "total_count")
        rows, page = facts[key] if key else facts, int(query.get("page", 1))
        link = f'<{self.server.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        part = rows[(page - 1) * PAGE : page * PAGE]
        return {key: part} if key else part, {"Link": link} if rows[page * PAGE :] else {}

    def git(self, body):
        login = base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()
        if login.partition(":")[2] not in self.server.tokens:
            return self.reply(401, {}, {"WWW-Authenticate": "Basic"})
        path, _, query = self.path.partition("?")
        remote = self.server.hub.remote
        request = {
            "GIT_PROJECT_ROOT": str(remote.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "bot",
            "PUSHABLE": self.server.hub.pushable(),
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
