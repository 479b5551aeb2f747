"""A branch's code is untrusted, and so is its say on the rules."""

import socket

import pytest

from queues.engine.sandbox import confinement
from queues.models import Log


@pytest.mark.parametrize(
    "path", [".factoryops.toml", ".github/workflows/ci.yml", "docs/CODEOWNERS"]
)
def test_a_change_to_the_rules_needs_an_administrators_approval_of_that_commit(world, plain, path):
    rules, docs = world.land(
        plain, plain.file_branch("rules", path, "# one\n"), plain.file_branch("docs")
    )
    assert world.outcomes([rules, docs]) == ["waiting: needs_approval", "landed"]
    assert world.agent.post(f"entries/{rules['id']}/approve/").status_code == 403
    world.admin.post(f"entries/{rules['id']}/approve/")

    (swapped,) = world.land(plain, plain.file_branch("rules", path, "# two\n"))
    assert world.outcome(swapped) == "waiting: needs_approval"

    world.admin.post(f"entries/{swapped['id']}/approve/")
    world.settle()
    assert plain.show(path) == b"# two\n"


def test_an_edit_that_a_rename_carries_into_a_workflow_needs_approval(world, plain):
    plain.file_branch("edit", "notes.txt", "one\ntwo\nthree\nfour\n")
    with plain.on_main():
        (plain.path / ".github/workflows").mkdir(parents=True)
        plain.git("mv", "notes.txt", ".github/workflows/ci.yml")

    assert world.outcomes(world.land(plain, "edit")) == ["waiting: needs_approval"]


def test_a_branch_is_verified_by_the_targets_commands_not_its_own(world, plain):
    plain.configure(queue={"verify": ["test ! -e bad.txt"]})
    with plain.branch("sly"):
        plain.write("bad.txt", "")
        plain.write(".factoryops.toml", "")

    assert world.outcomes(world.land(plain, "sly", by=world.admin)) == ["rejected: verify_failed"]


def test_branch_code_sees_only_its_copy_and_its_own_variables(
    world, plain, settings, postgres, monkeypatch, needs_sandbox
):
    monkeypatch.setenv("CLOUD_KEY", "the operator's")
    hidden = [settings.FACTORYOPS_HOME, plain.remote, postgres["host"], __file__]
    commands = [f"test ! -e '{path}'" for path in hidden]
    commands += ["! cat /proc/*/environ | grep -a CLOUD_KEY", "! touch /usr/x", 'test "$MODE" = ci']
    commands += ['test -z "$(git remote)"', "test ! -e .git/objects/info/alternates"]
    plain.configure(queue={"verify": commands, "env": {"MODE": "ci"}})

    (entry,) = world.land(plain, plain.file_branch("docs"))

    assert world.outcome(entry) == "landed"
    assert Log.objects.filter(succeeded=True).count() == len(commands)


@pytest.mark.parametrize("network", [False, True])
def test_branch_code_has_the_network_only_if_configured(world, plain, needs_sandbox, network):
    with socket.create_server(("127.0.0.1", 0)) as own_server:
        connect = f"bash -c ': </dev/tcp/127.0.0.1/{own_server.getsockname()[1]}'"
        plain.configure(queue={"verify": [f"{connect}; echo status $?"], "network": network})

        world.land(plain, plain.file_branch("docs"))

    assert Log.objects.get().output.endswith("status 0\n" if network else "status 1\n")


def test_sql_cannot_reach_the_machine_through_the_scratch_database(world, drizzle, needs_sandbox):
    shop = drizzle("postgresql")
    with shop.branch("reads"):
        shop.custom("reads", f"SELECT pg_read_file('{shop.remote}/HEAD');")

    (entry,) = world.land(shop, "reads")

    assert world.outcome(entry) == "rejected: migration_failed"
    assert "No such file" in entry["reason"]["message"]


def test_setup_runs_once_for_its_inputs_and_no_branch_can_spoil_it(world, plain, tmp_path):
    setup = f"mkdir deps && echo clean > deps/state # {tmp_path}"
    plain.configure(
        queue={"setup": setup, "verify": ["grep clean deps/state", "echo spoilt > deps/state"]}
    )
    plain.file_branch("upgrade", "package.json", "{}")

    entries = world.land(plain, plain.file_branch("one"), plain.file_branch("two"), "upgrade")

    assert world.outcomes(entries) == ["landed"] * 3
    installs = Log.objects.filter(title__startswith="setup").order_by("pk")
    assert [log.entry.branch for log in installs] == ["one", "upgrade"]


def test_with_no_sandbox_no_branch_code_runs_until_the_operator_allows_it(
    world, plain, monkeypatch, tmp_path
):
    monkeypatch.delenv("FACTORYOPS_SANDBOX", raising=False)
    monkeypatch.setattr(confinement, "bubblewrap_problem", lambda: "it is not installed.")
    plain.configure(queue={"verify": [f"touch '{tmp_path}/ran'"]})

    (entry,) = world.land(plain, plain.file_branch("docs"))

    assert "FACTORYOPS_SANDBOX=off" in entry["reason"]["hint"]
    assert not (tmp_path / "ran").exists()
    monkeypatch.setenv("FACTORYOPS_SANDBOX", "off")
    world.pass_time()
    assert world.outcome(entry["id"]) == "landed"
    assert (tmp_path / "ran").exists()


def test_cancelling_takes_an_approval_back(world, plain):
    entry = world.submit(plain, plain.file_branch("rules", ".factoryops.toml", ""))
    world.admin.post(f"entries/{entry}/approve/")
    world.admin.post(f"entries/{entry}/cancel/")

    assert (
        world.outcome(world.agent.post(f"entries/{entry}/retry/").json())
        == "waiting: needs_approval"
    )


def test_what_setup_names_is_among_its_inputs(world, plain):
    plain.configure(queue={"setup": "cat src/* > built; true", "verify": ["! grep bad built"]})

    entries = world.land(plain, plain.file_branch("good"), plain.file_branch("bad", "src/a", "bad"))

    assert world.outcomes(entries) == ["landed", "rejected: verify_failed"]
