"""Two sides that each add dependencies to one manifest."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from queues.engine.merge.json_keys import KeysConflict, merge_objects
from queues.engine.merge.pyproject import merge_pyproject

HEAD = '[project]\nname = "shop"  # not yet on an index\n'
TAIL = "\n[tool.ruff]\nline-length = 100\n"


def pyproject(*requirements, more=""):
    lines = "".join(f'    "{requirement}",\n' for requirement in requirements)
    return f"{HEAD}dependencies = [\n{lines}]\n{TAIL}{more}"


def merged(base, ours, theirs, by_git="<<<<<<<"):
    content = merge_pyproject(*(text.encode() for text in (base, ours, theirs, by_git)))
    return content and content.decode()


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_list_that_both_have_reformatted_holds_all_in_order(start, ending):
    base = f'{HEAD}dependencies = ["django"]\n{TAIL}'
    texts = base, pyproject("django", "six"), pyproject("django", "idna")
    *sides, expected = (
        start + text.replace("\n", ending) for text in (*texts, pyproject("django", "idna", "six"))
    )

    assert merged(*sides) == expected


def test_an_upgrade_and_a_removal_beside_an_addition_are_kept():
    sides = pyproject("a==1", "c", "d"), pyproject("a==1", "b", "c", "d"), pyproject("a==2", "d")

    assert merged(*sides) == pyproject("a==2", "b", "d")


def test_a_group_that_both_begin_is_begun_once():
    def group(*names):
        lines = "".join(f'    "{name}",\n' for name in names)
        return pyproject("django", more=f"\n[dependency-groups]\ndev = [\n{lines}]\n")

    assert merged(pyproject("django"), group("ruff"), group("mypy")) == group("mypy", "ruff")


def test_poetrys_tables_merge_by_key():
    def table(*lines):
        return '[tool.poetry.dependencies]\npython = "^3.11"\n' + "".join(lines) + TAIL

    six, idna = 'six = "^1"\n', 'idna = {version = "^3", optional = true}\n'

    assert merged(table(), table(six), table(idna)) == table(six, idna)


def test_one_package_with_two_values_is_a_conflict_even_where_git_sees_none():
    base, ours, theirs = (
        ("a", "b"),
        ("Typing_Extensions>=4", "a", "b"),
        ("a", "b", "typing-extensions<4"),
    )

    with pytest.raises(KeysConflict, match=r"project\.dependencies\.typing-extensions"):
        merged(pyproject(*base), pyproject(*ours), pyproject(*theirs), pyproject(*ours, theirs[2]))


def test_one_package_that_both_add_alike_is_listed_once():
    base, ours, theirs = pyproject("m", "b"), pyproject("z", "m", "b"), pyproject("m", "b", "z")

    assert merged(base, ours, theirs, by_git=pyproject("z", "m", "b", "z")) == ours


def test_one_package_may_have_a_value_for_each_platform():
    old, new = (
        f"six{wanted}; os_name == '{name}'" for wanted, name in (("<1", "nt"), (">1", "posix"))
    )

    assert merged(pyproject(), pyproject(old), pyproject(new)) == pyproject(old, new)


def test_what_a_merge_by_keys_would_lose_is_left_to_the_lines():
    commented = pyproject("a", "c").replace('"c",', '"c",  # for the importer')
    lists = (pyproject(more=f"select = {rules}\n") for rules in ("[]", '["E"]', '["F"]'))

    assert merged(pyproject("a"), pyproject("a", "b"), commented) is None
    assert merged(*lists) is None
    assert merged(pyproject("a"), pyproject("a", "b"), "[project") is None


NAMES = st.lists(st.sampled_from("abcdefgh"), unique=True)


@given(NAMES, NAMES, NAMES)
def test_each_sides_additions_and_removals_survive(base, ours, theirs):
    text = merged(pyproject(*base), pyproject(*ours), pyproject(*theirs))

    listed = tomllib.loads(text)["project"]["dependencies"]
    assert sorted(listed) == sorted({*ours} & {*theirs} | {*ours, *theirs} - {*base})
    assert text == pyproject(*listed) or not listed or not ours


def test_two_values_conflict_in_a_package_json_of_any_layout():
    def manifest(line):
        return (
            f'{{\n  "files": ["dist"],\n  "dependencies": {{\n{line}    "z": "1"\n  }}\n}}'.encode()
        )

    with pytest.raises(KeysConflict, match=r"dependencies\.ms"):
        merge_objects(manifest(""), manifest('    "ms": "1",\n'), manifest('    "ms": "2",\n'))


def test_a_change_from_one_to_true_is_a_change():
    assert merge_objects(b'{"a": 1, "b": 0}', b'{"a": 1, "b": 2}', b'{"a": true, "b": 0}') == (
        b'{"a": true, "b": 2}'
    )


@pytest.mark.parametrize("table", ["tool.poetry.dependencies", "tool.uv.sources"])
def test_two_tables_for_one_package_are_not_fused(table):
    sides = (f"[{table}]\n{line}" for line in ("", 'foo = {tag = "1"}\n', 'foo = {branch = "b"}\n'))

    with pytest.raises(KeysConflict, match=rf"{table}\.foo"):
        merged(*sides)


def test_a_new_marker_does_not_bring_back_a_package_that_was_removed():
    changed = pyproject("a", "foo>=2; os_name == 'nt'")

    with pytest.raises(KeysConflict, match=r"dependencies\.foo"):
        merged(pyproject("a", "foo>=1"), pyproject("a"), changed)


def test_new_export_conditions_stay_before_the_default():
    def exports(*conditions):
        return json.dumps({"exports": dict.fromkeys(conditions, "x")}, indent=2).encode()

    sides = exports("default"), exports("types", "default"), exports("require", "default")

    assert merge_objects(*sides) == exports("types", "require", "default")
