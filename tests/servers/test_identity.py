import subprocess
import tempfile
import time

import pytest

from queues.models import Verification
from tests.support.checkouts import Laptop
from tests.support.projects import Project
from tests.support.work import code_of
from tests.support.world import Caller

QUEUE = "Mérge Queue <queue@example.com>"


def ssh_key(file, kind="ed25519", passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-f", file], check=True)
    file.with_name("signers").write_text(f"* {file.with_suffix('.pub').read_text()}")
    return str(file)


def signatures(project, tmp_path, span):
    """As git itself judges them."""
    signers = f"gpg.ssh.allowedSignersFile={tmp_path}/signers"
    return project.git("-c", signers, "log", "--format=%G? %an, %cn <%ce>", *span).split("\n")


@pytest.fixture(params=["ssh", "gnupg"])
def key(request, tmp_path, monkeypatch):
    if request.param == "ssh":
        monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
        yield ssh_key(tmp_path / "key")
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        monkeypatch.setenv("GNUPGHOME", home)
        argv = ["gpg", "--batch", "--passphrase=", "--quick-generate-key", QUEUE, "ed25519"]
        subprocess.run(argv, check=True, capture_output=True)
        yield "queue@example.com"
        subprocess.run(["gpgconf", "--kill", "all"], check=True)


def test_the_very_commits_that_passed_land_signed_and_in_that_name(world, key, tmp_path, doctor):
    shop = Project.plain(tmp_path / "shop")
    shop.configure(queue={"verify": ["true"]})
    with shop.on_main():
        shop.write("migrations/001_start.sql", "")
    world.register(shop)
    start, route = shop.tip(), "repositories/shop/identity/"
    assert world.admin.post(route, committer=QUEUE, signing_key=key).json()["committer"] == QUEUE

    # In two lanes, so that one is moved onto the other: to be verified, and again to land.
    branches = shop.file_branch("docs"), shop.file_branch("sql", "migrations/002_more.sql", "")
    first, second = world.line_up(shop, *branches)
    for entry in (first, second):
        world.step(entry, "verify")
    time.sleep(1.1)
    world.settle()
    passed = shop.tip()
    revert = world.admin.post(f"entries/{first}/revert/", reason="Wrong").json()["id"]
    world.settle()
    shop.pull()

    assert world.outcomes([first, second, revert]) == ["landed"] * 3
    assert Verification.objects.filter(sha=passed).exists()
    made = signatures(shop, tmp_path, ["main", f"^{start}", "^docs", "^sql"])
    assert made == [f"G Mérge Queue, {QUEUE}"] * 4
    assert (doctor(shop)["commits"]["status"], world.admin.post(route).status_code) == ("ok", 200)


def test_a_key_that_cannot_sign_is_refused_and_one_that_is_lost_stops_landings(
    world, plain, tmp_path, doctor
):
    world.register(plain)
    route, limited = "repositories/plain/identity/", Caller("local", "admin", ["plain"])
    for wrong, words in (
        (ssh_key(tmp_path / "random", "ecdsa"), "differently each time"),
        (ssh_key(tmp_path / "locked", passphrase="hunter2"), "passphrase"),
        (f"{tmp_path}/none", "No such file"),
    ):
        answer = world.admin.post(route, signing_key=wrong)
        assert (code_of(answer), words in answer.json()["detail"]) == ((422, "cannot_sign"), True)
    for wrong in ("queue@example.com", "<q@example.com>", "Q <q>", "Q\n <q@example.com>"):
        assert world.admin.post(route, committer=wrong).status_code == 400
    key = ssh_key(tmp_path / "key")
    assert limited.post(route, signing_key=key).status_code == 403

    plain.configure(queue={"method": "squash"})
    world.admin.post(route, committer=QUEUE, signing_key=key)
    (tmp_path / "key").rename(tmp_path / "lost")
    (tmp_path / "key.pub").unlink()
    (entry,) = world.land(plain, plain.file_branch("docs"))
    assert (entry["reason"]["code"], doctor(plain)["commits"]["status"]) == ("unavailable", "error")
    assert "could not be signed" in entry["reason"]["message"]

    (tmp_path / "lost").rename(tmp_path / "key")
    world.pass_time()
    plain.pull()
    assert signatures(plain, tmp_path, ["-1"]) == [f"G author, {QUEUE}"]
    cleared = world.admin.post(route, committer="", signing_key="").json()
    assert (cleared["committer"], cleared["signing_key"]) == (
        "FactoryOps <factoryops@localhost>",
        "",
    )


def test_land_signs_if_the_checkout_signs_its_commits(tmp_path):
    shop = Laptop.shop(tmp_path / "shop")
    shop.with_file("docs")
    settings = {"commit.gpgSign": "yes", "gpg.format": "ssh"}
    for name, value in (settings | {"user.signingKey": ssh_key(tmp_path / "key")}).items():
        shop.git("config", name, value)

    assert shop.cli_json("land", "docs")[0] == 0
    assert signatures(shop, tmp_path, ["-1"]) == ["G author, author <author@example.invalid>"]
