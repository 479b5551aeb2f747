"""What patterns match, and which of the matching rules decide."""

import random
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from registry.codeowners.files import parse
from registry.codeowners.matching import Matcher
from registry.codeowners.patterns import MAX_WILDCARDS, fault_in
from registry.codeowners.rules import Dialect, Rule

GITHUB, GITLAB = Dialect
CASES = Path(__file__).parents[3] / "shared" / "data" / "owners" / "pattern-cases.tsv"


def matches(pattern, path, dialect):
    rules = parse(f"{pattern} @team\n".encode(), dialect).rules
    return bool(Matcher(rules, dialect).winning(path))


@pytest.mark.skipif(not CASES.exists(), reason="needs ../shared/data/owners")
def test_every_reference_case_agrees():
    rows = [line.split("\t") for line in CASES.read_text().splitlines()[1:]]
    assert len(rows) == 147
    assert [r for r in rows if matches(r[1], r[2], Dialect(r[0])) != (r[3] == "true")] == []


@pytest.mark.parametrize(
    ("pattern", "path", "on_github", "on_gitlab"),
    [
        ("*", "a/.env", True, True),
        ("*.py", "a b/c d.py", True, True),
        ("*.py", "A.PY", False, False),
        ("*.py", "two\nlines.py", True, True),
        ("/", "a/b", False, True),
        ("/*", "a/b", False, False),
        ("/lib*", "libs/a.py", True, False),
        ("/api", "api/a.py", True, False),
        ("api/", "api", False, False),
        ("api/v1/", "web/api/v1/a.py", False, True),
        ("/api/**", "api/v1/a.py", True, False),
        ("/api/**/**", "api/v1/a.py", True, True),
        ("/api/**/a.py", "api/a.py", True, True),
        ("**/cache", "web/cache/a", True, False),
        ("a**z", "a/z", False, False),
        ("ab*ba", "aba", False, False),
        ("*spec*", "web/a_spec.rb", True, True),
        (r"/a\ b/", "a b/c", True, True),
        (r"/\[id\]/", "[id]/page.tsx", True, True),
        (r"/a\*", "ab", False, False),
        ("/C#/", "C#/a.cs", True, True),
        (r"\#a", "#a", False, True),
        ("/v[0-9]", "v7", False, True),
        ("/v[!0-9]", "v7", False, False),
        ("/v[9-0]", "v9", False, True),
        (r"/v[\]-]", "v-", False, True),
        ("/café/?", "café/é", True, True),
    ],
)
def test_each_dialect_gives_a_pattern_its_own_meaning(pattern, path, on_github, on_gitlab):
    assert [matches(pattern, path, dialect) for dialect in Dialect] == [on_github, on_gitlab]


@pytest.mark.parametrize("dialect", Dialect)
@pytest.mark.parametrize(
    "pattern",
    [
        *("", "a b", " a", "a\tb", "a\nb", "a\0", "a\udcff", "a\xa0b", "a\u202e", "a\\", "a\\/b"),
        *("#a", "!a", "[ab]", "a[b", "a[]", "a" * 1025, "a*" * (MAX_WILDCARDS + 1)),
    ],
    ids=lambda pattern: ascii(pattern[:8]),
)
def test_an_unusable_pattern_has_a_fault_and_matches_nothing(pattern, dialect):
    assert fault_in(pattern, dialect).endswith(".")
    assert Matcher([Rule(pattern)], dialect).matching(pattern) == []


@pytest.mark.parametrize("dialect", Dialect)
def test_patterns_that_would_stall_a_backtracking_matcher_are_answered(dialect):
    patterns = ["a*" * 30 + "b*a", "*a" * 31 + "?b", "**/a/" * MAX_WILDCARDS + "b"]
    assert not any(fault_in(pattern, dialect) for pattern in patterns)
    matcher = Matcher([Rule(pattern) for pattern in patterns], dialect)
    assert matcher.matching("a" * 4000) == matcher.matching("a/" * 2000 + "a") == []


def test_the_last_rule_by_position_wins_even_without_owners():
    rules = [Rule("*", ("@all",), line=9), Rule("/a/", line=1), Rule("/a/", line=1)]
    matcher = Matcher(rules, GITHUB)
    assert [id(rule) for rule in matcher.matching("a/b")] == [id(rule) for rule in rules]
    assert [id(rule) for rule in matcher.winning("a/b")] == [id(rules[2])]


def test_sections_add_up_and_an_exclusion_holds_for_its_own():
    file = parse(b"* @all\n[Go]\n!/gen/\n*.go @go\n[Docs]\n* @docs\n[GO]\n/x.go @x\n", GITLAB)
    matcher = Matcher(file.rules, GITLAB)
    assert [rule.line for rule in matcher.winning("a.go")] == [1, 4, 6]
    assert [rule.line for rule in matcher.winning("x.go")] == [1, 6, 8]
    assert [rule.line for rule in matcher.winning("gen/a.go")] == [1, 6]
    assert [rule.line for rule in matcher.matching("gen/a.go")] == [1, 3, 4, 6]


def naively_fits(segments, names):
    if not segments or not names:
        return not segments and not names
    if segments[0] == "**" and len(segments) > 1:
        return naively_fits(segments[1:], names) or naively_fits(segments, names[1:])
    return fnmatchcase(names[0], segments[0]) and naively_fits(segments[1:], names[1:])


def naively_matches(pattern, path, dialect):
    segments, names = pattern.strip("/").split("/"), path.split("/")
    last = segments[-1]
    if not pattern.startswith("/") and (dialect == GITLAB or len(segments) == 1):
        segments.insert(0, "**")
    itself, beneath = naively_fits(segments, names), naively_fits([*segments, "**", "*"], names)
    if pattern.endswith("/"):
        return beneath
    return itself or (beneath and dialect == GITHUB and last != "*")


@pytest.mark.parametrize("dialect", Dialect)
def test_the_index_agrees_with_a_naive_matcher(dialect):
    chance = random.Random(4)
    parts = ["a", "b", "ab", "*", "**", "**", "?", "a*", "*b", "a*b", "*a*", "*aba*", "*b?a*b"]
    parts += ["?[ab]", "a[!a]*"] * (dialect == GITLAB)
    names = ["a", "a", "b", "b", "ab", "ba", "aba", "babab", "abaaba"]
    rules = [
        Rule(
            chance.choice(["", "/"])
            + "/".join(chance.choices(parts, k=chance.randint(1, 4)))
            + chance.choice(["", "", "/"])
        )
        for _ in range(300)
    ]
    matcher = Matcher(rules, dialect)
    for _ in range(150):
        path = "/".join(chance.choices(names, k=chance.randint(1, 5)))
        expected = [rule for rule in rules if naively_matches(rule.pattern, path, dialect)]
        assert matcher.matching(path) == expected, path
