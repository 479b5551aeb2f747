from datetime import timedelta

import pytest

from accounts.actors import Actor
from queues import tasks
from queues.landing import reverts
from queues.models import Entry, Queue
from queues.pulls.gate import PullRequestGate
from queues.services.reverts import prepare
from tests.support.projects import SCHEMA
from tests.support.work import Desk, code_of
from tests.support.world import Caller


def ask(world, entry, by=None, **more):
    return (by or world.agent).post(f"entries/{entry['id']}/revert/", reason="It broke", **more)


def revert(world, entry, **more):
    answer = ask(world, entry, **more)
    assert answer.status_code == 201, answer.json()
    world.settle()
    return world.entry(answer.json()["id"])


def branches_left(project):
    tasks.look_at_target(Queue.objects.get().pk)
    listing = ("for-each-ref", "--format=%(refname:short)", "refs/heads/factoryops")
    return project.git(*listing, cwd=project.remote).split()


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_a_landing_is_undone_once_and_can_be_brought_back(world, plain, method):
    plain.configure(queue={"method": method})
    with plain.branch("feature"):
        plain.write("a.txt", "a")
        plain.commit("Begin")
        plain.replace("notes.txt", "one", "ONE")
    with plain.branch("later"):
        plain.replace("notes.txt", "three", "THREE")
    feature, _later = world.land(plain, "feature", "later")

    first, second = ask(world, feature), ask(world, feature)
    assert (first.status_code, second.status_code) == (201, 200)
    assert first.json()["id"] == second.json()["id"]
    world.settle()

    undoing = world.entry(first.json()["id"])
    assert (undoing["state"], undoing["reverts"]) == ("landed", feature["id"])
    assert world.entry(feature["id"])["reverted_by"] == undoing["id"]
    assert ("a.txt" in plain.files(), plain.show("notes.txt")) == (False, b"one\ntwo\nTHREE\n")
    assert "It broke" in plain.git("log", "main^..main", cwd=plain.remote)
    assert code_of(ask(world, feature)) == (409, "already_reverted")
    again = world.agent.post("entries/", repository="plain", branch="feature")
    assert code_of(again) == (422, "reverted")

    assert revert(world, undoing)["state"] == "landed"
    assert ("a.txt" in plain.files(), plain.show("notes.txt")) == (True, b"ONE\ntwo\nTHREE\n")
    assert branches_left(plain) == []


def test_it_goes_first_is_verified_and_waits_for_a_pause_unless_it_is_an_emergency(world, plain):
    plain.configure(queue={"verify": ["test ! -e user.txt -o -e needed.txt"]})
    names = ("needed", "user", "spare", "other")
    needed, _user, spare, other = world.land(plain, *map(plain.file_branch, names))
    assert world.outcome(revert(world, needed)) == "rejected: verify_failed"

    world.admin.post("repositories/plain/pause/", reason="Freeze")
    earlier = world.submit(plain, plain.file_branch("earlier"))
    waiting, urgent = revert(world, spare), revert(world, other)
    assert world.outcomes([waiting, urgent]) == ["waiting: paused"] * 2
    assert code_of(ask(world, other, emergency=True)) == (403, "forbidden")
    ask(world, other, by=world.admin, emergency=True)
    world.settle()
    assert world.outcomes([waiting["id"], urgent["id"]]) == ["waiting: paused", "landed"]

    world.admin.post("repositories/plain/resume/")
    world.settle()
    line = plain.git("rev-list", "--first-parent", "-2", "main", cwd=plain.remote).split()
    assert line == [world.entry(each)["landed_sha"] for each in (earlier, waiting["id"])]


def test_a_migration_stays_with_its_schema(world, drizzle):
    shop = drizzle()
    with shop.branch("coupons"):
        shop.add_table("coupons")
        shop.generate("coupons")
        shop.write("src/coupons.ts", "export {};\n")
    (coupons,) = world.land(shop, "coupons")

    answer = ask(world, coupons).json()
    world.settle()

    assert answer["revert"]["kept_paths"] == [
        *("drizzle/0001_coupons.sql", "drizzle/meta/0001_snapshot.json"),
        *("drizzle/meta/_journal.json", SCHEMA),
    ]
    assert "never removed" in answer["revert"]["note"]
    assert world.outcome(answer["id"]) == "landed"
    changed = shop.git("diff", "--name-status", coupons["landed_sha"], "main", cwd=shop.remote)
    assert changed == "D\tsrc/coupons.ts"


def test_what_is_generated_follows_what_stays_and_what_goes(world, plain):
    with plain.on_main():
        plain.write("migrations/001_start.sql", "select 1;\n")
        plain.write("queries/first.sql", "select 2;\n")
        plain.write("all.txt", "select 1;\nselect 2;\n")
    sources = ["migrations/*", "queries/*"]
    made = {
        "files": ["all.txt"],
        "sources": sources,
        "command": f"cat {' '.join(sources)} >all.txt",
    }
    plain.configure(
        namespaces={
            "db": {"kind": "sql", "directory": "migrations"},
            "all": {"kind": "generated", **made},
        }
    )
    with plain.branch("both"):
        plain.write("migrations/002_both.sql", "select 3;\n")
        plain.write("queries/second.sql", "select 4;\n")
        plain.write("all.txt", "select 1;\nselect 3;\nselect 2;\nselect 4;\n")
    with plain.branch("only"):
        plain.write("migrations/002_only.sql", "select 5;\n")
        plain.write("all.txt", "select 1;\nselect 5;\nselect 2;\n")
    both, only = world.land(plain, "both", "only")

    refusal = ask(world, only)
    assert code_of(refusal) == (409, "nothing_to_land")
    assert "migrations/003_only.sql" in refusal.json()["detail"]
    undoing = revert(world, both)

    assert undoing["revert"]["kept_paths"] == ["migrations/002_both.sql"]
    assert plain.show("all.txt") == b"select 1;\nselect 3;\nselect 5;\nselect 2;\n"


