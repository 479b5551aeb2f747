import shutil

from tests.support.work import code_of
from tests.support.world import Caller


def test_cancelled_work_is_known_after_a_cherry_pick_a_rebase_or_a_squash(
    world, desk, plain, settings
):
    stranger, item = Caller("stranger", "agent"), desk.ready()
    with plain.branch("work", start=plain.file_branch("shared")):
        plain.replace("notes.txt", "three", "three\nfour")
        plain.write("logo.png", b"\0\1")
    desk.call_back(item, desk.claim(item), 1, branch="work", commit=plain.tip("work")[:8])
    with plain.on_main():
        plain.replace("notes.txt", "one", "first")
    with plain.branch("picked"):
        plain.git("cherry-pick", "work")
        plain.write("more.txt", "")
    with plain.branch("rebased", start="work"):
        plain.git("rebase", "main")
    with plain.branch("squashed"):
        plain.git("merge", "--squash", "work")
    with plain.branch("alike"):
        plain.replace("notes.txt", "three", "three\nfour")
        plain.write("logo.png", b"\0\2")
    with plain.branch("elsewhere"):
        plain.replace("notes.txt", "first", "first\nfour")
        plain.write("logo.png", b"\0\1")
    under_way = world.submit(plain, "picked", stranger)
    world.step(under_way, "stage", "verify")

    desk.act(item, "cancel", desk.lead)
    world.settle()
    # No copy of the commit itself is needed from here on.
    plain.git("push", "origin", ":work")
    shutil.rmtree(settings.FACTORYOPS_HOME / "mirrors")

    assert world.outcome(under_way) == "rejected: cancelled_work"
    for copy in ("picked", "rebased", "squashed"):
        assert code_of(desk.submit(copy, stranger)) == (422, "cancelled_work"), copy
    assert desk.submit("picked", world.admin).status_code == 201
    world.admin.post(f"entries/{under_way + 1}/cancel/")
    assert desk.submit("elsewhere", stranger).status_code == 201
    world.admin.post(f"entries/{under_way + 2}/cancel/")
    assert world.outcomes(world.land(plain, "shared", "alike", by=stranger)) == ["landed"] * 2
