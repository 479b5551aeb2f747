"""What an entry is told of conflicts, merges and faults that are not its own."""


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
