"""The HTTP side of the stand-in for GitHub: tokens, versions and ETags."""

import hashlib
import json
import secrets
from urllib.parse import parse_qsl, unquote, urlsplit

import jwt

from tests.support.forges.stand_in import Handler, StandIn

API = "/api/v3"
APP_ID = "7"
VERSIONS = ("2022-11-28", "2026-03-10")


class Server(StandIn):
    def __init__(self, description, hub, public_key):
        self.description, self.public_key, self.versions = description, public_key, set()
        super().__init__(_Handler, hub, {"ghp_personal"})


class _Handler(Handler):
    def api(self, body):
        server, address = self.server, urlsplit(self.path)
        path, query = address.path.removeprefix(API), dict(parse_qsl(address.query))
        operation, values = server.description.operation(self.command, path, query, body)
        name = operation["operationId"]
        token = self.token
        server.versions.add(version := self.headers.get("X-GitHub-Api-Version"))
        if version not in (None, *VERSIONS):
            return self.reply(400, {"message": "Not a supported version"})
        if not self.is_authentic(token, as_app=name.startswith("apps/") and "installation" in name):
            return self.reply(401, {"message": "Bad credentials"})
        failure, acts = server.next_failure(name)
        if name == "apps/create-installation-access-token":
            server.tokens.add(minted := f"ghs_{APP_ID}_{secrets.token_urlsafe(200)}")
            status, facts = 201, {"token": minted}
        elif acts:
            given = {key: unquote(value) for key, value in values.items()} | query | (body or {})
            status, facts = server.hub.act(name, given | {"token": token})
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
        if token.startswith("ghp_"):
            headers["X-OAuth-Scopes"] = ", ".join(server.hub.scopes)
        server.log.append((name, status))
        return self.reply(status, whole, headers)

    def is_authentic(self, token, *, as_app):
        if not as_app:
            return token in self.server.tokens
        try:
            claims = jwt.decode(token, self.server.public_key, ["RS256"], issuer=APP_ID)
        except jwt.PyJWTError:
            return False
        return claims["exp"] - claims["iat"] <= 600
