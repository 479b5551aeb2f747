import json
from urllib.parse import quote

import pytest
from celery import Celery

from factoryops import broker_tls
from factoryops.errors import CannotRun
from factoryops.home import Home
from factoryops.local.postgres import running_only_database
from tests.support.remotes import write_certificate
from tests.support.servers import pgbouncer, redis_over_tls
from tests.support.stack import RunningStack


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    certificate = tmp_path_factory.mktemp("tls") / "a & b.pem"
    with redis_over_tls(certificate) as port:
        yield port, str(certificate)


def broker_at(url, ca_file=""):
    app = Celery(set_as_current=False, fixups=[])
    app.conf.update(broker_tls.celery_options(url, ca_file))
    return app.connection_for_write()


def test_only_a_trusted_certificate_for_that_host_is_accepted(redis, tmp_path):
    port, ca_file = redis
    write_certificate(stranger := tmp_path / "other.pem")
    url, misnamed = f"rediss://127.0.0.1:{port}/0", f"rediss://localhost:{port}/0"

    for accepted in (
        (url, ca_file),
        (f"{url}?ssl_cert_reqs=required", ca_file),
        (f"{url}?ssl_ca_certs={quote(ca_file)}", ""),
        (f"{misnamed}?ssl_cert_reqs=none", ""),
    ):
        with broker_at(*accepted) as broker:
            assert broker.default_channel.client.ping()
    for address, authority, why in (
        (url, "", "self.signed"),
        (url.replace("rediss", "REDISS"), "", "self.signed"),
        (url, str(stranger), "not trusted"),
        (misnamed, ca_file, "Hostname mismatch"),
        # Another name for 127.0.0.1. The handshake fails before it shows that this is Redis.
        (f"amqps://127.1:{port}", ca_file, "Hostname mismatch"),
        (url, str(tmp_path / "missing.pem"), "FACTORYOPS_BROKER_CA_FILE must name"),
    ):
        with broker_at(address, authority) as broker, pytest.raises(CannotRun, match=why):
            broker_tls.require_trusted(broker, authority)


def test_up_lands_through_pgbouncer_and_redis_once_it_trusts_the_certificate(
    redis, prepared_home, plain, tmp_path
):
    home = Home(RunningStack(tmp_path / "database").from_home(prepared_home).home)
    secrets, (port, ca_file) = home.secrets.read(), redis
    passwords = {role: secrets[f"{role}_password"] for role in ("factoryops", "owner")}
    with (
        running_only_database(home, "--fsync=off") as host,
        pgbouncer(host, passwords, "transaction") as pooler,
    ):
        own, owner = (f"postgres://{k}:{v}@/factoryops?host={pooler}" for k, v in passwords.items())
        stack = RunningStack(
            tmp_path,
            FACTORYOPS_DATABASE_URL=own,
            FACTORYOPS_MIGRATION_DATABASE_URL=owner,
            FACTORYOPS_BROKER_URL=f"rediss://127.0.0.1:{port}/0",
        )
        refused = stack.cli("up", "--port=0")
        stack.env["FACTORYOPS_BROKER_CA_FILE"] = ca_file
        with stack:
            stack.json("repo", "add", "plain", plain.remote)
            landed = stack.cli("submit", plain.file_branch("docs"), "--wait", "--json")

    assert refused.returncode == 2
    assert "certificate is not trusted" in refused.stderr
    assert "FACTORYOPS_BROKER_CA_FILE" in refused.stderr
    assert json.loads(landed.stdout)["state"] == "landed"
