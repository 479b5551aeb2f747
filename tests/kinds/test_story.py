"""Every kind goes through the same story, in the queue and in a checkout."""

import tomllib

import pytest

from queues.engine.kinds import KINDS
from tests.support import folder_tools, stories
from tests.support.projects import Project

NAMES = ["first", "second", "third"]


class Drizzle:
    kind, lane, proof = "drizzle", "drizzle", "passed"

    def __init__(self, folder, shared_folder):
        self.project = Project.drizzle(folder, shared_folder / "packages/node_modules", "sqlite")

    def branch(self, name):
        return self.project.table_branch(name)

    def assert_healthy(self, names):
        assert self.project.tags() == [f"{at:04}_{n}" for at, n in enumerate(["init", *names])]
        self.project.assert_kit_is_content()


TOOLS = [
    Drizzle,
    folder_tools.Drizzle1,
    folder_tools.Prisma,
    stories.Django,
    stories.Alembic,
    stories.Sql,
    stories.Knex,
    stories.Sequence,
    stories.Counter,
    stories.Npm,
    stories.Exclusive,
    stories.Version,
]


def test_no_kind_is_left_out_of_the_story():
    assert {tool.kind for tool in TOOLS} == set(KINDS)


@pytest.mark.usefixtures("node_modules")
@pytest.mark.parametrize("tool_class", TOOLS, ids=lambda one: one.__name__)
def test_branches_that_take_the_same_next_value_all_land(
    world, tmp_path, shared_folder, tool_class
):
    tool = tool_class(tmp_path / "project", shared_folder)
    project = tool.project
    world.register(project)
    wanted = {"repository": project.name, "namespace": tool.lane, "type": "number"}
    tool.reserve = lambda: world.agent.post("reservations/", **wanted).json()["value"]
    first, second, third = map(tool.branch, NAMES)

    entries = world.land(project, first, second)
    project.git("fetch", "origin")
    status, restacked = project.cli_json("restack", "--onto=origin/main")
    assert status == 0, restacked
    project.git("push", "origin", third)
    entries += world.land(project, third)

    assert world.outcomes(entries) == ["landed"] * 3
    assert all(tool.lane in entry["lanes"] for entry in entries)
    assert [p["status"] for p in entries[1]["proofs"]] == [tool.proof] * bool(tool.proof)
    assert all(item["old"] == item["new"] for item in entries[2]["allocations"])
    tool.assert_healthy(NAMES)
    project.pull()
    if not (project.path / ".factoryops.toml").exists():
        assert project.cli("init").returncode == 0
    tables = tomllib.loads(project.read(".factoryops.toml"))["namespaces"]
    assert tool.kind in [table["kind"] for table in tables.values()]
    assert project.cli_json("check", "--static")[1]["findings"] == []
