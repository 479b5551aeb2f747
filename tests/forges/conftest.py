import os
from pathlib import Path

import pytest
from django.db import connection

from queues import tasks
from queues.models import Entry
from registry.models import ForgeLink
from registry.remotes.forges import github as github_client
from registry.remotes.forges.http import Api
from tests.support.forges import description, gitea
from tests.support.forges.github import GitHubSite
from tests.support.forges.gitlab import GitLabSite
from tests.support.forges.gitlab_description import VARIABLE, Description


@pytest.fixture(scope="session")
def gitea_server(shared_folder):
    with gitea.running(gitea.install(shared_folder)) as server:
        yield server


@pytest.fixture(scope="session")
def github_description(shared_folder):
    return description.fetch(shared_folder)


@pytest.fixture(name="gitea")
def gitea_site(gitea_server, tmp_path, monkeypatch):
    site = gitea.GiteaSite(tmp_path / "shop", gitea_server)
    # The tests read Gitea's own copy, which may be another user's.
    (tmp_path / "gitconfig").write_text(f"[safe]\ndirectory = {site.remote}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    return site


@pytest.fixture
def github(github_description, tmp_path, monkeypatch):
    monkeypatch.setattr(github_client, "WRITE_GAP_SECONDS", 0)
    site = GitHubSite(tmp_path / "shop", github_description)
    yield site
    site.server.stop()


@pytest.fixture(scope="session")
def gitlab_description():
    """No package holds it, so there is one only where someone has downloaded it."""
    return Description(Path(path)) if (path := os.environ.get(VARIABLE)) else None


@pytest.fixture
def gitlab(gitlab_description, tmp_path):
    site = GitLabSite(tmp_path / "shop", gitlab_description)
    yield site
    site.server.stop()


@pytest.fixture(
    params=["github", *(pytest.param(kind, marks=pytest.mark.long) for kind in ("gitea", "gitlab"))]
)
def site(request):
    return request.getfixturevalue(request.param)


class Bot:
    """FactoryOps in this process, connected to one site, and polling when it is told to."""

    def __init__(self, world, site):
        self.world, self.site = world, site

    def connect(self, url=None, **more):
        site = self.site
        answer = self.world.admin.post(
            "repositories/", name=site.name, url=url or site.url, forge=site.access | more
        )
        assert answer.status_code == 201, answer.json()
        self.world.projects[site.name] = site
        return answer.json()

    def poll(self, times=1):
        for _ in range(times):
            tasks.poll_forge(ForgeLink.objects.get().pk)
            self.world.settle()

    def run_dry(self):
        """With CI at work, until nothing is left but what waits."""
        for _ in range(40):
            self.site.run_ci()
            self.poll()
            if not Entry.objects.live().exclude(state="waiting"):
                return self.poll()
            self.world.pass_time()
        raise AssertionError(list(Entry.objects.values("state", "reason")), self.problem)

    def doctor(self, name):
        """The worst line of that name, as one text."""
        checks = self.world.admin.post("repositories/shop/doctor/").json()["checks"]
        order = ("error", "warning", "not checked", "ok")
        own = [check for check in checks if check["name"] == name]
        worst = min(own, key=lambda check: order.index(check["status"]), default=None)
        return "{status}: {detail} {hint}".format(**worst) if worst else ""

    @property
    def problem(self):
        return ForgeLink.objects.get().problem

    def entry(self, number):
        return self.world.entry(
            Entry.objects.filter(forge_state__pull__number=number).latest("pk").pk
        )

    def outcome(self, number):
        return self.world.outcome(self.entry(number))


@pytest.fixture
def bot(site, world, monkeypatch):
    request = Api.request

    def request_outside_transactions(*arguments, **options):
        assert not connection.in_atomic_block, "the forge was asked inside a transaction"
        return request(*arguments, **options)

    monkeypatch.setattr(Api, "request", request_outside_transactions)
    return Bot(world, site)
