"""The embedded broker."""

import threading
from concurrent.futures import ThreadPoolExecutor
from queue import Empty

import pytest
from kombu import Connection
from kombu.transport import filesystem

from factoryops import broker


@pytest.fixture
def connect(tmp_path):
    folders = dict.fromkeys(("data_folder_in", "data_folder_out", "control_folder"), str(tmp_path))
    options = {**folders, "polling_interval": 3600}
    return lambda: Connection(transport=broker.Transport, transport_options=options)


def test_a_message_from_the_same_process_does_not_wait_for_a_poll(connect, monkeypatch):
    is_waiting, wait = threading.Event(), broker._sent.wait
    with connect() as reading, connect() as writing, ThreadPoolExecutor() as pool:
        inbox, outbox = reading.SimpleQueue("steps"), writing.SimpleQueue("steps")

        def wait_to_be_woken(seconds):
            is_waiting.set()
            assert wait(seconds)

        monkeypatch.setattr(broker._sent, "wait", wait_to_be_woken)
        received = pool.submit(inbox.get, timeout=30)
        assert is_waiting.wait(30)
        outbox.put("land")

        assert received.result().payload == "land"


def test_waiting_for_a_message_ends_at_its_time_limit(connect):
    with connect() as connection, pytest.raises(Empty):
        connection.SimpleQueue("steps").get(timeout=0.01)


def test_a_reader_never_sees_a_file_that_is_being_written(connect, tmp_path, monkeypatch):
    seen = []
    with connect() as connection:
        queue = connection.SimpleQueue("whole")
        # kombu locks the file once it has created it, and then fills it.
        monkeypatch.setattr(filesystem, "lock", lambda *_: seen.extend(tmp_path.glob("*.msg")))
        queue.put("land")

        assert (seen, queue.get(timeout=30).payload) == ([], "land")


def test_a_damaged_file_holds_up_no_other_and_nothing_is_left(connect, tmp_path):
    (tmp_path / "0_cut.damaged.msg").write_text('{"body": ')
    with connect() as connection:
        connection.transport.polling_interval = 0.01
        queue = connection.SimpleQueue("damaged")
        queue.put("land")
        message = queue.get(timeout=30)
        message.ack()

    assert message.payload == "land"
    assert [path.name for path in tmp_path.iterdir() if path.suffix != ".exchange"] == []


def test_a_message_that_was_not_acknowledged_is_handed_on(connect):
    with connect() as connection:
        queue = connection.SimpleQueue("again")
        queue.put("land")
        queue.get(timeout=30)

    with connect() as connection:
        assert connection.SimpleQueue("again").get(timeout=30).payload == "land"
