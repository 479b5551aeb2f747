import subprocess

from hypothesis import example, given
from hypothesis import strategies as st

from accounts.models import Answer, Event
from queues.models import Entry, Log, Queue
from registry.models import Repository
from registry.remotes.mirror import is_branch_name
from tests.support.remotes import https_remote, ssh_remote


def test_a_branch_lands_over_ssh(world, plain, tmp_path, monkeypatch):
    with ssh_remote(tmp_path) as (port, command):
        monkeypatch.setenv("GIT_SSH_COMMAND", command)
        world.register(plain, f"ssh://git@127.0.0.1:{port}{plain.remote}")

        assert world.outcomes(world.land(plain, plain.file_branch("docs"))) == ["landed"]


def test_a_branch_lands_over_https_and_the_password_shows_nowhere(
    world, plain, tmp_path, monkeypatch, settings, caplog
):
    monkeypatch.setenv("GIT_SSL_CAINFO", str(tmp_path / "tls.pem"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    plain.configure(queue={"verify": ["env"]})
    logins = {"bot:hunter2/first"}
    with https_remote(plain.remote.parent, tmp_path / "tls.pem", logins) as port:
        url = f"https://bot:hunter2%2F{{}}@127.0.0.1:{port}/remote.git"
        refused = world.admin.post("repositories/", name="plain", url=url.format("wrong")).json()
        world.register(plain, url.format("first"))
        entry = world.submit(plain, plain.file_branch("docs"))
        logins.symmetric_difference_update({"bot:hunter2/first", "bot:hunter2/second"})
        world.settle()
        stalled = world.entry(entry)
        world.admin.post("repositories/plain/url/", key="k", url=url.format("second"))
        world.pass_time()

        assert world.outcome(entry) == "landed"
    assert "Authentication failed" in refused["detail"]
    assert stalled["reason"]["code"] == "unavailable"
    rows = [
        list(model.objects.values()) for model in (Answer, Entry, Event, Log, Queue, Repository)
    ]
    files = [
        file.read_bytes()
        for file in settings.FACTORYOPS_HOME.glob("mirrors/**/*")
        if file.is_file()
    ]
    assert "hunter2" not in str([refused, stalled, rows, files, caplog.text])


@given(st.text("ab./-@{}*~ \\:é", max_size=5))
@example("a.lock")
@example("a.lock/b")
def test_a_branch_name_is_never_one_that_git_refuses(name):
    by_git = subprocess.run(["git", "check-ref-format", f"refs/heads/{name}"]).returncode == 0
    assert is_branch_name(name) == (by_git and not name.startswith("-") and name != "@")
