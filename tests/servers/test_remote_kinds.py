"""Remotes that cannot push atomically, that refuse or hang, and that use SHA-256."""

import os
import shutil
import socket
import subprocess

import pytest

from factoryops.cli.checkout.local import Checkout
from registry.remotes import mirror
from registry.remotes.git import Git
from tests.support.checkouts import Laptop
from tests.support.conda import conda_program
from tests.support.work import code_of


def test_a_remote_without_atomic_pushes_is_refused_with_the_cause(https, ssh, world, plain, doctor):
    def allow_atomic(value):
        plain.git("config", "receive.advertiseAtomic", value, cwd=plain.remote)

    urls = [f"https://bot:hunter2@{https[0]}/plain/remote.git", f"{ssh}{plain.remote}"]
    world.projects["plain"] = plain
    allow_atomic("false")
    for url in (*urls, str(plain.remote)):
        refused = world.admin.post("repositories/", name="plain", url=url)
        assert code_of(refused) == (422, "no_atomic_push")
    assert "receive.advertiseAtomic" in refused.json()["hint"]

    assert (
        world.admin.post("repositories/", name="plain", url=urls[0], shadow=True).status_code == 201
    )
    assert world.admin.post("repositories/plain/url/", url=urls[1]).status_code == 200
    leaving = world.admin.post("repositories/plain/shadow/", shadow=False)
    assert code_of(leaving) == (422, "no_atomic_push")

    allow_atomic("true")
    assert world.admin.post("repositories/plain/shadow/", shadow=False).status_code == 200
    assert doctor(plain)["remote"]["status"] == "ok"
    allow_atomic("false")
    remote = doctor(plain)["remote"]
    assert (remote["status"], "atomic pushes" in remote["detail"]) == ("error", True)
    assert plain.git("for-each-ref", "--format=%(refname)", cwd=plain.remote) == "refs/heads/main"


def test_wrong_credentials_and_a_server_that_hangs_are_named(
    https, ssh, world, plain, doctor, tmp_path, monkeypatch
):
    host, logins = https
    world.register(plain, f"https://bot:hunter2@{host}/plain/remote.git")
    logins.clear()
    assert "Authentication failed" in doctor(plain)["remote"]["detail"]
    world.admin.post("repositories/plain/url/", url=f"{ssh}{plain.remote}")
    (tmp_path / "key").rename(tmp_path / "lost")
    assert "Permission denied" in doctor(plain)["remote"]["detail"]
    (tmp_path / "lost").rename(tmp_path / "key")

    with monkeypatch.context() as patch, socket.create_server(("127.0.0.1", 0)) as silent:
        patch.setattr(mirror, "LISTING_LIMIT_SECONDS", 0.5)
        for scheme in ("https", "ssh"):
            url = f"{scheme}://127.0.0.1:{silent.getsockname()[1]}/a.git"
            answer = world.admin.post("repositories/", name="silent", url=url)
            assert code_of(answer) == (422, "unreachable_remote")
            assert "gave no answer in 0.5 s" in answer.json()["detail"]


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_either_format_lands_under_the_defaults_of_git_3(
    https, world, tmp_path, doctor, monkeypatch, settings, object_format
):
    if object_format == "sha256":
        # An older one ignores the wish for a table of refs.
        newest = conda_program("git", "git>=2.45").parent
        monkeypatch.setenv("PATH", f"{newest}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GIT_DEFAULT_HASH", object_format)
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
    shop = Laptop.shop(
        tmp_path / "shop", queue={"verify": ["git diff --stat $FACTORYOPS_BASE_SHA"]}
    )
    shop.git("push", "origin", "main", *map(shop.feature, "abcd"))
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DEFAULT_HASH", "sha256")
        patch.setenv("GIT_CONFIG_COUNT", "1")
        patch.setenv("GIT_CONFIG_KEY_0", "safe.bareRepository")
        patch.setenv("GIT_CONFIG_VALUE_0", "explicit")
        world.register(shop, f"https://bot:hunter2@{https[0]}/shop/remote.git")
        entries = world.line_up(shop, "a", "b")
        # As on another machine.
        shutil.rmtree(settings.FACTORYOPS_HOME / "mirrors")
        world.settle()
        checks = doctor(shop)
        status, landed = shop.cli_json("land", "c", "--push")
        overlap = shop.cli_json("overlap", "d", "c")[0]

    assert world.outcomes(entries) == ["landed", "landed"]
    assert [name for name, check in checks.items() if check["status"] == "error"] == []
    assert (status, landed["results"][0]["landed_sha"], overlap) == (0, shop.tip(), 0)
    assert {"migrations/004_b.sql", "migrations/005_c.sql"} <= set(shop.files())
    assert world.admin.get("repositories/shop/").json()["object_format"] == object_format

    shop.git("switch", "main")
    subprocess.run(["git", "cherry-pick", "d"], cwd=shop.path, capture_output=True)
    assert Checkout(Git(shop.path)).is_mid_operation()
