import shutil

import pytest

from queues.engine.pipeline.layout import detect
from tests.support.python_tools import AlembicProject
from tests.support.trees import tree_of


@pytest.fixture
def project(tmp_path):
    return AlembicProject.start(tmp_path / "app")


def land_unproved(world, project, *branches):
    """Without env.py the queue judges only the graph. Alembic is asked afterwards."""
    env = shutil.copy(project.path / "db/env.py", project.path.parent)
    with project.on_main():
        project.remove("db/env.py")
    entries = world.land(project, *branches)
    project.pull()
    shutil.copy(env, project.path / "db")
    return entries


def test_only_the_parent_and_its_header_line_change(world, project):
    project.revision_branch("a", "bbb222", "aaa111")
    with project.branch("b"):
        project.add_revision("ccc333", "aaa111", "b")
        path = "db/versions/ccc333_b.py"
        project.replace(path, "down_revision = ", "down_revision: str | None = ")
        written = f"{project.read(path)}    # Unlike aaa111\n".replace("\n", "\r\n")
        project.write(path, written)

    entries = land_unproved(world, project, "a", "b")

    assert project.show(path).decode() == written.replace("aaa111", "bbb222", 2)
    assert [proof["status"] for proof in entries[1]["proofs"]] == ["not_run"]


def test_counted_ids_go_on_counting_and_stacked_work_follows(world, tmp_path):
    project = AlembicProject.start(tmp_path / "app", first="0009")
    branches = [
        project.revision_branch("a", "0010", "0009"),
        project.revision_branch("b", "0010", "0009"),
        project.revision_branch("c", "0011", "0010", start="b"),
    ]

    land_unproved(world, project, *branches)

    assert project.names_in("db/versions") == ["0009_init", "0010_a", "0011_b", "0012_c"]
    assert project.history()[1:] == ["0009 -> 0010, a", "0010 -> 0011, b", "0011 -> 0012 (head), c"]


def test_an_id_that_two_authors_made_up_is_replaced(world, project):
    branches = [project.revision_branch(name, "a1b2c3d4e5f6", "aaa111") for name in "ab"]

    entries = land_unproved(world, project, *branches)

    new = entries[1]["allocations"][0]["new"]
    assert project.history()[1:] == [
        "aaa111 -> a1b2c3d4e5f6, a",
        f"a1b2c3d4e5f6 -> {new} (head), b",
    ]
    assert f"{new}_b" in project.names_in("db/versions")


def test_a_revision_stays_on_its_labelled_branch(world, project):
    with project.on_main():
        project.add_revision("side1", None, "side", more="branch_labels = ('side',)\n")
    branches = [
        project.revision_branch("a", "main_a", "aaa111"),
        project.revision_branch("b", "side_b", "side1"),
        project.revision_branch("c", "side_c", "side1"),
    ]

    land_unproved(world, project, *branches)

    assert sorted(project.alembic("heads").splitlines()) == [
        "main_a (head)",
        "side_c (side) (head)",
    ]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"d": "('b', 'c')"}, []),
        ({"c": "'a'\nbranch_labels = 'side'"}, []),
        ({}, ["multiple_heads"]),
        ({"d": "['b', 'c', 'gone']"}, ["missing_parent"]),
        ({"b": "'c'", "c": "'b'"}, ["dependency_cycle"]),
        ({"c": "'b'", "d": "'a'\nrevision = 'b'"}, ["duplicate_number"]),
        ({"c": "'b'\ndepends_on = 'nope'"}, ["missing_parent"]),
        ({"d": "heads()"}, ["not_understood"]),
        ({"d": "("}, ["unreadable_metadata"]),
    ],
)
def test_the_graph_decides_what_is_healthy(tmp_path, more, expected):
    parents = {"a": "None", "b": "'a'", "c": "'a'"} | more
    files = {
        f"db/versions/{name}.py": f"revision = '{name}'\ndown_revision = {parent}\n"
        for name, parent in parents.items()
    }
    tree = tree_of(tmp_path, files)

    assert [fault.code for one in detect(tree) for fault in one.inspect(tree)] == expected


@pytest.mark.long
def test_the_upgrade_runs_on_a_scratch_postgresql_and_not_at_the_projects_address(world, tmp_path):
    url = "postgresql+psycopg://app@/production?host=/nowhere"
    project = AlembicProject.start(tmp_path / "app", url=url)
    project.revision_branch("a", "bbb222", "aaa111", table="twice")
    project.revision_branch("b", "ccc333", "aaa111", table="twice")

    entries = world.land(project, "a", "b")

    assert world.outcomes(entries) == ["landed", "rejected: migration_failed"]
    assert "PostgreSQL" in entries[0]["proofs"][0]["detail"]
    assert "already exists" in entries[1]["reason"]["message"]


def test_an_env_that_makes_its_own_connections_is_never_run_against_them(project, tmp_path):
    real = tmp_path / "real.db"
    creator = f"creator=lambda: __import__('sqlite3').connect({str(real)!r}),"
    project.replace("db/env.py", "poolclass=pool.NullPool,", creator)

    checked = project.cli_json("check")[1]

    assert ([proof["status"] for proof in checked["proofs"]], real.exists()) == (["not_run"], False)


def test_the_ini_says_where_revisions_are(tmp_path):
    parents = {"versions/a": None, "more/b": "a", "versions/c": "b", "versions/archive/old": None}
    files = {
        f"db/{path}.py": f"revision = {path.rpartition('/')[2]!r}\ndown_revision = {parent!r}\n"
        for path, parent in parents.items()
    }
    files["alembic.ini"] = "[alembic]\nversion_locations = %(here)s/db/versions:%(here)s/db/more\n"
    tree = tree_of(tmp_path, files)

    (namespace,) = detect(tree)

    assert (len(namespace.bodies(tree)), namespace.inspect(tree)) == (3, [])


@pytest.mark.parametrize(
    ("taken", "own", "landed"),
    [
        ("12", "2026_12_05-12", "2026_12_05-13"),
        ("12", "2026_12_05-20", "2026_12_05-20"),
        ("20260131_01", "20260131_02", "20260131_02"),
    ],
)
def test_a_date_is_never_counted_on_and_a_free_id_stays(world, plain, taken, own, landed):
    def revision(id_, parent):
        return f"revision = '{id_}'\ndown_revision = {parent!r}\n"

    with plain.on_main():
        plain.write("versions/start.py", revision("11", None))
    plain.file_branch("a", "versions/taken.py", revision(taken, "11"))
    plain.file_branch("b", f"versions/{own}_b.py", revision(own.rpartition("-")[2], "11") + "b = 1")

    world.land(plain, "a", "b")

    assert (
        plain.show(f"versions/{landed}_b.py")
        .decode()
        .startswith(revision(landed.rpartition("-")[2], taken))
    )
