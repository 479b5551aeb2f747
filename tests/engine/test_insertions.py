import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queues.engine.merge.duplicates import find_repeats
from queues.engine.merge.insertions import merge_insertions
from registry.remotes.git import Git


@pytest.fixture(scope="module")
def merged(tmp_path_factory):
    git = Git(tmp_path_factory.mktemp("anywhere"))

    def merge(*versions):
        result = merge_insertions(git, *(version.encode() for version in versions))
        return result and result.decode()

    return merge


def table(name, columns):
    lines = "".join(f'  {column}: text("{column}"),\n' for column in columns)
    return f'\nexport const {name} = table("{name}", {{\n{lines}}});\n'


columns = st.lists(st.sampled_from(["id", "name", "createdAt", "note"]), min_size=1, unique=True)


@settings(max_examples=80)
@given(columns, columns, columns, st.sampled_from(["\n", "\r\n"]))
def test_two_appended_tables_both_stay_whole(merged, old, ours, theirs, ending):
    base, one, other = (
        table(*parts).replace("\n", ending) for parts in (("old", old), ("a", ours), ("b", theirs))
    )
    assert merged(base, base + one, base + other) == base + one + other


@settings(max_examples=60)
@given(st.lists(st.sets(st.sampled_from(["table", "early", "late"]), min_size=1), max_size=5))
def test_each_new_column_stays_in_its_table_however_many_branches_came_first(merged, branches):
    def schema(*applied):
        def named(what):
            return [f"{what}{number}" for number in applied if what in branches[number]]

        users = table("users", ["id", *named("early"), "createdAt", *named("late")])
        return users + "".join(table(name, ["id", "createdAt"]) for name in named("table"))

    target = schema()
    for number in range(len(branches)):
        target = merged(schema(), target, schema(number))
        assert target == schema(*range(number + 1))


def test_a_list_with_no_trailing_comma_gets_one_between_the_insertions(merged):
    versions = ("{\n  id: 1\n}\n", "{\n  id: 1,\n  a: 2\n}\n", "{\n  id: 1,\n  b: 3\n}\n")
    assert merged(*versions) == "{\n  id: 1,\n  a: 2,\n  b: 3\n}\n"


def test_one_import_list_extended_twice_has_each_name_once(merged):
    def line(names):
        return f'import {{ {names} }} from "core";\n'

    assert merged(line("a"), line("a, b, c"), line("a, c, d")) == line("a, b, c, d")


@pytest.mark.parametrize(
    ("base", "ours", "theirs"),
    [
        ("a\nb\n", "a\nB\n", "a\nbee\n"),
        ("a\nb\nc\n", "a\nc\n", "a\nb!\nc\n"),
        (
            'import { a, b } from "x";\n',
            'import { a } from "x";\n',
            'import { a, b, c } from "x";\n',
        ),
        ("a\0", "a\0b", "a\0c"),
    ],
)
def test_anything_more_than_insertion_is_a_conflict(merged, base, ours, theirs):
    assert merged(base, ours, theirs) is None


def test_repeated_exports_and_keys_are_found_but_not_in_comments_or_other_tables():
    source = (
        table("a", ["id", "bio", "bio"])
        + table("b", ["id"])
        + "// export const b\n"
        + table("a", [])
    )
    assert [(r.name, r.inside) for r in find_repeats(source)] == [("bio", "a"), ("a", None)]


@pytest.mark.parametrize(
    ("before", "shorter", "longer", "after"),
    [
        ("- name: a\n", "  optional: true\n", "- name: b\n  optional: true\n", ""),
        ("import a\n", "@cached\n", "@cached\ndef new(): ...\n", "def old(): ...\n"),
        ("## 1.0\n", "- Fix a typo\n", "## 2.0\n- Fix a typo\n", ""),
        ("[a]\n", "strict = true\n", "[b]\nstrict = true\n", ""),
        ("a:\n", "b:\n", "b:\n  c: 1\n", ""),
    ],
)
def test_a_line_is_not_dropped_for_its_like_in_another_item(merged, before, shorter, longer, after):
    base, one, other = (before + inserted + after for inserted in ("", shorter, longer))

    assert merged(base, one, other) is None
    assert merged(base, other, one) is None


def test_a_table_that_both_sides_have_is_kept_once(merged):
    base, copied, own = (table(name, ["id"]) for name in ("old", "copied", "own"))

    assert merged(base, base + copied, base + copied + own) == base + copied + own
    assert merged(base, base + own + copied, base + copied) == base + own + copied
