"""An OpenID provider on loopback. It takes anyone's word for who they are."""

import base64
import hashlib
import json
import secrets
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT_ID, CLIENT_SECRET = "factoryops", "only-for-tests"
_FORM = """<form method="post"><input name="sub" aria-label="Name"><button>Allow</button>
<button name="deny" value="1">Deny</button></form>"""


def new_key():
    return rsa.generate_private_key(65537, 2048)


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = self.signing_key = new_key()
        self.people, self.grants = {}, {}
        # Goes into each ID token. The rest is told only at the userinfo endpoint.
        self.token_claims = {}

    def metadata(self):
        endpoints = {
            f"{n}_endpoint": f"{self.url}/{n}" for n in ("authorization", "token", "userinfo")
        }
        return {"issuer": self.url, "jwks_uri": f"{self.url}/keys", **endpoints}

    def keys(self):
        public = jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        return {"keys": [public | {"kid": "1"}]}

    def authorize(self, asked, sub):
        """The address that it sends the browser back to."""
        assert (asked["client_id"], asked["response_type"]) == (CLIENT_ID, "code")
        self.grants[code := secrets.token_hex()] = asked | {"sub": sub}
        answer = {"code": code} if sub else {"error": "access_denied"}
        return f"{asked['redirect_uri']}?{urlencode(answer | {'state': asked['state']})}"

    def exchange(self, sent, login):
        if login != "Basic " + base64.b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode():
            return {"error": "invalid_client"}
        grant, proof = self.grants.pop(sent["code"]), hashlib.sha256(sent["code_verifier"].encode())
        challenge = base64.urlsafe_b64encode(proof.digest()).rstrip(b"=").decode()
        if (challenge, sent["redirect_uri"]) != (grant["code_challenge"], grant["redirect_uri"]):
            return {"error": "invalid_grant"}
        now = int(time.time())
        claims = {"iss": self.url, "aud": CLIENT_ID, "iat": now, "exp": now + 600}
        claims |= {"sub": grant["sub"], "nonce": grant["nonce"], **self.token_claims}
        signed = jwt.encode(claims, self.signing_key, "RS256", {"kid": "1"})
        return {"token_type": "Bearer", "access_token": grant["sub"], "id_token": signed}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        match self.path.partition("?")[0]:
            case "/.well-known/openid-configuration":
                self._json(self.server.metadata())
            case "/keys":
                self._json(self.server.keys())
            case "/userinfo":
                sub = self.headers["Authorization"].removeprefix("Bearer ")
                self._json({"sub": sub, **self.server.people[sub]})
            case "/authorization":
                self._send(200, {"Content-Type": "text/html"}, _FORM)
            case _:
                self._send(404, {})

    def do_POST(self):
        sent = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.path == "/token":
            return self._json(self.server.exchange(sent, self.headers["Authorization"]))
        asked = dict(parse_qsl(self.path.partition("?")[2]))
        back = self.server.authorize(asked, None if "deny" in sent else sent["sub"])
        return self._send(302, {"Location": back})

    def log_message(self, *_words):
        pass

    def _json(self, body):
        status = 400 if "error" in body else 200
        self._send(status, {"Content-Type": "application/json"}, json.dumps(body))

    def _send(self, status, headers, body=""):
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body.encode())


@contextmanager
def running_provider():
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield provider
        finally:
            provider.shutdown()
