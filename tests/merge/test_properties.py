"""Random edits to one model, written in each format."""

import ast
import json
import tomllib

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from queues.engine.merge.structure.nodes import Conflict
from tests.merge.test_code import table

GROUPS, KEYS = "pq", "abcdef"
REMOVED = None


def lines(model, opening, entry, closing=""):
    return "".join(
        opening.format(group) + "".join(entry.format(*pair) for pair in values.items()) + closing
        for group, values in model.items()
    )


def unique(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def read_python(text):
    return unique(
        [
            (group.name, unique([(line.targets[0].id, line.value.value) for line in group.body]))
            for group in ast.parse(text).body
        ]
    )


def read_yaml(text):
    assert all(unique([(k.value, v) for k, v in g.value]) for _, g in yaml.compose(text).value)
    return yaml.safe_load(text)


def read_json(text):
    return json.loads(text, object_pairs_hook=unique)


# How to write the model, and how a parser other than the merge's reads it.
FORMATS = {
    "a.json": (lambda model: json.dumps(model, indent=2), read_json),
    "flat.json": (json.dumps, read_json),
    "a.yaml": (lambda model: lines(model, "{}:\n", "  # {0}\n  {0}: {1}\n"), read_yaml),
    "a.toml": (lambda model: lines(model, "[{}]\n", "{} = {}\n", "\n"), tomllib.loads),
    "a.py": (lambda model: lines(model, "class {}:\n", "    {} = {}\n", "\n\n"), read_python),
    "a.ts": (
        lambda model: f"export default {json.dumps(model, indent=2)};\n",
        lambda text: read_json(text.removeprefix("export default ").removesuffix(";\n")),
    ),
}

bases = st.fixed_dictionaries(
    {group: st.lists(st.sampled_from(KEYS), unique=True, max_size=4) for group in GROUPS}
).map(lambda keys: {g: {"own": 0} | dict.fromkeys(keys[g], 1) for g in GROUPS})
edits = st.lists(
    st.tuples(*map(st.sampled_from, (GROUPS, KEYS, (REMOVED, 2, 3), range(5)))),
    min_size=1,
    max_size=3,
)


def edited(model, changes):
    model = {group: dict(values) for group, values in model.items()}
    for group, key, value, place in changes:
        if value is REMOVED:
            model[group].pop(key, None)
        elif key in model[group]:
            model[group][key] = value
        else:
            pairs = list(model[group].items())
            model[group] = dict([*pairs[:place], (key, value), *pairs[place:]])
    return model


def ideal(base, target, branch):
    """None if the sides give one key two fates."""
    merged = {group: {} for group in GROUPS}
    for group in GROUPS:
        for key in ("own", *KEYS):
            old, *new = (model[group].get(key) for model in (base, target, branch))
            if len(changed := set(new) - {old}) > 1:
                return None
            if (value := next(iter(changed), old)) is not REMOVED:
                merged[group][key] = value
    return merged


@pytest.mark.parametrize("path", FORMATS)
@settings(max_examples=60, derandomize=True, deadline=None, phases=["generate"])
@given(bases, edits, edits)
def test_a_result_parses_keeps_both_changes_and_is_gits_where_that_is_sound(
    ladder, path, base, ours, theirs
):
    write, read = FORMATS[path]
    models = base, edited(base, ours), edited(base, theirs)
    texts, wanted = list(map(write, models)), ideal(*models)
    by_git = ladder.by_git(*texts).decode()
    try:
        is_sound = "<<<<<<<" not in by_git and read(by_git) == wanted
    except (AssertionError, ValueError):
        is_sound = False

    try:
        merged = ladder.merge(path, *texts)
    except Conflict:
        only_adds = all(base[g].items() <= model[g].items() for model in models for g in GROUPS)
        assert not is_sound
        assert wanted is None or not only_adds
    else:
        # In code, git's clean merge stands unless it repeats a name or does not parse.
        is_gits_code = merged == by_git and path.endswith((".py", ".ts"))
        assert read(merged) == wanted or is_gits_code
        assert merged == by_git or not is_sound


@settings(max_examples=40, derandomize=True, deadline=None, phases=["generate"])
@given(*[st.sets(st.sampled_from("abcdefghij"), min_size=1)] * 3)
def test_a_sorted_file_stays_sorted(ladder, base, ours, theirs):
    def written(keys):
        return json.dumps({key: key for key in sorted(keys)}, indent=2)

    sides = written(base), written(base | ours), written(base | theirs)

    assert ladder.merge("a.json", *sides) == written(base | ours | theirs)


@settings(max_examples=40, derandomize=True, deadline=None, phases=["generate"])
@given(st.lists(st.sets(st.sampled_from(["table", "early", "late"]), min_size=1), max_size=5))
def test_each_new_column_stays_in_its_table_however_many_branches_came_first(ladder, branches):
    def schema(*applied):
        def named(what):
            return [f"{what}{number}" for number in applied if what in branches[number]]

        users = table("users", "id", *named("early"), "createdAt", *named("late"))
        return users + "".join(table(name, "id", "createdAt") for name in named("table"))

    target = schema()
    for number in range(len(branches)):
        target = ladder.merge("a.ts", schema(), target, schema(number), is_source=True)
        assert target == schema(*range(number + 1))
