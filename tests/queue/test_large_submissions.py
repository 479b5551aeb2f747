"""Submissions share a fetch, and a download that takes long comes after the answer."""

import fcntl
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from accounts.actors import SERVICE
from queues import tasks
from queues.admin.review import review_of
from queues.models import Entry, EntryForgeState
from queues.services import sources
from registry.connections import mirror_of
from registry.models import Repository
from registry.remotes.credentials import Remote
from registry.remotes.mirror import Mirror, RemoteUnavailable
from tests.conftest import GIT_CONFIG
from tests.support.stack import eventually
from tests.support.work import Desk, code_of
from tests.support.world import Caller

# Sends the start of a large pack, which has the commit, and then nothing while the file is there.
_STALLING = """#!/bin/sh
"$@" > "$0.pack.$$"
if [ -e "$0.on" ] && [ "$(wc -c < "$0.pack.$$")" -gt 200000 ]; then
    head -c 150000 "$0.pack.$$"
    while [ -e "$0.on" ]; do sleep 0.1; done
    exit 1
fi
cat "$0.pack.$$"
"""


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(sources, "FETCH_PATIENCE_SECONDS", 1e-9)


@pytest.fixture
def stalling(tmp_path, monkeypatch):
    hook, config = tmp_path / "send", tmp_path / "gitconfig"
    hook.write_text(_STALLING)
    hook.chmod(0o755)
    config.write_text(f'{GIT_CONFIG.read_text()}[uploadpack]\n\tpackObjectsHook = "{hook}"\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    (switch := tmp_path / "send.on").touch()
    yield switch
    switch.unlink(missing_ok=True)


def large_branch(project):
    with project.branch("large"):
        project.write("migrations/0002_large.sql", "-- large\n")
        project.write("model.bin", random.Random(1).randbytes(400_000).hex())
    return "large"


def forget(project, branch):
    for command in (f"update-ref -d refs/heads/{branch}", "gc --quiet --prune=now"):
        project.git(*command.split(), cwd=project.remote)


@pytest.mark.parametrize("is_one_gone", [False, True])
def test_those_who_wait_share_one_fetch_and_not_its_failure(
    plain, tmp_path, monkeypatch, is_one_gone
):
    def mirror():
        return Mirror(tmp_path / "mirror", Remote(str(plain.remote)))

    commands, exchange = [], Mirror._exchange
    monkeypatch.setattr(Mirror, "_exchange", lambda *a: commands.append(a[1]) or exchange(*a))
    tips = {name: plain.tip(plain.file_branch(name)) for name in ("one", "a/two", "three")}
    lock = mirror().git.directory / "factoryops-pins-lock"

    with ThreadPoolExecutor(len(tips)) as threads, lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        fetches = [
            threads.submit(mirror().fetch_and_pin, tip, ref=f"refs/heads/{name}", patience=50)
            for name, tip in tips.items()
        ]
        eventually(lambda: len(list(tmp_path.glob("mirror/wanted-pins/*"))) == len(tips))
        if is_one_gone:
            forget(plain, "one")

    assert [fetch.result() for fetch in fetches] == [not is_one_gone, True, True]
    assert is_one_gone or commands == ["fetch"]
    assert {pin.commit for pin in mirror().pins()} == {*list(tips.values())[is_one_gone:]}
    assert list(tmp_path.glob("mirror/wanted-pins/*")) == []


def test_a_download_that_stalls_delays_neither_its_answer_nor_another_entry(world, plain, stalling):
    with plain.on_main():
        plain.write("migrations/0001_start.sql", "")
    large_branch(plain)
    small = plain.file_branch("small", "migrations/0002_small.sql", "-- small\n")

    large = world.submit(plain, "large")

    mirror, head = mirror_of(Repository.objects.get()), plain.tip("large")
    assert (world.entry(large)["head_sha"], world.entry(large)["fetched"]) == (head, False)
    # Its commit has arrived without its files.
    assert (mirror.git.present([head]), mirror.holds(head)) == ({head}, False)
    assert "not been downloaded" in review_of(Entry.objects.get(), SERVICE).problem
    world.step(quick := world.submit(plain, small), "stage", "verify", "land")
    assert world.outcomes([quick, large]) == ["landed", "queued"]
    stalling.unlink()
    world.settle()
    assert (world.outcome(large), world.entry(large)["lanes"]) == ("landed", ["migrations"])
    assert {"migrations/0003_large.sql", "model.bin"} <= set(plain.files())


def test_a_protected_file_still_needs_its_approval(world, plain, impatient):
    entry = world.submit(plain, plain.file_branch("rules", ".factoryops.toml", "[queue]\n"))
    world.settle()
    assert world.outcome(entry) == "waiting: needs_approval"

    world.admin.post(f"entries/{entry}/approve/")
    world.settle()

    assert world.outcome(entry) == "landed"


@pytest.mark.parametrize("code", ["cancelled_work", "work_item_required"])
def test_what_would_have_been_refused_is_rejected_though_retried_repeated_or_approved(
    world, plain, impatient, monkeypatch, code
):
    desk, stranger = Desk(world, plain), Caller("stranger", "agent")
    item = desk.ready(forbidden_change_scope={"paths": ["docs.txt"]})
    assert world.outcome(desk.land(item, plain.file_branch("docs"))) == "rejected: out_of_scope"
    if code == "cancelled_work":
        desk.act(item, "cancel", desk.lead)
    first = world.submit(plain, plain.file_branch("disguise", start="docs"), stranger)
    stranger.post(f"entries/{first}/cancel/")
    second = stranger.post(f"entries/{first}/retry/").json()["id"]
    if code == "work_item_required":
        world.admin.post(f"entries/{second}/approve/")
    with monkeypatch.context() as patient:
        patient.setattr(sources, "FETCH_PATIENCE_SECONDS", 50)
        assert code_of(desk.submit("disguise", stranger)) == (422, code)

    world.settle()

    assert world.outcome(second) == f"rejected: {code}"
    assert code_of(stranger.post(f"entries/{second}/retry/")) == (422, code)
    by_administrator = plain.file_branch("allowed", start="docs")
    assert world.outcomes(world.land(plain, by_administrator, by=world.admin)) == ["landed"]


def test_reverted_work_does_not_come_back(world, plain, impatient):
    (landed,) = world.land(plain, plain.file_branch("docs"))
    world.admin.post(f"entries/{landed['id']}/revert/", reason="It broke")
    world.settle()

    again = world.land(plain, plain.file_branch("docs", "more.txt", start="docs"))

    assert world.outcomes(again) == ["rejected: reverted"]


def test_it_is_fetched_through_a_pause_and_after_an_outage(world, plain, impatient):
    world.register(plain)
    world.admin.post("repositories/plain/pause/", reason="Release")
    entry = world.submit(plain, plain.file_branch("docs"))
    away = plain.remote.rename(plain.remote.with_suffix(".away"))
    world.settle()
    assert world.entry(entry)["reason"]["code"] == "unavailable"
    away.rename(plain.remote)
    world.pass_time()
    assert (world.outcome(entry), world.entry(entry)["fetched"]) == ("waiting: paused", True)

    forget(plain, "docs")
    world.admin.post("repositories/plain/resume/")
    world.settle()

    assert world.outcome(entry) == "landed"


def test_a_commit_that_is_gone_before_it_is_fetched_is_rejected(world, plain, impatient):
    entry = world.submit(plain, plain.file_branch("docs"))
    forget(plain, "docs")

    world.settle()

    assert world.outcome(entry) == "rejected: unknown_commit"


def test_a_commit_that_is_on_the_target_is_refused_however_slow_the_fetch(world, plain, impatient):
    desk = Desk(world, plain)
    item = desk.ready()
    plain.git("push", "origin", "main:refs/heads/empty")

    refused = desk.submit("empty", work_item=item, fence=desk.claim(item))

    assert code_of(refused) == (422, "nothing_to_land")


def test_one_that_is_merged_by_hand_before_it_is_fetched_has_landed(world, plain, impatient):
    entry = world.submit(plain, plain.file_branch("docs"))
    plain.git("push", "origin", "docs:main")

    world.settle()

    assert world.outcome(entry) == "landed"


def test_a_half_downloaded_branch_of_a_cancelled_item_stops_no_other(world, plain, stalling):
    desk = Desk(world, plain)
    desk.hand_in(item := desk.ready(), large_branch(plain))
    desk.act(item, "cancel", desk.lead)
    stalling.unlink()

    landed = world.land(plain, plain.file_branch("other"), by=Caller("other", "agent"))

    assert world.outcomes(landed) == ["landed"]


def test_a_download_that_fails_backs_off_though_the_forge_has_it_waiting(
    world, plain, impatient, monkeypatch
):
    def fail(*_arguments, **_options):
        tries.append(entry)
        raise RemoteUnavailable("The connection was reset.")

    entry, tries = world.submit(plain, plain.file_branch("docs")), []
    wait = {"code": "needs_approval", "message": "It is from a fork.", "hint": ""}
    EntryForgeState.objects.create(entry_id=entry, wait=wait)
    monkeypatch.setattr(Mirror, "fetch_and_pin", fail)
    for _ in range(4):
        world.pass_time()
    so_far = len(tries)

    tasks.tick()
    world.settle()

    assert (world.outcome(entry), len(tries)) == ("waiting: unavailable", so_far)


def test_a_server_that_gives_no_commit_by_its_id_is_asked_for_the_branch(
    plain, tmp_path, monkeypatch
):
    for name, value in {"COUNT": "1", "KEY_0": "protocol.version", "VALUE_0": "0"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    older = plain.tip(plain.file_branch("docs"))
    plain.file_branch("docs", "more.txt", start="docs")
    mirror = Mirror(tmp_path / "mirror", Remote(str(plain.remote)))

    assert mirror.fetch_and_pin(older, ref="refs/heads/docs", patience=50)
    assert [pin.commit for pin in mirror.pins()] == [older]
