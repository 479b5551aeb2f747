"""Remotes that accept connections and never answer, on real workers."""

import shutil

from factoryops.client import Client
from factoryops.home import Home
from tests.support.remotes import StallingRemote
from tests.support.stack import eventually

STALLED = [f"stalled{number}" for number in range(20)]


def submit(client, repository):
    return client.post("entries/", repository=repository, branch="docs")["id"]


def end_of(client, entry):
    eventually(lambda: client.get(f"entries/{entry}/", wait=10)["ended_at"])
    return client.get(f"entries/{entry}/")["state"]


def test_a_healthy_repository_lands_while_twenty_remotes_hang(stack, plain, tmp_path):
    plain.file_branch("docs")
    with Client.of_stack(Home(stack.home)) as client, StallingRemote(tmp_path) as remote:
        entries = []
        client.post("repositories/", name="healthy", url=str(plain.remote))
        for name in STALLED:
            shutil.copytree(plain.remote, tmp_path / name)
            client.post("repositories/", name=name, url=f"{remote.url}/{name}")
            client.post(f"repositories/{name}/pause/", reason="Not yet")
            entries.append(submit(client, name))
        remote.stall()
        for name in STALLED:
            client.post(f"repositories/{name}/resume/")
        # More than all the slots for staging and for checks together.
        eventually(lambda: len(remote.unanswered) > 30)

        healthy = end_of(client, submit(client, "healthy"))

        assert healthy == "landed"
        # So no slot came free by a read that ran out of time.
        assert [queue["remote_problem"] for queue in client.each("queues/")] == [""] * 21
        remote.recover()
        assert {end_of(client, entry) for entry in entries} == {"landed"}
