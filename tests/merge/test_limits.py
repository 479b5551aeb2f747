"""Large and deep files."""

import json

import pytest

from queues.engine.merge.formats import json_files
from queues.engine.merge.structure.nodes import Conflict
from tests.merge.examples import versions

MIB = 2**20


def catalog(*extra):
    keys = sorted([*(f"key{number:05}" for number in range(0, 16_000, 2)), *extra])
    groups = {"flat": dict.fromkeys(keys, "text " * 4), "rows": [{"id": key} for key in keys]}
    return json.dumps({"app": groups}, indent=2)


def test_of_a_large_json_file_only_what_is_near_a_conflict_is_read(ladder, monkeypatch):
    ours, theirs = ["key00101b", "key09001a", "last"], ["key00101a", "key09001b", "later"]
    sizes, parse = [], json_files.Json.parse
    monkeypatch.setattr(
        json_files.Json, "parse", lambda f, text: sizes.append(len(text)) or parse(f, text)
    )

    merged = json.loads(ladder.merge("a.json", catalog(), catalog(*ours), catalog(*theirs)))["app"]

    wanted = json.loads(catalog(*ours, *theirs))["app"]
    assert list(merged["flat"].items()) == list(wanted["flat"].items())
    assert sorted(merged["rows"], key=str) == sorted(wanted["rows"], key=str)
    assert max(sizes) < len(catalog()) / 20


def test_a_key_that_both_add_far_apart_in_a_large_file_is_found(ladder):
    def adding(before, line):
        return catalog(line[1:2]).replace(
            f'      "{before}": "', f'      {line},\n      "{before}": "'
        )

    target, branch = adding("key00100", '"share": 1'), adding("key09000", '"share": 2')

    with pytest.raises(Conflict, match=r"app\.flat\.share"):
        ladder.answer("a.json", catalog(), target.replace('"s"', '"t"'), branch)


@pytest.mark.parametrize(
    ("path", "filler", "size", "example"),
    [
        ("a.json", " ", 16, '{"z": 1«T , "t": 1»«B , "b": 1»}'),
        ("a.yaml", "\n", 2, "{z: 1«T , t: 1»«B , b: 1»}"),
        ("a.ts", " ", 1, "x = {z: 1«T , t: 1»«B , b: 1»}"),
    ],
)
def test_a_file_past_its_formats_size_is_left(ladder, path, filler, size, example):
    with pytest.raises(Conflict, match=f"larger than {size} MiB"):
        ladder.answer(path, *(text + filler * size * MIB for text in versions(example)[:3]))


@pytest.mark.parametrize("depth", [250, 20_000])
@pytest.mark.parametrize("path", ["a.json", "a.yaml", "a.toml", "a.js"])
def test_a_conflict_past_the_depth_limit_is_left(ladder, path, depth):
    start = "x = " * path.endswith((".toml", ".js"))
    example = start + "[" * depth + '"z"«T , "t"»«B , "b"»' + "]" * depth

    with pytest.raises(Conflict, match=r"nested|not valid"):
        ladder.answer(path, *versions(example)[:3])


def test_yaml_aliases_are_not_expanded(ladder):
    bomb = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(80))

    ladder.assert_merges("a.yaml", bomb + "«T t: *a80\n»«B u: *a80\n»", "data")
