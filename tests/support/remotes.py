"""git served over HTTPS and SSH, on loopback, for the length of one test."""

import asyncio
import base64
import datetime
import ipaddress
import json
import os
import shlex
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import asyncssh
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def write_certificate(file):
    """For 127.0.0.1, signed by itself, with its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=127.0.0.1"), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = draft.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    file.write_bytes(certificate.public_bytes(pem) + private)


def _git_backend(folder, logins):
    class Backend(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            login = base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()
            if logins is not None and login not in logins:
                # As careless servers do, it repeats what it was sent.
                head = (
                    "HTTP/1.0 401 No\r\nWWW-Authenticate: Basic\r\nContent-Type: text/plain\r\n\r\n"
                )
                return self.wfile.write(f"{head}Refused {login}\n".encode())
            path, _, query = self.path.partition("?")
            if "/info/lfs/" in path:
                return self.large_files(*path[1:].split("/info/lfs/"), body)
            request = {
                "GIT_PROJECT_ROOT": str(folder),
                "GIT_HTTP_EXPORT_ALL": "1",
                "REMOTE_USER": "bot",
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            }
            done = subprocess.run(
                ["git", "http-backend"], input=body, env=os.environ | request, capture_output=True
            )
            return self.wfile.write(b"HTTP/1.0 200 OK\r\n" + done.stdout)

        def large_files(self, repository, rest, body):
            """Downloads by the batch API, of what a push by path has left in the repository."""

            def file_of(oid):
                return folder / repository / "lfs/objects" / oid[:2] / oid[2:4] / oid

            def offer(asked):
                if not file_of(asked["oid"]).exists():
                    return asked | {"error": {"code": 404, "message": "Not here"}}
                link = f"https://{self.headers['Host']}/{repository}/info/lfs/{asked['oid']}"
                header = {"Authorization": self.headers.get("Authorization", "")}
                return asked | {"actions": {"download": {"href": link, "header": header}}}

            if rest == "objects/batch":
                body = json.dumps({"objects": list(map(offer, json.loads(body)["objects"]))})
            content = body.encode() if rest == "objects/batch" else file_of(rest).read_bytes()
            head = f"Content-Type: application/vnd.git-lfs+json\r\nContent-Length: {len(content)}"
            self.wfile.write(f"HTTP/1.0 200 OK\r\n{head}\r\n\r\n".encode() + content)

        do_GET = do_POST = answer  # noqa: N815

        def log_message(self, *_arguments):
            pass

    return Backend


class StallingRemote:
    """Serves a folder of repositories over HTTP. Once stalled, it accepts and does not answer."""

    def __init__(self, folder, latency=0):
        self._answering, self.unanswered = threading.Event(), []
        self._answering.set()
        remote = self

        class Backend(_git_backend(folder, None)):
            def handle(self):
                if not remote._answering.is_set():
                    remote.unanswered.append(self.client_address)
                    remote._answering.wait()
                time.sleep(latency)
                with suppress(ConnectionError):
                    super().handle()

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", 0), Backend)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.stall, self.recover = self._answering.clear, self._answering.set

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever).start()
        return self

    def __exit__(self, *_details):
        self.recover()
        self._server.shutdown()
        self._server.server_close()


@contextmanager
def https_remote(folder, certificate, logins):
    """Yields its port. `logins` holds each "user:password" that is accepted."""

    write_certificate(certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)

    class Server(ThreadingHTTPServer):
        def shutdown_request(self, request):
            with suppress(OSError):
                request.unwrap()
            request.close()

    with Server(("127.0.0.1", 0), _git_backend(folder, logins)) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def ssh_remote(folder, greeting=""):
    """Yields its port, and a GIT_SSH_COMMAND with a key that it accepts."""
    host_key, client_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    client_key.write_private_key(folder / "key")
    (folder / "key").chmod(0o600)

    async def serve_git(session):
        if session.command is None:
            # As forges answer a login with no command.
            session.stderr.write(greeting.encode())
            session.exit(1)
            return
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        git = await asyncio.create_subprocess_shell(session.command, **pipes)

        async def copy(source, destination):
            while data := await source.read(65536):
                destination.write(data)

        feeding = asyncio.create_task(copy(session.stdin, git.stdin))
        feeding.add_done_callback(lambda _: git.stdin.close())
        await copy(git.stdout, session.stdout)
        session.exit(await git.wait())
        feeding.cancel()

    async def listen():
        keys = asyncssh.import_authorized_keys(client_key.export_public_key().decode())
        return await asyncssh.listen(
            *("127.0.0.1", 0),
            server_host_keys=[host_key],
            authorized_client_keys=keys,
            process_factory=serve_git,
            encoding=None,
        )

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        server, loop = runner.run(listen()), runner.get_loop()
        serving = threading.Thread(target=loop.run_forever)
        serving.start()
        known = f"[127.0.0.1]:{server.get_port()} {host_key.export_public_key().decode()}"
        (folder / "known_hosts").write_text(known)
        options = [
            f"UserKnownHostsFile={folder}/known_hosts",
            "IdentityAgent=none",
            "IdentitiesOnly=yes",
        ]
        command = ["ssh", "-F", os.devnull, "-i", f"{folder}/key", *(f"-o{one}" for one in options)]
        try:
            yield server.get_port(), shlex.join(command)
        finally:
            loop.call_soon_threadsafe(loop.stop)
            serving.join()
            server.close()
