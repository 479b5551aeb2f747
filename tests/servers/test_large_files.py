import json
import os
import shutil
import socket

import pytest

from registry.remotes import large_files
from tests.support.projects import Project

# Each file says its own name, and git sees no change.
VERIFY = 'for f in art/*.bin; do test "$(cat "$f")" = "$f" || exit 1; done; git diff --exit-code'


@pytest.fixture
def studio(tmp_path):
    studio = Project(tmp_path / "studio")
    studio.git("lfs", "install", "--local")
    studio.git("lfs", "track", "*.bin")
    studio.write("art/a logo.bin", "art/a logo.bin")
    studio.write("pointer.txt", studio.git("lfs", "pointer", "--file=art/a logo.bin") + "\n")
    studio.write(
        ".factoryops.toml", f"[queue]\nverify = [{json.dumps(VERIFY)}, 'grep oid pointer.txt']\n"
    )
    studio.push()
    return studio


def picture(studio, name):
    return studio.file_branch(name, f"art/{name}.bin", f"art/{name}.bin")


def never_uploaded(studio, name):
    studio.git("switch", "--create", name, "main")
    studio.write(f"art/{name}.bin", f"art/{name}.bin")
    studio.commit()
    studio.git("push", "--no-verify", "origin", name)
    return name


def test_verify_gets_the_content_from_the_server_that_the_target_names(
    https, world, studio, doctor, settings, monkeypatch
):
    world.register(studio, f"https://bot:hunter2@{https[0]}/studio/remote.git")
    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        picture(studio, "redirect")
        studio.write(
            ".lfsconfig", f"[lfs]\nurl = https://127.0.0.1:{elsewhere.getsockname()[1]}/\n"
        )
        studio.commit()
        studio.git("push", "--no-verify", "origin", "redirect")
        studio.git("switch", "main")
        branches = picture(studio, "b"), never_uploaded(studio, "c"), "redirect"
        good, forgotten, redirect = world.land(studio, *branches)

        assert world.outcomes([good, forgotten]) == ["landed", "rejected: content_missing"]
        assert "art/c.bin" in forgotten["reason"]["message"]
        assert (redirect["state"], doctor(studio)["content"]["status"]) == ("waiting", "ok")
        world.admin.post(f"entries/{redirect['id']}/approve/")
        world.settle()
        assert world.outcome(redirect["id"]) == "landed"
        elsewhere.setblocking(False)
        with pytest.raises(BlockingIOError):
            elsewhere.accept()

        # Now the target names that server, which never answers.
        (store,) = settings.FACTORYOPS_HOME.glob("mirrors/*/lfs")
        monkeypatch.setattr(large_files, "_KEPT_SECONDS", -1)
        large_files.prune(store)
        monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
        monkeypatch.setenv("GIT_CONFIG_KEY_0", "lfs.tlstimeout")
        monkeypatch.setenv("GIT_CONFIG_VALUE_0", "1")
        content = doctor(studio)["content"]

    assert (content["status"], "timeout" in content["detail"]) == ("error", True)
    assert studio.show("art/b.bin").startswith(b"version https://git-lfs")
    assert "hunter2" not in str([file.read_bytes() for file in store.parent.glob("config")])


def test_over_ssh_a_refusal_or_a_lack_of_git_lfs_blames_no_branch(
    https, ssh, world, studio, doctor, tmp_path, monkeypatch
):
    host, logins = https
    grant = {"href": f"https://{host}/studio/remote.git/info/lfs"}
    grant["header"] = {"Authorization": "Basic Ym90Omh1bnRlcjI="}
    (tmp_path / "git-lfs-authenticate").write_text(f"#!/bin/sh\necho '{json.dumps(grant)}'\n")
    (tmp_path / "git-lfs-authenticate").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    world.register(studio, f"{ssh}{studio.remote}")
    branch, which = picture(studio, "b"), shutil.which

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "which", lambda name: None if name == "git-lfs" else which(name))
        assert "Install git-lfs" in doctor(studio)["content"]["hint"]
    logins.clear()
    (entry,) = world.land(studio, branch)
    assert (entry["reason"]["code"], entry["state"] != "rejected") == ("unavailable", True)
    assert "Git LFS files could not be fetched" in entry["reason"]["message"]

    logins.add("bot:hunter2")
    world.pass_time()
    assert world.outcome(entry["id"]) == "landed"


def test_land_fetches_what_the_checkout_lacks_and_heeds_the_config(studio):
    branches = picture(studio, "b"), never_uploaded(studio, "c")
    studio.git("switch", "--detach", "main")
    shutil.rmtree(studio.path / ".git/lfs/objects")

    results = studio.cli_json("land", *branches)[1]["results"]
    assert [one["reason"] and one["reason"]["code"] for one in results] == [None, "content_missing"]


def test_large_files_count_towards_the_disk_limit_unless_they_are_left_out(studio):
    def land_under(keys):
        studio.git("switch", "main")
        studio.write(".factoryops.toml", f"[queue]\ndisk = '1MB'\n{keys}\n")
        studio.commit()
        return studio.cli_json("land", "film")[1]["results"][0]

    studio.file_branch("film", "art/film.bin", bytes(2**20))

    assert land_under("verify = ['true']")["reason"]["code"] == "limit_exceeded"
    assert land_under("verify = ['grep oid art/film.bin']\nlfs = false")["state"] == "landed"
