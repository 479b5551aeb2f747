"""Celery's filesystem transport, made safe for one process to read while another writes.

The stock one creates a message's file before filling it, so a worker can take it while empty.
"""

import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps, loads


class Channel(filesystem.Channel):
    def _put(self, queue: str, payload: dict[str, Any], **options: Any) -> None:  # type: ignore[override]
        folder = Path(self.data_folder_out)
        partial = folder / f"{time.time_ns()}_{uuid.uuid4().hex}.partial"
        folder.mkdir(parents=True, exist_ok=True)
        partial.write_text(dumps(payload))
        partial.rename(partial.with_suffix(f".{queue}.msg"))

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
