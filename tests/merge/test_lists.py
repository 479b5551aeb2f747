"""Files that are lists, Markdown and changelogs, by entry."""

import pytest

from queues.engine.merge.structure.nodes import Conflict
from tests.merge.examples import cases, versions

TABLE = "| Name | Use |\n|---|---|\n| z | last |\n"
OLD_RELEASE = "## [1.0.0] - 2024-01-01\n\n### Added\n\n- Start\n"


@cases(
    {
        ".gitignore": "z\na\n«T \n# Tools\n.tool/\n»«B *.log\n»",
        ".dockerignore: sorted": "a\n«B b\n»«T c\n»d\n",
        ".gitignore: exceptions": "*.env\n«T z.env\n»«B !a.env\n»",
        ".gitignore: heading": "z\n\n# Logs\n«T t.log\n»«B b.log\n»a.log\n",
        "requirements.txt": (
            "-r base.txt\nz==1\n«T t==1 \\\n    --hash=sha256:0\n»«B b>=2  # why\n»"
        ),
        "requirements.txt: compiled": (
            "a==1\n    # via x\n«B b==1\n    # via x\n»«T c==1\n    # via x\n»"
        ),
        ".env.example: under a heading": "Z=1\n\n# Flags\n«T T=1\n»«B B=1\n»",
        ".env.example": 'Z=1\n«T \n# Mail\nMAIL="a\nb"\n»«B \n# Optional\n# BUCKET=\n»',
        "go.mod": (
            "module m\n\nrequire (\n\ta.io/a v1.0.0\n«B \ta.io/b v1.0.0\n»«T \ta.io/c v1.0.0\n»)\n"
        ),
        "CHANGES.rst": "Log\n===\n\nUnreleased\n----------\n\n* Z\n«T * ``t``\n»«B * B\n  b\n»",
        "README.md: bullets": "# A\n\n- z\n«T - t\n  more\n»«B - b\n»\nText.\n",
        "README.md: nested": "- z\n  - y\n«B   - b\n»«T - t\n»",
        "README.md: neighbours": "- «T one→first» thing\n- «B two→second» thing\n",
        "README.md: rows": f"{TABLE}«T | t | a \\| b |\n»«B | b | c |\n»",
        "README.md: sections": (
            "---\ntitle: A\n---\n# A\n\nText.\n«T \n## T\n\nT.\n»«B \n## B\n\nB.\n»"
        ),
        "CHANGELOG.md": f"# Log\n\n## Unreleased\n\n- Z\n«T - T\n»«B - B\n»\n{OLD_RELEASE}",
    }
)
def test_both_sides_entries_are_kept(ladder, path, example):
    ladder.assert_merges(path, example, "data")


@cases(
    {
        "README.md: paragraphs": "Text.\n«T \nOne more.\n»«B \nAnother.\n»",
        "README.md: sentences": "Text.«T  One more.»«B  Another.»\n",
        "README.md: one sentence": "The «T quick→slow» brown fox «B jumps→sleeps» here.\n",
        "README.md: code": "```\n- z\n«T - t\n»«B - b\n»```\n",
        "README.md: numbered": "1. a\n2. b\n«T 3. t\n»«B 3. b\n»",
        "README.md: one row twice": f"{TABLE}«T | a | t |\n»«B | a | b |\n»",
        "README.md: row and column": "| A |«T  B |»\n|---|«T ---|»\n| z |«T  1 |»\n«B | b |\n»",
        "requirements.txt": "z\n«T Py_Yaml==5\n»«B py-yaml==6\n»",
        "CHANGELOG.md": f"«T ## 1.1.0\n\n- T\n\n»«B ## 1.1.0\n\n- B\n\n»{OLD_RELEASE}",
        "README.md: short row": "| A |«T  B |»\n|---|«T ---|»\n| z |«T  1 |»\n«B | b |\n| c |\n»",
        "setup.cfg": "[options]\ninstall_requires =\n    z\n«T     six<2\n»«B     six>=1\n»",
        "notes.txt": "z\n«T t\n»«B b\n»",
    }
)
def test_what_is_no_list_or_holds_an_entry_twice_is_passed_on(ladder, path, example):
    ladder.refusal(path, example)


@pytest.mark.parametrize(("path", "line"), [(".gitignore", "{}\n"), ("a.md", "- {}\n")])
@pytest.mark.parametrize("other", ["", "*.out"])
def test_an_edited_entry_conflicts_with_its_removal_and_another_edit(ladder, path, line, other):
    texts = (
        "".join(line.format(e) for e in ("a", own, "z") if e) for own in ("*.log", "*.txt", other)
    )

    with pytest.raises(Conflict):
        ladder.answer(path, *texts)


def test_a_table_that_one_side_pads_anew_takes_the_others_row(ladder):
    padded = "| Name   | Use  |\n| ------ | ---- |\n| z      | last |\n| longer | t    |\n"

    assert ladder.merge("a.md", TABLE, padded, f"{TABLE}| b | b |\n") == f"{padded}| b | b |\n"


