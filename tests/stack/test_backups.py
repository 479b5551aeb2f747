import json
import subprocess
import sys
import tarfile

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from factoryops.home import Home
from factoryops.local import backups
from tests.support.projects import run_cli
from tests.support.work import contract


def test_a_backup_from_before_an_upgrade_restores_to_a_stack_that_works(stack, plain, tmp_path):
    stack.json("repo", "add", "plain", plain.remote)
    (tmp_path / "task.json").write_text(json.dumps(contract()))
    stack.json("work", "import", tmp_path / "task.json", "--dispatch")
    token = {"FACTORYOPS_TOKEN": stack.json("token", "create", "bot", "--role=agent")["token"]}
    trail = stack.cli("events").stdout
    # As the release before this one left it.
    subprocess.run(
        [sys.executable, "manage.py", "migrate", "--database=owner", "accounts", "0001"],
        env=stack.environment | {"DJANGO_SETTINGS_MODULE": "factoryops.settings"},
        check=True,
    )
    file = stack.json("backup", tmp_path)["path"]
    assert "already running" in stack.cli("restore", file, "--replace").stderr
    stack.json("token", "revoke", 2)
    stack.stop()

    assert "--replace" in stack.cli("restore", file).stderr
    replaced = stack.json("restore", file, "--replace")["replaced"]
    stack.start()

    (automatic,) = (stack.home / "backups").iterdir()
    assert (str(automatic) in stack.said, automatic.stat().st_mode & 0o077) == (True, 0)
    assert stack.cli("events").stdout.startswith(trail)
    fence = stack.json("work", "claim", "T-1", **token)["fence"]
    work = ("--work-item=T-1", f"--fence={fence}", "--wait")
    assert stack.json("submit", plain.file_branch("docs"), *work, **token)["state"] == "landed"
    assert "could rewrite the audit trail" not in stack.said
    assert stack.json("backup", tmp_path / "replaced.tar", FACTORYOPS_HOME=replaced)["path"]


def test_an_upgrade_that_keeps_failing_half_way_keeps_the_backup_from_before(tmp_path, monkeypatch):
    home, clock = Home(tmp_path), map(str, range(10))
    home.stack.update(socket_folder="unused")
    monkeypatch.setattr(backups, "stamp", clock.__next__)
    monkeypatch.setattr(backups, "write", lambda _home, _socket, file: file.touch())

    made = [backups.write_before_upgrade(home, schema) for schema in ["whole", *["half"] * 5]]
    backups.forget_old(home)

    assert sorted((tmp_path / "backups").iterdir()) == [made[0], made[-1]]


def test_a_database_from_a_later_version_is_refused(db):
    MigrationRecorder(connection).record_applied("queues", "9999_later")

    with pytest.raises(CommandError, match=r"queues\.9999_later"):
        call_command("prepare")


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({}, "not a whole backup"),
        ({"manifest.json": '{"format": 2}'}, "a later FactoryOps"),
        (
            {
                "manifest.json": '{"format": 1}',
                "secrets.json": '{"secret_key": "k", "owner_password": "o", '
                '"factoryops_password": "f"}',
                "database.dump": "PGDMP",
            },
            "pg_restore failed",
        ),
    ],
    ids=["empty", "later", "cut short"],
)
def test_a_backup_that_cannot_be_restored_changes_nothing(tmp_path, members, words):
    (home := tmp_path / "home" / "postgres").mkdir(parents=True)
    with tarfile.open(tmp_path / "backup.tar", "w") as archive:
        for name, text in members.items():
            (tmp_path / name).write_text(text)
            archive.add(tmp_path / name, name)

    done = run_cli(
        "restore", tmp_path / "backup.tar", "--replace", env={"FACTORYOPS_HOME": str(home.parent)}
    )

    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert sorted(path.name for path in home.parent.iterdir()) == ["lock", "postgres"]


def test_a_database_of_another_major_version_is_explained(tmp_path):
    (tmp_path / "postgres").mkdir()
    (tmp_path / "postgres" / "PG_VERSION").write_text("13\n")
    (tmp_path / "secrets.json").write_text('{"secret_key": "k"}')

    done = run_cli("up", "--port=0", env={"FACTORYOPS_HOME": str(tmp_path)})

    assert done.returncode == 2
    assert ("made by PostgreSQL 13" in done.stderr, "--replace" in done.stderr) == (True, True)
