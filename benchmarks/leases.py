"""How fast 200 agents can claim, renew and call back, on an empty database and on a full one.

Two real stacks run side by side, and short rounds go round them, so that both meet the same noise.
"""

import asyncio
import json
import os
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import httpx
import psycopg
import typer

from factoryops.client import Client
from factoryops.home import Home
from factoryops.local.stack import Stack, exclusive_use
from registry.remotes.git import Git

AGENTS = 200
ITEMS = 100_000
EVENTS = 1_000_000

_ITEMS = """
    INSERT INTO workitems_workitem (repository_id, task_id, revision, contract, assessment,
        prerequisites, semantic_owner, canonical_state, state, failed_attempts)
    SELECT 1, 'T-' || n, 1,
        jsonb_build_object('task_id', 'T-' || n, 'intent', repeat('Work. ', 200)),
        '[]', '{}', '', '{}', CASE WHEN n <= %(landed)s THEN 'landed' ELSE 'ready' END, 0
    FROM generate_series(1, %(items)s) n;
    INSERT INTO accounts_event (actor, action, repository, subject, data)
    SELECT 'agent', 'work_item.called_back', 'bench', 'work-item:' || n %% %(items)s, '{"fence": 1}'
    FROM generate_series(1, %(events)s) n;
    SET ROLE factoryops_work;
    INSERT INTO workitems_intent (item_id, dispatcher_id, key, payload, ended_at)
    SELECT n, 1, n, '{}', CASE WHEN n <= %(landed)s THEN now() END
    FROM generate_series(1, %(items)s) n;
    INSERT INTO workitems_lease (item_id, fence, holder_id, ttl, claimed_at, expires_at, ended_at,
        ending, callback_head)
    SELECT n, 1, 1, 60, now(), now(), now(), 'submitted', 1 FROM generate_series(1, %(landed)s) n;
    INSERT INTO workitems_callback (lease_id, sequence, kind, payload)
    SELECT id, 1, 'progress', '{}' FROM workitems_lease;
    RESET ROLE;
"""


@dataclass
class Site:
    port: int
    tokens: list[str]


class Agent:
    """Plain HTTP on one connection. A real client library would use more CPU than the server."""

    def __init__(self, site: Site, token: str, statuses: Counter[int]) -> None:
        self._site, self._token, self._statuses = site, token, statuses

    async def repeat(self, work: Callable[["Agent"], Awaitable[None]], until: float) -> None:
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._site.port)
        while time.monotonic() < until:
            await work(self)
        self._writer.close()

    async def yardstick(self) -> None:
        await self._send("GET", "/yardstick", "")

    async def lease(self) -> None:
        claim = await self._post("claim", repository="bench")
        item, fence = claim["work_item"], claim["fence"]
        await self._post(f"{item}/renew", fence=fence)
        await self._post(
            f"{item}/callbacks", fence=fence, sequence=1, kind="progress", payload={"done": 1}
        )
        await self._post(f"{item}/release", fence=fence)

    async def _post(self, route: str, **body: Any) -> Any:
        return await self._send("POST", f"/api/v1/work-items/{route}/", json.dumps(body))

    async def _send(self, method: str, path: str, body: str) -> Any:
        self._writer.write(
            f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n"
            f"Authorization: Bearer {self._token}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        head = (await self._reader.readuntil(b"\r\n\r\n")).lower()
        self._statuses[int(head[9:12])] += 1
        length = int(head.partition(b"content-length:")[2].split()[0])
        return json.loads(await self._reader.readexactly(length))


async def rate(
    site: Site, work: Callable[[Agent], Awaitable[None]], seconds: float, statuses: Counter[int]
) -> float:
    before, started = statuses.total(), time.monotonic()
    agents = (Agent(site, token, statuses) for token in site.tokens)
    await asyncio.gather(*(agent.repeat(work, started + seconds) for agent in agents))
    return (statuses.total() - before) / (time.monotonic() - started)


def start(folder: Path, cleanup: ExitStack, **sizes: int) -> Site:
    home, git = Home(folder / "home"), Git(folder, isolated=True)
    cleanup.enter_context(exclusive_use(home))
    variables = {"DJANGO_SETTINGS_MODULE": "benchmarks.settings", "FACTORYOPS_BROKER_URL": ""}
    stack = Stack(home, port=0, variables=variables | {"FACTORYOPS_DATABASE_URL": ""})
    cleanup.enter_context(stack.running())
    git.run("init", "--bare", "--initial-branch=main", ".")
    git.run("update-ref", "HEAD", git.commit(git.text("mktree"), parents=[], message="Start"))
    with Client.of_stack(home) as client:
        client.post("repositories/", name="bench", url=str(folder))
        tokens = [
            client.post("tokens/", name=f"a{n}", role="agent")["token"] for n in range(AGENTS)
        ]
    login = {
        "host": home.stack.read()["socket_folder"],
        "password": home.secrets.read()["owner_password"],
    }
    with psycopg.connect(**login, user="owner", dbname="factoryops", autocommit=True) as database:
        # With old statistics, each row's foreign key would be checked by a scan.
        for statement in _ITEMS.split(";"):
            psycopg.ClientCursor(database).execute(statement, sizes)
            database.execute("ANALYZE workitems_workitem, workitems_lease")
        database.execute("VACUUM ANALYZE")
        database.execute("CHECKPOINT")
    return Site(httpx.URL(stack.url).port or 80, tokens)


def main(
    rounds: Annotated[int, typer.Option(min=1)] = 5,
    seconds: Annotated[float, typer.Option(min=1, help="Of each round.")] = 8,
) -> None:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        empty = start(folder / "empty", cleanup, items=2 * AGENTS, landed=0, events=0)
        full = start(folder / "full", cleanup, items=ITEMS, landed=ITEMS // 2, events=EVENTS)
        runs = {
            "one-query view": (full, Agent.yardstick),
            "leases, empty database": (empty, Agent.lease),
            "leases, full database": (full, Agent.lease),
        }
        statuses: Counter[int] = Counter()
        rates: dict[str, list[float]] = {name: [] for name in runs}
        # The first round only warms up.
        for length in (2, *[seconds] * rounds):
            for name, (site, work) in runs.items():
                rates[name].append(asyncio.run(rate(site, work, length, statuses)))

    print(f"{AGENTS} agents, {os.cpu_count()} cores, {rounds} rounds of {seconds:g} s")
    for name, (_warm_up, *each) in rates.items():
        spread = f"{min(each):.0f} to {max(each):.0f}"
        print(f"{name:24}{statistics.median(each):6.0f} requests/s ({spread})")
    yardstick, on_empty, on_full = (statistics.median(each[1:]) for each in rates.values())
    errors = statuses.total() - statuses[200]
    print(f"full / empty            {on_full / on_empty:6.2f} (at least 0.70)")
    print(f"full / one-query view   {on_full / yardstick:6.2f} (at least 0.33)")
    print(f"errors                  {errors:6} in {statuses.total()} requests")
    raise typer.Exit(int(errors > 0 or on_full < 0.7 * on_empty or on_full < yardstick / 3))


if __name__ == "__main__":
    typer.run(main)
