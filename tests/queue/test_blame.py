"""Whose fault a failure is, and that an outage is nobody's."""

import pytest

from queues.engine.sandbox.process import KEPT_END_BYTES, KEPT_START_BYTES


def test_a_failing_command_rejects_only_its_own_entry(world, plain):
    plain.configure(queue={"verify": ["true", "! cat bad.txt"]})

    bad, good = world.land(
        plain, plain.file_branch("bad", content="boom\n"), plain.file_branch("good")
    )

    assert world.outcomes([bad, good]) == ["rejected: verify_failed", "landed"]
    assert "boom" in bad["reason"]["message"]
    logs = world.agent.get(f"entries/{bad['id']}/logs/").json()["results"]
    assert [log["output"] for log in logs if not log["succeeded"]] == ["boom\n"]


def test_on_a_broken_target_entries_wait_and_a_mending_change_lands(world, plain):
    plain.configure(queue={"verify": ["test -e mend.txt"]})
    plain.file_branch("mend")

    (bystander,) = world.land(plain, plain.file_branch("docs"))
    assert world.outcome(bystander) == "waiting: target_broken"
    assert world.agent.post(f"entries/{bystander['id']}/retry/").json()["state"] == "queued"

    assert world.outcomes(world.land(plain, "mend")) == ["landed"]
    assert world.outcome(bystander["id"]) == "landed"


@pytest.mark.parametrize(
    ("broken", "words"),
    [("[queue]\nverfy = []", "Did you mean `verify`?"), ('[queue]\nverify = ["false"]', "`false`")],
)
def test_a_broken_config_on_the_target_can_be_mended_through_the_queue(world, plain, broken, words):
    with plain.on_main():
        plain.write(".factoryops.toml", broken)
    plain.file_branch("mend", ".factoryops.toml", "")

    (docs,) = world.land(plain, plain.file_branch("docs"))
    assert world.outcome(docs) == "waiting: target_broken"
    assert words in docs["reason"]["message"]

    assert world.outcomes(world.land(plain, "mend", by=world.admin)) == ["landed"]
    assert world.outcome(docs["id"]) == "landed"


def test_a_branch_that_breaks_the_config_is_rejected(world, plain):
    plain.file_branch("typo", ".factoryops.toml", "[queue\n")

    (entry,) = world.land(plain, "typo", by=world.admin)

    assert world.outcome(entry) == "rejected: invalid_config"
    assert "line 1" in entry["reason"]["message"]


def test_a_command_that_hangs_or_prints_without_end_is_stopped(world, plain):
    plain.write("check.sh", "")
    plain.push()
    plain.configure(queue={"verify": ["sh check.sh"]})
    (floods,) = world.land(plain, plain.file_branch("floods", "check.sh", "yes"))
    plain.configure(queue={"verify": ["sh check.sh"], "timeout": 3})
    plain.file_branch("hangs", "check.sh", "sleep 600 & sleep 600")

    hangs, good = world.land(plain, "hangs", plain.file_branch("good"))

    assert world.outcomes([hangs, floods, good]) == [
        "rejected: timeout",
        "rejected: verify_failed",
        "landed",
    ]
    assert "printing more than" in floods["reason"]["message"]
    logs = world.agent.get(f"entries/{floods['id']}/logs/").json()["results"]
    assert max(len(log["output"]) for log in logs) < KEPT_START_BYTES + KEPT_END_BYTES + 100


def test_a_branch_that_breaks_the_install_is_rejected(world, plain):
    plain.configure(queue={"setup": "! grep -s broken package.json", "verify": ["true"]})

    entries = world.land(
        plain, plain.file_branch("bad", "package.json", "broken"), plain.file_branch("good")
    )

    assert world.outcomes(entries) == ["rejected: setup_failed", "landed"]


@pytest.mark.parametrize(
    "queue",
    [
        {"verify": ["no-such-program"]},
        {"verify": ["true"], "setup": "echo 'npm error code ETIMEDOUT'; false"},
        {"checks": ["build"]},
    ],
)
def test_what_the_machine_lacks_never_rejects_and_never_passes(world, plain, queue):
    plain.configure(queue=queue)
    (entry,) = world.land(plain, plain.file_branch("docs"))

    world.pass_time()
    world.pass_time()

    assert world.outcome(entry["id"]) == "waiting: unavailable"


def test_an_entry_outlasts_its_remote_being_down(world, plain):
    entry = world.submit(plain, plain.file_branch("docs"))
    plain.file_branch("later")
    away = plain.remote.rename(plain.remote.with_name("away"))

    refused = world.agent.post("entries/", repository="plain", branch="later")
    for _ in range(3):
        world.pass_time()

    assert (refused.status_code, refused.json()["retryable"]) == (503, True)
    assert world.outcome(entry) == "waiting: unavailable"
    assert "remote.git" in world.agent.get("queues/").json()["results"][0]["remote_problem"]
    away.rename(plain.remote)
    world.pass_time()
    assert world.outcome(entry) == "landed"


def test_a_remote_that_refuses_the_push_is_shown_and_tried_again(world, plain):
    hook = plain.remote / "hooks" / "pre-receive"
    entry = world.submit(plain, plain.file_branch("docs"))
    hook.write_text("#!/bin/sh\n! grep -q refs/heads/main || { echo protected branch; exit 1; }\n")
    hook.chmod(0o755)

    for _ in range(3):
        world.pass_time()

    assert world.outcome(entry) == "waiting: unavailable"
    assert "protected branch" in world.entry(entry)["reason"]["message"]
    hook.unlink()
    world.pass_time()
    assert world.outcome(entry) == "landed"
