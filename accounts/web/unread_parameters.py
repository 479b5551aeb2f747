"""Name the query parameters that a route ignored, since a misspelt filter selects everything."""

from typing import Any
from urllib.parse import quote

from django.http import QueryDict

from accounts.errors import did_you_mean

_MOST_NAMED = 10


class WatchedQuery(QueryDict):
    """Notes each name that a filter, a serializer or the paging asks for."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.asked: set[object] = set()
        super().__init__(*arguments, **options)
        # Parsing has looked at every name.
        self.asked.clear()

    def __contains__(self, name: object) -> bool:
        self.asked.add(name)
        return super().__contains__(name)

    def __getitem__(self, name: str) -> Any:
        self.asked.add(name)
        return super().__getitem__(name)

    def getlist(self, key: str, default: Any = None) -> Any:
        self.asked.add(key)
        return super().getlist(key, default)

    def warnings(self) -> list[str]:
        known = sorted(map(str, self.asked))
        return [
            f"The unknown query parameter '{quote(name[:50])}' was ignored."
            + did_you_mean(name, known)
            for name in [name for name in self if name not in self.asked][:_MOST_NAMED]
        ]
