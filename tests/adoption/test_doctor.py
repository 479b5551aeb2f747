"""`doctor --repo`: what it warns of, the renumbering that it rehearses, and its progress."""

import json

import pytest

from tests.kinds.test_story import Drizzle
from tests.support import folder_tools, stories

ROUTE = "repositories/{}/doctor/"


def examine(world, project):
    world.register(project)
    answer = world.admin.post(ROUTE.format(project.name)).json()
    return {check["name"]: check for check in answer["checks"]}


def test_it_warns_until_something_is_verified(world, plain):
    checks = examine(world, plain)
    assert (checks["verify"]["status"], "renumbering" in checks) == ("warning", False)
    assert "factoryops init" in checks["verify"]["hint"]

    plain.configure(queue={"verify": ["true"]})

    assert examine(world, plain)["verify"]["status"] == "ok"


@pytest.mark.usefixtures("node_modules")
@pytest.mark.parametrize(
    ("tool", "outcome"),
    [
        (Drizzle, "0001_rehearsal_b would land as 0002_rehearsal_b"),
        (folder_tools.Drizzle1, "_rehearsal_b would land "),
        (folder_tools.Prisma, "_rehearsal_b would land "),
        (stories.Django, "0002_rehearsal_b would land as 0003_rehearsal_b"),
        (stories.Alembic, "rehearsal_b would land behind the first"),
        (stories.Sql, "029_rehearsal_b would land as 030_rehearsal_b"),
    ],
    ids=["drizzle", "drizzle 1.0", "prisma", "django", "alembic", "sql"],
)
def test_it_rehearses_a_renumbering_and_leaves_no_trace(
    world, tmp_path, shared_folder, tool, outcome
):
    project = tool(tmp_path / "project", shared_folder).project
    refs = project.git("for-each-ref", cwd=project.remote)

    check = examine(world, project)["renumbering"]

    assert (check["status"], outcome in check["detail"]) == ("ok", True), check
    assert project.git("for-each-ref", cwd=project.remote) == refs


@pytest.mark.parametrize(
    ("queue", "keys", "cause"),
    [
        ({}, {"format": "false"}, "`false`"),
        ({"verify": ["test ! -e drizzle/meta/0002_snapshot.json"]}, {}, "`format`"),
    ],
    ids=["format", "verify"],
)
def test_the_rehearsal_finds_what_only_a_collision_would(world, drizzle, queue, keys, cause):
    shop = drizzle()
    shop.configure(queue=queue, namespaces={"db": {"kind": "drizzle", **keys}})

    checks = examine(world, shop)

    assert [name for name in checks if checks[name]["status"] == "error"] == ["renumbering"]
    assert cause in checks["renumbering"]["hint"]


def test_each_activity_is_announced_before_it_is_done(world, plain):
    plain.configure(queue={"verify": ["true"]})
    checks = examine(world, plain)
    assert world.agent.post(ROUTE.format("plain"), stream=True).status_code == 403

    lines = world.admin.post(ROUTE.format("plain"), stream=True).streaming_content
    assert json.loads(next(lines)) == {"activity": "Fetching the target"}
    plain.configure(queue={"verify": ["true", "exit 0"]})
    *activities, last = map(json.loads, lines)

    assert activities == [{"activity": "Installing packages"}, {"activity": "Running true, exit 0"}]
    assert [check["name"] for check in last["checks"]] == list(checks)
