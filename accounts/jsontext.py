"""Read JSON from outside: as people save it, within limits, and fit to store. No Django here."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

DEPTH_LIMIT = 32
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class BadJson(ValueError):
    """Says what is wrong, and where."""


def parse_json(content: bytes) -> Any:
    """UTF-8, UTF-16 and UTF-32 are told apart by their first bytes."""
    try:
        value = json.loads(content, object_pairs_hook=_without_repeats)
    except UnicodeDecodeError:
        raise BadJson("It is not UTF-8 or UTF-16 text.") from None
    except json.JSONDecodeError as error:
        unseen = " That is a no-break space." * error.doc.startswith("\xa0", error.pos)
        where = f"line {error.lineno}, column {error.colno}"
        raise BadJson(f"It is not JSON at {where}: {error.msg}.{unseen}") from None
    except RecursionError:
        raise _too_deep() from None
    except BadJson:
        raise
    except ValueError:
        raise BadJson("It holds a number that is too long.") from None
    for path, leaf in leaves(value):
        text = "".join((*path[-1:], leaf if isinstance(leaf, str) else ""))
        if _UNSTORABLE.search(text):
            raise BadJson(f"{name_of(path)} holds a NUL or half of a character.")
        if isinstance(leaf, float) and not math.isfinite(leaf):
            raise BadJson(f"{name_of(path)} is not a finite number.")
    return value


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Every value with its path, lists and objects before what they hold."""
    if len(path) > DEPTH_LIMIT:
        raise _too_deep()
    yield path, value
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, str(key)))


def name_of(path: tuple[str, ...]) -> str:
    return f"`{_UNSTORABLE.sub('?', '.'.join(path))[:200]}`" if path else "It"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        ((repeated, _count),) = Counter(key for key, _ in pairs).most_common(1)
        raise BadJson(f"{name_of((repeated,))} is given twice.")
    return value


def _too_deep() -> BadJson:
    return BadJson(f"It is nested more than {DEPTH_LIMIT} levels deep.")


def same_json(first: Any, other: Any) -> bool:
    """Unlike ==, it tells 1 from true."""
    truths = [{path for path, leaf in leaves(v) if isinstance(leaf, bool)} for v in (first, other)]
    return bool(first == other) and truths[0] == truths[1]