def test_two_sentences_of_a_paragraph_merge_only_at_the_syntax_rung(ladder):
    example = "It is «T quick→fast». It runs on «B Linux→Unix».\n"

    ladder.assert_merges("a.md", example, "syntax")
    ladder.refusal("a.md", example, merges_edits=False)


def log(unreleased, released=""):
    head = "" if unreleased is None else f"## [Unreleased]\n\n{unreleased}"
    release = released and f"## [1.1.0] - 2024-02-01\n\n{released}"
    return f"# Changelog\n\n{head}{release}{OLD_RELEASE}"


def group(title, *entries):
    return f"### {title}\n\n" + "".join(f"- {entry}\n" for entry in entries) + "\n"


def test_the_first_entries_under_unreleased_share_their_heading(ladder):
    sides = log(""), log(group("Added", "T")), log(group("Added", "B") + group("Fixed", "F"))

    assert ladder.merge("CHANGELOG.md", *sides) == log(
        group("Added", "T", "B") + group("Fixed", "F")
    )


@pytest.mark.parametrize(
    ("left", "expected"),
    [
        ("", group("Added", "B")),
        (None, group("Added", "B")),
        (group("Added", "T"), group("Added", "T", "B")),
        (group("Fixed", "T"), group("Fixed", "T") + group("Added", "B")),
    ],
)
def test_an_entry_stays_under_unreleased_when_the_target_cuts_a_release(ladder, left, expected):
    old = group("Added", "One", "Two", "Three")
    sides = log(old), log(left, old), log(group("Added", "One", "Two", "Three", "B"))

    assert ladder.merge("CHANGELOG.md", *sides) == log(expected, old)


def test_older_releases_come_through_a_merge_as_they_were(ladder):
    history = "".join(f"\n## 0.{number}.0\n\n- Old\n" for number in range(9, 0, -1))
    old = group("Added", "One")
    sides = log(old), log("", old), log(group("Added", "One", "B"))

    merged = ladder.merge("CHANGELOG.md", *(side + history for side in sides))

    assert merged == log(group("Added", "B"), old) + history


def test_a_correction_follows_its_entry_into_the_release(ladder):
    old, mended = (group("Added", "One", "Two", word) for word in ("Tree", "Three"))

    assert ladder.merge("CHANGELOG.md", log(old), log("", old), log(mended)) == log("", mended)


def test_a_new_unreleased_section_goes_above_a_new_release(ladder):
    sides = log(None), log(None, group("Added", "T")), log(group("Added", "B"))

    assert ladder.merge("CHANGELOG.md", *sides) == log(group("Added", "B"), group("Added", "T"))


def test_an_underlined_unreleased_heading_is_put_back_too(ladder):
    def section(title, *entries):
        return f"{title}\n{'-' * len(title)}\n\n" + "".join(f"- {e}\n" for e in entries) + "\n"

    *sides, both = (
        text + section("1.0", "Start")
        for text in (
            section("Unreleased", "One"),
            section("1.1", "One", "T"),
            section("Unreleased", "One", "B"),
            section("Unreleased", "B") + section("1.1", "One", "T"),
        )
    )

    assert ladder.merge("CHANGES.rst", *sides) == both


@pytest.mark.parametrize(
    "head",
    ["Version 1.1\n-----------\n\n«T Unreleased→Released 2024-02-01»", "«T Unreleased→1.1»\n^^^^^"],
)
def test_an_entry_is_not_put_under_a_release_whose_heading_is_not_understood(ladder, head):
    with pytest.raises(Conflict, match="under a release"):
        ladder.answer("CHANGES.rst", *versions(f"{head}\n\n- Z\n«T - T\n»«B - B\n»")[:3])


def test_a_new_link_for_unreleased_compares_from_the_latest_release(ladder):
    unreleased = "[Unreleased]: https://example.com/compare/v{}...HEAD\n".format
    new, old = "[1.1.0]: https://example.com/compare/v1.0...v1.1\n", "[1.0.0]: /v1.0\n"
    sides = (
        f"{log(None)}\n{old}",
        f"{log(None, group('Added', 'T'))}\n{new}{old}",
        f"{log(group('Added', 'B'))}\n{unreleased('1.0')}{old}",
    )

    assert ladder.merge("CHANGELOG.md", *sides).endswith(f"\n{unreleased('1.1')}{new}{old}")


def test_a_lone_requirement_of_go_mod_becomes_a_block(ladder):
    def block(names):
        return "module m\n\nrequire (\n" + "".join(f"\ta.io/{n} v1.0.0\n" for n in names) + ")\n"

    base = "module m\n\nrequire a.io/a v1.0.0\n"

    assert ladder.merge("go.mod", base, block("ac"), block("ab")) == block("abc")


def test_insertions_merge_in_a_source_of_an_unknown_language_and_edits_do_not(ladder):
    *sides, both = versions(
        "message A {\n  int32 z = 1;\n«T   int32 t = 2;\n»«B   int32 b = 3;\n»}\n"
    )

    assert ladder.merge("a.proto", *sides, is_source=True) == both
    ladder.refusal("a.proto", "a = «T 1→2»\nb = «B 1→2»\n", is_source=True)
    ladder.refusal("a.proto", "«T message A {\n  t\n}\n»«B message A {\n  b\n}\n»", is_source=True)
