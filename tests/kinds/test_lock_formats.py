"""Merging lock files by entry, and taking a mirror's addresses out of them."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from queues.engine.kinds.generated import mirrors
from queues.engine.kinds.generated.formats.bun import BUN
from queues.engine.kinds.generated.formats.entries import Entry, lost_pins, merge_entries, rank
from queues.engine.kinds.generated.locks import LOCKS, entries_of


def pinned(**versions):
    return {(name,): Entry(version, name, version) for name, version in versions.items()}


PINS = st.dictionaries(st.sampled_from("abcd"), st.sampled_from(["1.9.0", "1.10.0", "2.0.0-rc.1"]))


@given(PINS, PINS, PINS)
def test_each_pin_survives_unless_the_other_side_chose_a_higher_one(base, target, branch):
    sides = pinned(**base), pinned(**target), pinned(**branch)

    merged = merge_entries(*sides)

    for name in {*target, *branch}:
        chosen = [s[name] for s in (target, branch) if s.get(name) not in (None, base.get(name))]
        if chosen:
            assert merged[name,].version == max(chosen, key=rank)
        else:
            assert ((name,) in merged) == (name in target and name in branch)
    assert not [*lost_pins(*sides, merged), *lost_pins(sides[0], sides[2], sides[1], merged)]


def test_versions_are_ordered_by_their_numbers_and_a_release_follows_its_candidates():
    ordered = ["1.9.0", "v1.10.0-rc.2", "1.10.0-rc.10", "1.10.0"]

    assert all(rank(lower) < rank(higher) for lower, higher in pairwise(ordered))


def test_a_pin_that_the_tool_has_moved_past_is_lost():
    assert list(lost_pins({}, pinned(a="1.0", b="1.0"), {}, pinned(a="1.2"))) == ["a 1.0"]


def bun_lock(wanted, **packages):
    root = {"name": "shop", "dependencies": dict.fromkeys(wanted, "*")}
    listed = {name: [f"{name}@{v}", "", needs, "sha512-"] for name, (v, needs) in packages.items()}
    text = json.dumps({"lockfileVersion": 1, "workspaces": {"": root}, "packages": listed})
    return BUN.read(text.replace("]}", "],}"))


@pytest.mark.parametrize(
    ("table", "nested"), [("dependencies", {"plugin/core": "core@1.0.0"}), ("peerDependencies", {})]
)
def test_bun_gets_a_nested_copy_of_a_dependency_but_not_of_a_peer(table, nested):
    base, target = (bun_lock(["core"], core=(version, {})) for version in ("1.0.0", "2.0.0"))
    plugin = "1.0.0", {table: {"core": "*"}}
    branch = bun_lock(["core", "plugin"], core=("1.0.0", {}), plugin=plugin)

    seed = json.loads(BUN.write(merge_entries(base, target, branch), ""))

    places = {place: package[0] for place, package in seed["packages"].items()}
    assert places == {"core": "core@2.0.0", "plugin": "plugin@1.0.0", **nested}


def test_what_a_package_bundles_stays_beneath_it_in_bun():
    lock = {"workspaces": {"": {"name": "shop", "dependencies": {"a": "1", "b": "1"}}}}
    lock["packages"] = {
        "a": ["a@1.0.0", "", {"dependencies": {"b": "1"}}, "sha512-"],
        "b": ["b@1.0.0", "", {}, "sha512-"],
        "a/b": ["b@1.0.0", "", {"bundled": True}, "sha512-"],
    }

    assert json.loads(BUN.write(BUN.read(json.dumps(lock)), "")) == lock


@pytest.mark.parametrize("name", sorted(LOCKS))
@pytest.mark.parametrize("text", [b"<<<<<<< a\nx\n=======\n>>>>>>> b\n", b"[" * 100_000], ids=len)
def test_what_is_no_lock_file_has_no_pins(name, text):
    assert not any(entry.name for entry in (entries_of(name, text) or {}).values())


def test_a_lock_file_reads_alike_with_a_byte_order_mark_and_crlf():
    text = '# yarn lockfile v1\n\n"@a/b@^1", "@a/b@^1.2":\n  version "1.2.0"\n'
    saved = ("\ufeff" + text.replace("\n", "\r\n")).encode()

    entries = entries_of("yarn.lock", saved)

    assert entries == entries_of("yarn.lock", text.encode())
    assert [(entry.name, entry.version) for entry in entries.values()] == [("@a/b", "1.2.0")] * 2


MIRROR = "https://mirror.invalid/cache"
FILE = f"/packages/ab/cd/{'e' * 60}/new-1-py3-none-any.whl"
OLD_FILE = '{ url = "https://files.pythonhosted.org/x/old-1.tar.gz", hash = "h", size = 9 }'


@pytest.mark.parametrize(
    ("path", "known", "made", "expected"),
    [
        (
            "package-lock.json",
            "",
            f'"{MIRROR}/@a/b/-/b-1.tgz"',
            '"https://registry.npmjs.org/@a/b/-/b-1.tgz"',
        ),
        (
            "yarn.lock",
            '"https://own.invalid/npm/a/-/a-1.tgz#1"',
            f'"{MIRROR}/b/-/b-1.tgz#2"',
            '"https://own.invalid/npm/b/-/b-1.tgz#2"',
        ),
        ("bun.lock", "", f'["b@1", "{MIRROR}/b/-/b-1.tgz", {{}}]', '["b@1", "", {}]'),
        ("uv.lock", "", f'registry = "{MIRROR}"', 'registry = "https://pypi.org/simple"'),
        ("uv.lock", OLD_FILE, f'{{ url = "{MIRROR}/old-1.tar.gz", hash = "h" }}', OLD_FILE),
        (
            "uv.lock",
            OLD_FILE,
            f'{{ url = "{MIRROR}{FILE}" }}',
            f'{{ url = "https://files.pythonhosted.org{FILE}" }}',
        ),
    ],
)
def test_a_mirrors_address_becomes_the_projects_own(monkeypatch, path, known, made, expected):
    monkeypatch.setenv("UV_INDEX", f"cache={MIRROR.replace('//', '//user:password@')}/")
    hosts = mirrors.foreign_hosts([known])

    assert mirrors.names_any(made, hosts)
    assert mirrors.restored(path, made, [known], hosts) == expected


def test_a_mirror_that_the_project_itself_uses_is_left(monkeypatch):
    monkeypatch.setenv("npm_config_registry", f"{MIRROR}/")

    assert "mirror.invalid" not in mirrors.foreign_hosts([f'"{MIRROR}/a/-/a-1.tgz"'])
