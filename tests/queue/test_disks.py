"""A worker's disk: full, and kept from filling."""

import os
import random
import shutil
from contextlib import ExitStack

import pytest

from accounts.actors import Actor
from queues.engine.findings import Unavailable
from queues.engine.sandbox.confinement import Unconfined
from queues.engine.sandbox.workspace import Runner
from queues.landing import outcomes
from queues.landing.layouts import TargetLayout
from queues.models import Entry
from queues.pulls.gate import PullRequestGate
from queues.services import retention, submissions
from registry.connections import mirror_of
from registry.models import Repository
from registry.remotes.git import Git, GitError
from registry.remotes.tree import Blob, Tree
from tests.support.machines import filled, small_disk


def test_however_little_room_is_left_nobody_is_blamed(world, plain, settings, tmp_path):
    plain.configure(queue={"verify": ["cp notes.txt copy && grep -q three copy"]})
    settings.FACTORYOPS_HOME = home = tmp_path / "small"
    with small_disk(home, megabytes=80) as is_mounted:
        if not is_mounted:
            pytest.skip("this user may not mount a small disk")
        for pages in range(0, 16, 2):
            with plain.on_main():
                plain.write(f"outside/{pages}", str(pages))
            entry = world.submit(plain, plain.file_branch(f"w{pages}", start="main~"))
            with filled(home, spare=pages * 4096):
                world.settle()
            assert world.entry(entry)["state"] != "rejected"
            world.pass_time()
            assert world.outcome(entry) == "landed"


def test_a_full_disk_is_an_outage_even_if_there_is_room_again_a_moment_later(plain, tmp_path):
    with small_disk(disk := tmp_path / "small", megabytes=40) as is_mounted:
        if not is_mounted:
            pytest.skip("this user may not mount a small disk")
        git = Git(shutil.copytree(plain.remote, disk / "mirror"))
        with filled(disk), pytest.raises(GitError) as unwritten:
            git.write_blob(b"new")
        assert outcomes.of_exception(unwritten.value).cause is outcomes.Cause.OUTAGE

        with ExitStack() as full:
            runner = Runner(Unconfined(), disk, log=lambda *_logged: full.close())
            with runner.workspace() as workspace:
                full.enter_context(filled(disk))
                with pytest.raises(Unavailable, match="disk is full"):
                    workspace.shell("echo text >file", title="verify")


def test_each_machine_drops_its_pins_and_packs_its_mirrors(world, plain):
    ended, live = (world.submit(plain, plain.file_branch(name)) for name in ("ended", "live"))
    world.agent.post(f"entries/{ended}/cancel/")
    mirror = mirror_of(Repository.objects.get())
    mirror.git.run("config", "gc.auto", "1")
    # git judges by one of its 256 folders of loose objects.
    blobs = "".join(f"blob\ndata 4\n{at:04}\n" for at in range(2000)).encode()
    mirror.git.run("-c", "fastimport.unpackLimit=9999", "fast-import", stdin=blobs)
    for loose in mirror.git.directory.glob("objects/??/*"):
        os.utime(loose, (0, 0))

    retention.tidy_mirrors()

    assert [pin.commit for pin in mirror.pins()] == [Entry.objects.get(pk=live).head_sha]
    assert len(mirror.git.text("cat-file", "--batch-all-objects", "--batch-check").split("\n")) < 20
    world.settle()
    assert world.outcome(live) == "landed"


def test_a_listing_that_is_worked_out_from_another_is_what_git_lists(plain):
    git, chance = Git(plain.path), random.Random(1)
    tree = Tree(git, plain.tip())
    blobs = [tree.store(b"a"), tree.store(b"b", "100755"), Blob("160000", plain.tip()), None]
    for _ in range(30):
        path = "/".join(chance.choices(["a", "a.b", "a b", "\udcff"], k=chance.randint(1, 3)))
        tree = tree.edit({path: chance.choice(blobs)})
        assert list(tree.files.items()) == list(Tree(git, tree.name).files.items())


def test_a_commit_is_kept_from_when_it_is_pinned_until_its_entry_exists(world, plain):
    first = world.submit(plain, plain.file_branch("work"))
    world.agent.post(f"entries/{first}/cancel/")
    agent = Actor.of_token(world.agent.token)
    pinned = submissions.pin(agent, PullRequestGate(), repository="plain", branch="work")
    mirror = mirror_of(Repository.objects.get())
    mirror.git.run("update-ref", f"refs/pins/{plain.tip()}", plain.tip())

    retention.tidy_mirrors()

    assert [pin.commit for pin in mirror.pins()] == [pinned.head]


def test_a_busy_repository_pushes_no_other_layout_out_of_the_cache(plain, tmp_path):
    quiet = TargetLayout.at(Git(plain.remote), plain.tip())
    for number in range(3):
        busy = Git(shutil.copytree(plain.remote, tmp_path / f"busy{number}"))
        for commit in (plain.tip(), f"{plain.tip()}^0", "main"):
            TargetLayout.at(busy, commit)

    assert TargetLayout.at(Git(plain.remote), plain.tip()) is quiet
