"""One project in GitLab's API. What several questions need is read once for a piece of work."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from registry.remotes.forges.http import Api
from registry.remotes.forges.rest import FORBIDDEN, NOT_FOUND, Json, ignoring_status, segment
from registry.remotes.forges.types import ForgeError

DEVELOPER, MAINTAINER = 30, 40


class Project:
    def __init__(self, api: Api, name: str) -> None:
        self.api, self._path = api, f"/projects/{segment(name)}"
        self._members: dict[str, Json] = {}

    def get(self, path: str) -> Any:
        return self.api.get(self._path + path)

    def rows(self, path: str, **query: Any) -> Iterator[Json]:
        return self.api.rows(self._path + path, **query)

    def send(self, method: str, path: str, **body: Any) -> Any:
        return self.api.send(method, self._path + path, **body)

    def paid(self, path: str) -> Any:
        """None where this edition or plan lacks it."""
        with ignoring_status(FORBIDDEN, NOT_FOUND):
            return self.get(path)
        return None

    @cached_property
    def settings(self) -> Json:
        return dict(self.get(""))

    def member(self, login: str) -> Json:
        """Directly or through a group. Empty for anyone else."""
        if login not in self._members:
            found: Json = {}
            for user in self.api.get("/users", username=login):
                with ignoring_status(NOT_FOUND):
                    found = self.get(f"/members/all/{user['id']}")
            self._members[login] = found
        return self._members[login]

    def role_of(self, login: str) -> int:
        member = self.member(login)
        return int(member["access_level"]) if member.get("state") == "active" else 0

    def protections(self, branch: str) -> list[Json]:
        """All rules whose pattern matches."""
        with ignoring_status(FORBIDDEN):
            return [row for row in self.rows("/protected_branches") if matches(row["name"], branch)]
        raise ForgeError("Protected branches cannot be read. Give the token the role Maintainer.")


def matches(pattern: str, branch: str) -> bool:
    """The only wildcard is a star, which crosses slashes."""
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), branch))


def username_of(row: Json, key: str = "user") -> str:
    return str((row.get(key) or {}).get("username", ""))
