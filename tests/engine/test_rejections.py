"""What an entry is told of conflicts, merges and faults that are not its own."""

from tests.support.projects import codes


def test_a_conflict_names_every_file(world, plain):
    paths = [f"src/{number:02}.txt" for number in range(25)]
    for name in ("first", "second"):
        with plain.branch(name):
            for path in paths:
                plain.write(path, f"{name}\n")

    _, entry = world.land(plain, "first", "second")

    assert world.outcome(entry) == "rejected: conflict"
    assert [path for path in paths if path not in entry["reason"]["message"]] == []
    assert [(f["code"], f["path"]) for f in entry["findings"]] == [("conflict", p) for p in paths]


def test_the_note_on_a_merge_names_a_line_that_is_kept_only_once(world, plain):
    with plain.on_main():
        plain.write("docs/adr/0001-start.md", "")
        plain.write("docs/adr/README.md", "- start\n")
    added = {"a": "- shared\n", "b": "- shared\n- b\n", "c": "- c\n"}
    for name, lines in added.items():
        plain.file_branch(name, "docs/adr/README.md", f"- start\n{lines}")

    _, *entries = world.land(plain, *added)

    assert plain.show("docs/adr/README.md") == b"- start\n- shared\n- b\n- c\n"
    once, both = (entry["findings"][0]["message"] for entry in entries)
    assert "kept once (`- shared`)" in once
    assert "both insertions are kept" not in once
    assert "both insertions are kept" in both


def test_old_damage_is_one_line_on_an_entry_and_a_list_in_check(world, plain):
    with plain.on_main():
        for number in range(1, 10):
            plain.write(f"migrations/{number}_a.sql", "")
            plain.write(f"migrations/{number}_b.sql", "")
    plain.file_branch("edits", "migrations/1_a.sql")
    plain.file_branch("adds", "migrations/10_c.sql")

    rejected, landed = world.land(plain, "edits", "adds")

    assert world.outcomes([rejected, landed]) == ["rejected: history_edited", "landed"]
    assert (
        codes(rejected["findings"], "info") == codes(landed["findings"], "info") == ["old_damage"]
    )
    assert "9 faults before this change: duplicate_number" in landed["findings"][0]["message"]
    assert codes(plain.cli_json("check")[1]["findings"]) == ["duplicate_number"] * 9
