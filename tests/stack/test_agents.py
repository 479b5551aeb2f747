"""An agent's ways in: MCP and the Python client."""

import asyncio
import sys

import mcp

from factoryops.agent import Agent
from factoryops.home import Home
from tests.support.work import contract


def test_an_mcp_client_takes_an_item_from_claim_to_landed(stack, plain):
    with plain.on_main():
        plain.write("migrations/001_start.sql", "")
    plain.configure(queue={"verify": ["! cat bad.txt"]})
    plain.file_branch("bad", content="boom"), plain.file_branch("docs")
    finished = plain.tip("docs")
    plain.write("unfinished.txt", "")
    plain.push()
    with Agent.of_stack(Home(stack.home)) as api:
        api.post("repositories/", name="plain", url=str(plain.remote))
        item = api.post("work-items/", repository="plain", contract=contract())["id"]
        api.post(f"work-items/{item}/dispatch/")
        token = api.post("tokens/", name="bot", role="agent")["token"]
    program = mcp.StdioServerParameters(
        command=sys.executable,
        args=["-P", "-m", "factoryops", "mcp"],
        env={"FACTORYOPS_URL": stack.url, "FACTORYOPS_TOKEN": token},
    )

    async def work():
        async with mcp.Client(program) as client:

            async def call(tool, **arguments):
                answer = await client.call_tool(tool, arguments)
                return answer.content[0].text if answer.is_error else answer.structured_content

            async def claim():
                found = await call("claim_work", repository="plain")
                assert found["contract"]["intent"] == "Do the work"
                return {name: found[name] for name in ("work_item", "fence")}

            async def land(branch, lease, **more):
                entry = await call(
                    "submit_branch", repository="plain", branch=branch, **lease, **more
                )
                return await call("wait_for_entry", entry=entry["id"], seconds=120)

            lease = await claim()
            assert (await call("give_up", **lease, reason="Later"))["state"] == "ready"
            assert "lease_lost" in await call("renew_lease", **lease)
            rejected = await land("bad", await claim())
            failures = await call("read_failures", entry=rejected["id"])
            assert [log["output"] for log in failures["result"]] == ["boom"]

            lease = await claim()
            assert not (await call("renew_lease", **lease))["cancelled"]
            assert (await call("report_progress", **lease, sequence=1, kind="half"))[
                "sequence"
            ] == 1
            number = await call("reserve_number", repository="plain", namespace="migrations")
            elsewhere = {"repository": "plain", "branch": "docs", "target": "release"}
            assert "unknown_target" in await call("submit_branch", **elsewhere, **lease)
            landed = await land("docs", lease, head_sha=finished, target="main")
            assert (number["value"], landed["state"]) == ("002", "landed")
            assert "findings" not in landed
            assert "not_ready" in await call("claim_work", repository="plain")

    asyncio.run(work())

    assert stack.json("work", "show", item)["state"] == "landed"
    assert "docs.txt" in plain.files()
    assert "unfinished.txt" not in plain.files()