def test_a_version_is_not_lowered(world, plain):
    with plain.on_main():
        plain.write("about.py", 'version = "1.0.0"\n')
    plain.configure(namespaces={"release": {"kind": "version", "files": ["about.py"]}})
    (raised,) = world.land(plain, plain.file_branch("a", "about.py", 'version = "1.0.1"\na = 1\n'))

    revert(world, raised)

    assert plain.show("about.py") == b'version = "1.0.1"\n'


def test_the_work_item_reopens_and_holds_back_what_depends_on_it(world, plain):
    desk = Desk(world, plain)
    item, dependent = desk.ready(), desk.ready("T-2", contracts={"consume": ["T-1"]})
    plain.configure(queue={"require_work_item": True})
    landed = desk.land(item, plain.file_branch("work"))

    undoing = revert(world, landed)
    assert [desk.state(item), desk.state(dependent)] == ["ready", "draft"]
    back = revert(world, undoing)
    assert [desk.state(item), desk.state(dependent)] == ["landed", "ready"]
    undoing = revert(world, back)

    lease = desk.act(item, "claim").json()
    assert "It broke" in lease["previous"]["rejection"]["message"]
    plain.file_branch("work", "mended.txt", start="work")
    assert code_of(desk.submit("work", work_item=item, fence=lease["fence"])) == (422, "reverted")
    plain.pull()
    with plain.branch("work"):
        plain.git(*lease["previous"]["rejection"]["hint"].split("`")[1].split()[1:])
    world.land(plain, "work", work_item=item, fence=lease["fence"])
    assert (desk.state(item), "work.txt" in plain.files()) == ("landed", True)


def test_a_conflict_is_mended_on_the_reverts_branch(world, plain):
    desk = Desk(world, plain)
    item = desk.ready()
    landed = desk.land(item, plain.file_branch("work", "notes.txt", "mine\n"))
    with plain.on_main():
        plain.write("notes.txt", "theirs\n")
    assert world.land(plain, plain.file_branch("free"))[0]["state"] == "landed"

    rejected = revert(world, landed)
    assert (world.outcome(rejected), desk.state(item)) == ("rejected: conflict", "landed")
    assert branches_left(plain) == [rejected["branch"]]
    plain.pull()
    (mended,) = world.land(plain, plain.file_branch(rejected["branch"], "notes.txt", "neither\n"))

    assert (mended["reverts"], desk.state(item)) == (landed["id"], "ready")
    assert branches_left(plain) == []
    assert world.land(plain, plain.file_branch("unbound"))[0]["state"] == "landed"


def test_who_may_revert_what(world, plain, monkeypatch):
    plain.file_branch("rules", "CODEOWNERS", "* @admin\n")
    rules = world.submit(plain, "rules")
    assert code_of(ask(world, {"id": rules})) == (409, "not_landed")
    world.admin.post(f"entries/{rules}/approve/")
    world.settle()
    rules = world.entry(rules)

    assert code_of(ask(world, rules, by=Caller("other", "agent"))) == (403, "forbidden")
    waiting = revert(world, rules, by=Caller("lead", "dispatcher"))
    assert world.outcome(waiting) == "waiting: needs_approval"
    world.admin.post(f"entries/{waiting['id']}/cancel/")
    assert branches_left(plain) == []

    world.admin.post("repositories/plain/shadow/", shadow=True)
    assert code_of(ask(world, rules)) == (409, "nothing_to_land")
    world.admin.post("repositories/plain/shadow/", shadow=False)

    dying = Caller("dying", "dispatcher")
    prepare(
        Actor.of_token(dying.token), Entry.objects.get(pk=rules["id"]), PullRequestGate(), "Lost"
    )
    assert len(branches_left(plain)) == 1
    monkeypatch.setattr(reverts, "_LONGEST_SUBMISSION", timedelta())
    assert branches_left(plain) == []

    retried = world.admin.post(f"entries/{waiting['id']}/retry/").json()
    world.settle()
    assert (world.outcome(retried["id"]), retried["reverts"]) == ("landed", rules["id"])


def test_a_revert_does_not_bring_back_what_a_rewind_took(world, plain):
    start = plain.git("rev-parse", "main")
    (docs,) = world.land(plain, plain.file_branch("docs"))
    world.admin.post("repositories/plain/pause/", reason="Freeze")
    waiting = revert(world, docs)
    world.is_rewound = True
    plain.git("push", "--force", "origin", f"{start}:refs/heads/main")

    assert code_of(ask(world, docs)) == (409, "not_landed")
    world.admin.post("repositories/plain/resume/")
    world.settle()

    assert world.outcome(waiting["id"]) == "rejected: rewound"
    assert plain.tip() == start


def test_a_change_that_went_round_the_queue_is_not_guessed_at(world, plain):
    with plain.branch("two"):
        plain.write("a.txt", "a")
        plain.commit("First of two")
        plain.write("b.txt", "b")
    entry = world.submit(plain, "two")
    plain.git("push", "origin", "two:main")
    world.settle()

    assert code_of(ask(world, world.entry(entry))) == (409, "cannot_revert")
