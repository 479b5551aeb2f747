"""What all families of routes share. An argument that is None is left out of the request."""

from typing import Any, ClassVar, Generic, TypeVar, cast
from urllib.parse import quote

# Before Python 3.12, pydantic cannot describe the standard library's, and MCP needs it to.
from typing_extensions import TypedDict

from factoryops.client import Client

Row = TypeVar("Row")

LARGEST_PAGE = 500


class Page(TypedDict, Generic[Row]):
    results: list[Row]
    next: str | None


class Reason(TypedDict):
    code: str
    message: str
    hint: str


class Resource(Generic[Row]):
    """The routes under `path`. Most of them answer with a `Row`."""

    path: ClassVar[str]

    def __init__(self, client: Client) -> None:
        self._client = client

    def _route(self, key: int | str, action: str = "") -> str:
        segment = quote(str(key), safe="", errors="replace")
        return f"{self.path}/{segment}/{action}/" if action else f"{self.path}/{segment}/"

    def _all(self, **query: Any) -> list[Row]:
        rows = self._client.each(f"{self.path}/", limit=LARGEST_PAGE, **query)
        return cast(list[Row], list(rows))

    def _page(self, **query: Any) -> Page[Row]:
        return cast(Page[Row], self._client.get(f"{self.path}/", **query))

    def _get(self, key: int | str, **query: Any) -> Row:
        return cast(Row, self._client.get(self._route(key), **query))

    def _create(self, **body: Any) -> Row:
        return cast(Row, self._client.post(f"{self.path}/", **body))

    def _act(self, key: int | str, action: str, /, **body: Any) -> Row:
        return cast(Row, self._client.post(self._route(key, action), **body))
