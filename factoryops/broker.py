"""The embedded broker: kombu's filesystem transport, with whole files and prompt delivery."""

import math
import shutil
import threading
import time
import uuid
from contextlib import suppress
from functools import cached_property
from json import JSONDecodeError
from pathlib import Path
from queue import Empty
from typing import Any

from celery.worker import state as worker_state
from kombu.transport import filesystem

# Most tasks are sent by the step before, in the same process, and need not wait for a poll.
_sent = threading.Event()


class Channel(filesystem.Channel):
    """kombu creates a message's file before filling it, so a reader could take it while empty.

    Each channel therefore writes into a folder of its own, and moves whole files to the shared one.
    """

    # Or else kombu would read each message by way of the system's temporary folder.
    store_processed = True

    @cached_property
    def data_folder_out(self) -> str:
        return str(Path(self.data_folder_in, f"writing-{uuid.uuid4().hex}"))

    @cached_property
    def processed_folder(self) -> str:
        return str(Path(self.data_folder_in, f"reading-{uuid.uuid4().hex}"))

    def basic_publish(self, *arguments: Any, **options: Any) -> None:
        _existing(self.data_folder_out)
        super().basic_publish(*arguments, **options)
        self._share_written_files()

    def drain_events(self, *arguments: Any, **options: Any) -> Any:
        inbox = _existing(self.processed_folder)
        try:
            return super().drain_events(*arguments, **options)
        except (JSONDecodeError, UnicodeDecodeError):
            # A full disk has cut it short. The next tick sends whatever is still due.
            raise Empty from None
        finally:
            for file in inbox.iterdir():
                file.unlink()

    def close(self) -> None:
        if self.closed:
            return
        with suppress(OSError):
            _existing(self.data_folder_out)
        # That writes back the messages which were taken and not acknowledged.
        super().close()
        self._share_written_files()
        for folder in (self.data_folder_out, self.processed_folder):
            shutil.rmtree(folder, ignore_errors=True)

    def _share_written_files(self) -> None:
        for file in Path(self.data_folder_out).glob("*.msg"):
            file.rename(file.parents[1] / file.name)
        _sent.set()


class Transport(filesystem.Transport):
    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:  # type: ignore[override]
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            _sent.clear()
            try:
                return super().drain_events(connection, timeout=0)
            except TimeoutError:
                left = deadline - time.monotonic()
                # Celery acts on a signal only between two waits.
                if left <= 0 or worker_state.should_stop is not None:
                    raise
            _sent.wait(min(left, self.polling_interval or 0))


def _existing(folder: str) -> Path:
    (path := Path(folder)).mkdir(parents=True, exist_ok=True)
    return path
