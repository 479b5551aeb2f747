"""The embedded broker."""

import threading
from concurrent.futures import ThreadPoolExecutor
from queue import Empty

import pytest
from kombu import Connection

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
