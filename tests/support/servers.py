"""Redis over TLS, and PgBouncer, for the length of a test."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.remotes import write_certificate
from tests.support.stack import eventually


@contextmanager
def _serving(argv, is_ready, **launch):
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, **launch) as process:
        try:
            eventually(lambda: process.poll() is not None or is_ready())
            assert process.poll() is None
            yield
        finally:
            process.kill()


@contextmanager
def redis_over_tls(certificate):
    """Yields its port on 127.0.0.1."""
    write_certificate(certificate)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_ready():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    argv = ["redis-server", "--bind", "127.0.0.1", "--port", "0", "--tls-port", str(port)]
    argv += ["--tls-cert-file", certificate, "--tls-key-file", certificate]
    with _serving([*argv, "--tls-auth-clients", "no", "--save", ""], is_ready):
        yield port


@contextmanager
def pgbouncer(host, passwords, mode):
    """Yields the folder of its socket. It hands out its sessions in turn, to show up any leak."""
    if not (program := shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")):
        pytest.skip("PgBouncer is not installed")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder, launch = Path(name), {}
        (folder / "users").write_text("".join(f'"{k}" "{v}"\n' for k, v in passwords.items()))
        (folder / "ini").write_text(
            f"[databases]\n* = host={host} port=5432\n[pgbouncer]\nlisten_port = 5432\n"
            f"unix_socket_dir = {folder}\nauth_type = scram-sha-256\nauth_file = {folder}/users\n"
            f"pool_mode = {mode}\nserver_round_robin = 1\nmax_client_conn = 400\n"
        )
        if os.geteuid() == 0:
            launch = {"user": os.stat(host).st_uid}
            os.chown(folder, launch["user"], -1)
        with _serving([program, "-q", folder / "ini"], (folder / ".s.PGSQL.5432").exists, **launch):
            yield folder
