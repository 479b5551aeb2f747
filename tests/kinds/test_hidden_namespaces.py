"""A `namespaces` table turns detection off. That is never silent, and a key turns it on again."""

import pytest

from queues.engine.pipeline.layout import Layout
from queues.engine.pipeline.uncovered_folders import warn_of_unchecked
from tests.support.trees import tree_of

FILES = {"migrations/1_a.sql": "", "docs/adr/0001-a.md": "", "package-lock.json": "{}"}
FILES |= {"package.json": "{}", "api.proto": ""}
DETECTED = ["docs/adr", "migrations", "package-lock.json"]
COUNTER = '[namespaces.fields]\nkind = "counter"\nfiles = ["*.proto"]\n'
ON, OFF = (f"[queue]\ndetect_namespaces = {value}\n" for value in ("true", "false"))
RENAMED = '[namespaces.db]\nkind = "sql"\ndirectory = "migrations"\n'
EXCLUSIVE = '[namespaces.db]\nkind = "exclusive"\nfiles = ["migrations"]\n'
READER = (
    '[namespaces.db]\nkind = "generated"\nfiles = ["*.proto"]\nsources = ["migrations"]\n'
    'command = "true"\n'
)


@pytest.mark.parametrize(
    ("config", "present", "warned"),
    [
        ("", DETECTED, []),
        (COUNTER, ["fields"], DETECTED),
        ("[namespaces]\n", [], DETECTED),
        (ON + COUNTER, [*DETECTED, "fields"], []),
        (OFF + COUNTER, ["fields"], []),
        (OFF, [], []),
        (RENAMED, ["db"], ["docs/adr", "package-lock.json"]),
        (ON + RENAMED, ["db", "docs/adr", "package-lock.json"], []),
        (ON + EXCLUSIVE, ["db", "docs/adr", "package-lock.json"], []),
        (ON + READER, ["db", *DETECTED], []),
        (ON + COUNTER.replace("fields", "migrations"), DETECTED, ["migrations"]),
    ],
)
def test_each_namespace_is_kept_warned_of_or_left_out_on_purpose(tmp_path, config, present, warned):
    tree = tree_of(tmp_path, FILES | {".factoryops.toml": config})

    layout = Layout.read(tree)

    assert sorted(namespace.name for namespace in layout.namespaces) == sorted(present)
    assert sorted(finding.path for finding in warn_of_unchecked(tree, layout)) == warned


def test_the_table_and_each_change_that_it_leaves_unchecked_are_warned_of(world, plain):
    def warned(entry):
        return [f["path"] for f in entry["findings"] if "detect_namespaces = true" in f["hint"]]

    with plain.on_main():
        plain.write("migrations/1_a.sql", "")
        plain.write("api.proto", "")
    table = plain.file_branch("table", ".factoryops.toml", COUNTER)
    (configured,) = world.land(plain, table, by=world.admin)
    branches = [plain.file_branch("b", "migrations/2_b.sql"), plain.file_branch("unrelated")]
    entries = [configured, *world.land(plain, *branches)]

    assert world.outcomes(entries) == ["landed"] * 3
    assert list(map(warned, entries)) == [["migrations"], ["migrations"], []]

    plain.file_branch("c", "migrations/2_c.sql")
    with plain.on_main():
        plain.write(".factoryops.toml", ON + COUNTER)
    (entry,) = world.land(plain, "c")

    assert "migrations/3_c.sql" in plain.files()
    assert warned(entry) == []
