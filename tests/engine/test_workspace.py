import threading

import pytest

from factoryops.local.child_processes import identify, still_running
from queues.engine.findings import CommandFailed, Unavailable
from queues.engine.sandbox.confinement import Unconfined
from queues.engine.sandbox.process import Stopped
from queues.engine.sandbox.workspace import Runner
from tests.support.stack import eventually


@pytest.fixture
def workspace(tmp_path):
    with Runner(Unconfined(), tmp_path / "scratch", stop=threading.Event()).workspace() as made:
        yield made
    assert list((tmp_path / "scratch").iterdir()) == []


def test_nothing_is_read_or_written_through_what_a_command_left(workspace, tmp_path):
    (tmp_path / "secret").write_text("kept")
    line = f"ln -s '{tmp_path}/secret' file && ln -s '{tmp_path}' folder && mkfifo pipe"
    assert workspace.shell(line, title="set-up").ok

    assert [workspace.read(path) for path in ("file", "folder/secret", "pipe")] == [None] * 3
    workspace.write("file", b"new")
    with pytest.raises(CommandFailed):
        workspace.write("folder/secret", b"new")
    assert (tmp_path / "secret").read_text() == "kept"


def test_what_a_command_started_ends_with_it(workspace):
    pid = int(workspace.shell("sleep 600 & echo $!", title="start").output)

    assert eventually(lambda: not still_running(identify([pid])))


def test_work_that_is_called_off_stops(workspace):
    workspace.runner.stop.set()

    with pytest.raises(Stopped):
        workspace.shell("sleep 600", title="wait")


def test_output_is_made_safe_to_store_and_show(workspace):
    assert workspace.shell(r"printf 'a\0b\033[2Jc\377'", title="print").output == "a\ufffdbc\ufffd"


def test_a_command_that_is_killed_has_not_failed(workspace):
    with pytest.raises(Unavailable):
        workspace.shell("kill -9 $$", title="verify")
