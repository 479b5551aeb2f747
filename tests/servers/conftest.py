"""A test names a server before `world`, whose last checks still need it."""

import pytest

from tests.support.remotes import https_remote, ssh_remote


@pytest.fixture
def https(tmp_path, monkeypatch):
    """Serves the test's folder. Gives the address, and the logins that it accepts."""
    monkeypatch.setenv("GIT_SSL_CAINFO", str(tmp_path / "tls.pem"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    logins = {"bot:hunter2"}
    with https_remote(tmp_path, tmp_path / "tls.pem", logins) as port:
        yield f"127.0.0.1:{port}", logins


@pytest.fixture
def ssh(tmp_path, monkeypatch):
    """Gives the start of a URL, to which a full path is added."""
    with ssh_remote(tmp_path) as (port, command):
        monkeypatch.setenv("GIT_SSH_COMMAND", command)
        yield f"ssh://git@127.0.0.1:{port}"


@pytest.fixture
def doctor(world):
    def checks(project):
        answer = world.admin.post(f"repositories/{project.name}/doctor/").json()
        return {check["name"]: check for check in answer["checks"]}

    return checks
