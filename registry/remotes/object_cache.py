"""What git has answered about objects, which cannot change. One cache serves the whole process."""

import threading
from collections.abc import Hashable
from operator import itemgetter

from cachetools import LRUCache

_LARGEST_BYTES = 256 * 1024
_OVERHEAD_BYTES = 1024

_answers = LRUCache[Hashable, tuple[int, bytes]](16 * _LARGEST_BYTES, getsizeof=itemgetter(0))
_lock = threading.Lock()


def get(question: Hashable) -> bytes | None:
    with _lock:
        known = _answers.get(question)
    return known[1] if known else None


def put(question: Hashable, answer: bytes, *, question_bytes: int = 0) -> None:
    size = len(answer) + question_bytes + _OVERHEAD_BYTES
    if size <= _LARGEST_BYTES:
        with _lock:
            _answers[question] = size, answer
