"""The rot sweep: each kind, a finding's life, and runs that meet or die."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from accounts.actors import SERVICE
from accounts.models import Event
from registry import tasks
from registry.models import Finding, SweepRun
from registry.ownership import findings
from registry.ownership.sweeps import rot_sweep, runs
from registry.remotes import history
from tests.support.owners import FILE, person, shift
from tests.support.threads import in_threads
from tests.support.world import Caller


def known_by_email(registry, *names):
    for name in names:
        person(name)
        registry.post(f"maintainers/{name}/edit/", aliases=[f"{name}@example.invalid"])


def test_an_owner_is_inactive_only_where_others_have_been_at_work(registry):
    known_by_email(registry, "quiet", "busy", "keen")
    rules = "/db/ @quiet\n/docs/ @quiet\n/api/ @busy\n"
    registry.push({FILE: rules, "db/a": "0", "docs/a": "0"}, by="quiet", days_ago=120)
    for count, author in enumerate(("keen", "keen", "stranger", "renovate[bot]"), 1):
        registry.push({"db/a": str(count)}, by=author, days_ago=9)
    registry.push({"api/a": "0"}, by="busy")

    registry.sweep()

    (finding,) = registry.findings("owner_inactive")
    assert finding["message"].startswith("quiet has done nothing in /db/ for 90 days")
    assert finding["evidence"]["successors"] == [
        {"maintainer": "keen", "changes": 2},
        {"author": "stranger <stranger@example.invalid>", "changes": 1},
    ]
    assert [row["area_name"] for row in registry.rows(stale=True)] == ["/db/"]
    registry.post(f"owner-rows/{finding['rows'][0]}/confirm/")
    assert registry.rows(stale=True) == registry.rot("owner_inactive") == []


@pytest.mark.parametrize("how", ["mailmap", "co-author", "landing", "approval", "heartbeat"])
def test_what_counts_as_activity(registry, plain, how):
    known_by_email(registry, "quiet")
    quiet = Caller("quiet", "agent")
    config = {".factoryops.toml": '[approvals]\nareas = ["/db/"]\n' * (how == "approval")}
    mailmap = "<quiet@example.invalid> <laptop@example.invalid>\n"
    registry.push({FILE: "/db/ @quiet\n", ".mailmap": mailmap, **config}, days_ago=120)
    registry.push({"db/a": "1"}, by="stranger")
    assert len(registry.rot("owner_inactive")) == 1

    if how == "mailmap":
        registry.push({"db/a": "2"}, by="laptop")
    elif how == "co-author":
        registry.push({"db/a": "2"}, message="Pair\n\nCo-authored-by: Q <laptop@example.invalid>")
    elif how == "landing":
        registry.world.land(plain, plain.file_branch("work", "db/b"), by=quiet)
    elif how == "approval":
        entry = registry.world.submit(plain, plain.file_branch("work", "db/b"))
        assert quiet.post(f"entries/{entry}/approve/").status_code == 200
    else:
        assert quiet.post("maintainers/quiet/heartbeat/").status_code == 200

    assert len(registry.rot("owner_inactive")) == (how == "heartbeat")


def test_nobody_is_called_inactive_whose_work_could_not_be_recognised_or_who_is_away(registry):
    known_by_email(registry, "travelling")
    registry.post("maintainers/", handle="nameless")
    registry.post("maintainers/travelling/away/", days=30)
    registry.push({FILE: "/db/ @nameless @travelling\n"}, days_ago=120)
    registry.push({"db/a": "1"})

    assert registry.rot("owner_inactive") == []


def test_the_rot_in_a_file_and_its_owners(registry):
    for name in ("one", "two", "left", "lead"):
        person(name)
    registry.post("tokens/", name="bot", role="agent", sponsor="left")
    for name in ("twin-a", "twin-b"):
        registry.post("tokens/", name=name, role="agent", sponsor="lead")
    registry.post("maintainers/", handle="@org/empty")
    rules = [
        *("/sound/ @one @two", "/ghost/ @onne", "/gone/ @left", "/team/ @org/empty @one @two"),
        *("/dead/ @one @two", "/twice/ @one", "/twice/ @one @two", "/twins/ @twin-a @twin-b"),
        *("/bot/ @bot @one", "[broken", "[Pair][2]", "/pair/ @one"),
    ]
    folders = ("sound", "ghost", "gone", "team", "twice", "twins", "bot", "pair", "loose")
    files = {f"{folder}/a": "" for folder in folders}
    registry.push({".gitlab/CODEOWNERS": "\n".join(rules), **files}, days_ago=400)
    registry.import_()
    registry.post("maintainers/left/retire/", reason="Left", force=True)

    registry.sweep()

    told = {finding["kind"]: finding["message"] for finding in registry.findings()}
    expected = {
        "owner_unknown": "Did you mean 'one'?",
        "owner_retired": "still names left",
        "orphaned_area": "/gone/ has no living owner, so it falls to the administrators",
        "empty_team": "org.empty",
        "sponsor_gone": "its sponsor left has gone",
        "dead_pattern": "Line 5",
        "shadowed_rule": "on line 7",
        "single_owner": "twin-a, twin-b, for whom one sponsor answers",
        "quorum_unreachable": "needs 2 approvals",
        "invalid_rule": "Line 10",
        "unowned_paths": "loose/",
        "unconfirmed": "Nobody has confirmed",
    }
    assert told.keys() == expected.keys()
    assert {kind: told[kind] for kind, words in expected.items() if words not in told[kind]} == {}
    assert ("/gone/", "ended") in [(r["area_name"], r["state"]) for r in registry.rows(stale=True)]


def test_a_finding_is_seen_again_snoozed_woken_and_closes_once_mended(registry):
    registry.import_("/dead/ @chief\n")
    registry.sweep()
    (first,) = registry.findings("dead_pattern")
    registry.post(f"findings/{first['id']}/snooze/", days=2, reason="Moving")
    registry.import_("# A line above\n/dead/ @chief\n")

    assert (registry.rot("dead_pattern"), registry.rows(stale=True)) == ([], [])
    (again,) = registry.findings("dead_pattern", "snoozed")
    assert (again["id"], again["first_seen_at"]) == (first["id"], first["first_seen_at"])
    assert (again["last_seen_at"] > first["last_seen_at"], again["evidence"]["line"]) == (True, 2)
    assert registry.patch()["diff"] == ""

    shift(timedelta(days=15))
    assert len(registry.rot("dead_pattern")) == 1
    assert "-/dead/ @chief" in registry.patch()["diff"]
    registry.push({".factoryops.toml": '[approvals]\nareas = ["dead"]\n'})
    assert registry.patch()["diff"] == ""
    registry.push({"dead/alive": ""})
    assert registry.rot("dead_pattern") == []
    story = Event.objects.filter(subject=f"finding:{first['id']}").order_by("pk")
    assert [event.action[8:] for event in story] == ["opened", "snoozed", "woke", "resolved"]


def test_a_remote_that_is_down_resolves_nothing(registry, plain):
    registry.import_("/dead/ @chief\n")
    before = registry.rot("dead_pattern")

    plain.remote.rename(plain.remote.with_name("away"))
    run = registry.sweep()

    assert (run["outcome"], "plain was not examined" in run["notes"][0]) == ("unknown", True)
    assert [finding["message"] for finding in registry.findings("dead_pattern")] == before


def test_the_queries_of_both_sweeps_do_not_grow_with_the_rows(registry):
    def queries_with(numbers):
        for number in numbers:
            known_by_email(registry, f"owner{number}")
        rules = "".join(f"/a{n}/ @owner{n} @ghost{n}\n/dead{n}/ @owner{n}\n" for n in numbers)
        registry.push({FILE: rules}, days_ago=400)
        registry.push({f"a{number}/file": "" for number in numbers}, by=f"owner{numbers[0]}")
        with CaptureQueriesContext(connection) as seen:
            rot_sweep.sweep(SERVICE)
            tasks.sweep_retirement()
        SweepRun.objects.all().delete()
        return len(seen)

    queries_with(range(3))

    assert queries_with(range(3, 6)) == queries_with(range(6, 66))
    assert len(registry.rows(stale=True)) == 180


def test_two_sweeps_at_once_find_everything_once(registry):
    registry.import_("".join(f"/dead{number}/ @ghost\n" for number in range(20)))

    both = in_threads(*[lambda: rot_sweep.sweep(SERVICE)] * 2, tasks.sweep_rot)[:2]

    assert [run.outcome for run in both] == ["ok", "ok"]
    assert len(registry.findings("dead_pattern")) == 20
    assert Event.objects.filter(action="finding.opened").count() == Finding.objects.count()


def test_a_sweep_that_is_cut_off_half_way_leaves_nothing_half_done(registry, monkeypatch):
    registry.import_("/dead/ @ghost\n")
    record = findings.record

    def record_and_die(*arguments):
        record(*arguments)
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    def doomed():
        with pytest.raises(Exception, match=r"connection|closed"):
            tasks.sweep_rot()

    with monkeypatch.context() as patch:
        patch.setattr(findings, "record", record_and_die)
        in_threads(doomed)

    assert Finding.objects.count() == Event.objects.filter(action="finding.opened").count() == 0
    assert len(registry.rot("dead_pattern")) == 1
    assert [run.outcome for run in SweepRun.objects.order_by("pk")] == ["interrupted", "ok"]


def test_beat_sweeps_when_it_is_time_or_the_registry_has_changed(registry):
    def sweeps_after(**length):
        shift(timedelta(**length))
        tasks.sweep_rot()
        return SweepRun.objects.count()

    assert len(runs.overdue()) == 2
    assert [sweeps_after(seconds=0), sweeps_after(seconds=1), sweeps_after(hours=1)] == [1, 1, 2]
    registry.post("maintainers/", handle="new")
    assert [sweeps_after(seconds=0), sweeps_after(minutes=1)] == [2, 3]
    assert runs.overdue() == ["Beat has never started the retirement sweep."]
    shift(timedelta(hours=4))
    assert runs.overdue()[0].startswith("Beat is silent")


def test_a_commit_from_the_future_does_not_hide_that_history_was_cut(registry, monkeypatch):
    person("quiet")
    registry.post("maintainers/quiet/edit/", aliases=["quiet@example.invalid"])
    registry.push({FILE: "/db/ @quiet\n", "db/a": ""}, days_ago=120)
    for number, days_ago in enumerate((3, 2, -30)):
        registry.push({"db/a": str(number)}, days_ago=days_ago)

    with monkeypatch.context() as patch:
        patch.setattr(history, "MOST_COMMITS", 2)
        assert registry.rot("owner_inactive") == []
    assert len(registry.rot("owner_inactive")) == 1
