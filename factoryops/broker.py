"""Celery's filesystem transport, made safe for one process to read while another writes.

The stock one creates a message's file before filling it, so a worker can take it while empty.
"""

import math
import threading
import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps, loads

# Most steps are nudged by the step before, in the same process, and need not wait for a poll.
_sent = threading.Event()


class Channel(filesystem.Channel):
    def _put(self, queue: str, payload: dict[str, Any], **options: Any) -> None:  # type: ignore[override]
        folder = Path(self.data_folder_out)
        partial = folder / f"{time.time_ns()}_{uuid.uuid4().hex}.partial"
        folder.mkdir(parents=True, exist_ok=True)
        partial.write_text(dumps(payload))
        partial.rename(partial.with_suffix(f".{queue}.msg"))
        _sent.set()

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for file in sorted(Path(self.data_folder_in).glob(f"*.{queue}.msg")):
            try:
                content = file.read_text()
                # Whoever removes it has it.
                file.unlink()
                return loads(content)
            except (FileNotFoundError, ValueError):
                continue
        raise Empty


class Transport(filesystem.Transport):
    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:  # type: ignore[override]
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            _sent.clear()
            try:
                return super().drain_events(connection, timeout=0)
            except TimeoutError:
                if (left := deadline - time.monotonic()) <= 0:
                    raise
            _sent.wait(min(left, self.polling_interval or 0))
