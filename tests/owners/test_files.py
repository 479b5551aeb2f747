"""Finding, parsing, linting and writing CODEOWNERS files."""

import gzip
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from registry.codeowners.files import SIZE_LIMIT_BYTES, Unreadable, parse, read
from registry.codeowners.linting import lint
from registry.codeowners.rules import Dialect, Rule
from registry.codeowners.writing import render, rewrite
from tests.support.trees import tree_of

GITHUB, GITLAB = Dialect
REAL = Path(__file__).parents[3] / "shared" / "data" / "owners"
needs_real_files = pytest.mark.skipif(not REAL.exists(), reason="needs ../shared/data/owners")

SAVED_AS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
}


def owners_by_line(file):
    return {rule.line: " ".join(rule.owners) for rule in file.rules}


def bad_lines(file):
    assert all((p.code, p.severity) == ("invalid_rule", "error") for p in file.problems)
    assert all(p.message.startswith(f"Line {p.line}: ") for p in file.problems)
    return [problem.line for problem in file.problems]


def linted(text, paths, dialect=GITHUB):
    return lint(parse(text.encode(), dialect).rules, dialect, paths.split())


@pytest.mark.parametrize("dialect", Dialect)
@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_the_way_a_file_was_saved_changes_nothing_and_is_kept(save, dialect):
    file = parse(save("* @all\n\n# Notes\n /é/   @Web @web a@b.example  # why\n/z @z"), dialect)
    assert file.problems == ()
    assert file.rules == (
        Rule("*", ("@all",), 1),
        Rule("/é/", ("@Web", "a@b.example"), 4),
        Rule("/z", ("@z",), 5),
    )
    assert rewrite(file, {1: None, 4: ["@a", "@b"], 5: ["@y"]}) == save(
        "\n# Notes\n /é/   @a @b  # why\n/z @y"
    )


def test_github_skips_a_bad_line_and_applies_the_rest():
    content = b"/a @a # @no\n/b team\n[Docs]\n/c\n/d @a,@b\n/caf\xe9 @a\n/e @a # \xe9\n/\0 @a\n"
    file = parse(content + b"/f @@owner\n/g @" + b"g" * 255, GITHUB)
    assert owners_by_line(file) == {1: "@a", 4: "", 7: "@a"}
    assert bad_lines(file) == [2, 3, 5, 6, 8, 9, 10]
    assert rewrite(file, {7: ["@b"]}) == file.content.replace(b"/e @a", b"/e @b")


def test_gitlab_drops_only_the_bad_owner_and_reads_comments():
    text = (
        "/a @a team @g/s/t @@Maintainers\n/b @a # ask @b.\n/c\n[S] @s\n/d # why\n/e @a,@b\n!/f @a"
    )
    file = parse(text.encode(), GITLAB)
    assert owners_by_line(file) == {
        1: "@a @g/s/t @@Maintainers",
        2: "@a @b",
        3: "",
        5: "",
        6: "@a @b",
        7: "",
    }
    assert bad_lines(file) == [1, 3, 5, 6]


def test_gitlab_sections_merge_and_give_their_defaults():
    text = "^[Web app] @web\n/a\n^[Go][0] @go\n/b\n[Oops\n/c\n[WEB APP][2] @ui\n/d\n[Db][x]\n!/e\n"
    file = parse(text.encode(), GITLAB)
    assert file.rules == (
        Rule("/a", ("@web",), 2, "Web app", 2),
        Rule("/b", ("@go",), 4, "Go", is_optional=True),
        Rule("/c", ("@go",), 6, "Go", is_optional=True),
        Rule("/d", ("@ui",), 8, "Web app", 2),
        Rule("/e", (), 10, "Db", is_exclusion=True),
    )
    assert bad_lines(file) == [5, 9]


@pytest.mark.parametrize("dialect", Dialect)
def test_any_text_gives_safe_and_bounded_values_that_survive_writing(dialect):
    chance = random.Random(4)
    pieces = [*"ab/*?[]^!#\\ \t\r\0\x1b\x85\u2028\udcff@.,9", " @a", " @b/c", "[S]", "9" * 5000]
    pieces += ["\n"] * 4 + ["\n/x @x", "\n[T][2] @t\n"]
    for _ in range(400):
        text = "* @all\n" + "".join(chance.choices(pieces, k=30))
        file = parse(text.encode(errors="surrogateescape"), dialect)
        told = [part for p in file.problems for part in (p.message, p.hint, p.subject)]
        told += [part for r in file.rules for part in (r.pattern, r.section, *r.owners)]
        assert all(part.isprintable() and len(part) <= 1024 for part in told)
        assert len({p.subject for p in file.problems}) == len(file.problems)

        fresh = parse(render(file.rules, dialect, heading="Exported\n/a @a"), dialect)
        assert [replace(r, line=0) for r in fresh.rules] == [replace(r, line=0) for r in file.rules]

        assert rewrite(file, {}) == file.content
        choices = [(), ("@a",), ("@new", "new@b.example")]
        new = {r.line: () if r.is_exclusion else chance.choice(choices) for r in file.rules}
        changed = parse(rewrite(file, {**new, 1: ("@all",)}), dialect)
        assert changed.rules[1:] == tuple(replace(r, owners=new[r.line]) for r in file.rules[1:])


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (b"#" * SIZE_LIMIT_BYTES, "too large"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        ("* @all".encode("utf-16")[:-1], "damaged UTF-16"),
    ],
    ids=["large", "binary", "cut"],
)
def test_a_file_that_cannot_be_used_says_why(content, why):
    with pytest.raises(Unreadable, match=why):
        parse(content, GITHUB)


def test_a_link_is_not_followed(tmp_path):
    tree = tree_of(tmp_path, {"CODEOWNERS": "* @all"})
    with pytest.raises(Unreadable, match="not a regular file"):
        read(tree.edit({".github/CODEOWNERS": tree.store(b"../CODEOWNERS", "120000")}))


@pytest.mark.parametrize(
    ("paths", "text", "asked", "expected"),
    [
        ("CODEOWNERS .github/CODEOWNERS", "[Docs]", None, (".github/CODEOWNERS", GITHUB)),
        ("CODEOWNERS .github/CODEOWNERS", "", "gitlab", ("CODEOWNERS", GITLAB)),
        ("docs/CODEOWNERS .gitlab/CODEOWNERS", "", None, ("docs/CODEOWNERS", GITLAB)),
        ("CODEOWNERS docs/CODEOWNERS", "[Dd]ocs/ @a", None, ("CODEOWNERS", GITHUB)),
        ("CODEOWNERS", "\ufeff^[Docs][2]\r\n", None, ("CODEOWNERS", GITLAB)),
        ("CODEOWNERS", "* @@owner", None, ("CODEOWNERS", GITLAB)),
        ("CODEOWNERS .gitlab-ci.yml", "", None, ("CODEOWNERS", GITLAB)),
        ("CODEOWNERS .gitlab-ci.yml .github/a.yml", "", None, ("CODEOWNERS", GITHUB)),
        (".gitlab/CODEOWNERS", "", "github", None),
        ("src/CODEOWNERS", "", None, None),
    ],
)
def test_the_file_and_its_dialect_are_found(tmp_path, paths, text, asked, expected):
    file = read(tree_of(tmp_path, dict.fromkeys(paths.split(), text)), asked)
    assert (file and (file.path, file.dialect)) == expected


def test_lint_finds_dead_and_shadowed_rules_under_stable_subjects():
    text = "/old/ @a\n/src/a.py @a\n/src/ @b\n/src/ @c\n/src/ @d\n"
    problems = linted(text, "src/a.py")
    assert [(p.code, p.severity, p.line) for p in problems] == [
        ("dead_pattern", "warning", 1),
        *(("shadowed_rule", "warning", line) for line in (2, 3, 4)),
    ]
    assert "`/src/` on line 5" in problems[1].message
    subjects = [problem.subject for problem in problems]
    assert len(set(subjects)) == 4
    assert [problem.subject for problem in linted(f"# New\n\n{text}", "src/a.py")] == subjects


def test_lint_leaves_the_line_out_where_there_is_none():
    problems = lint([Rule("/old/"), Rule("/a"), Rule("a")], GITHUB, ["a"])
    assert [problem.message for problem in problems] == [
        "`/old/` matches no file.",
        "`/a` never applies: it is overridden by `a`.",
    ]


def test_lint_keeps_to_sections_and_exclusions():
    text = "*.go @a\n[Go]\n!gen/\n!/gen/\n/gen/a.go @b\n*.go @c\n/gen @d\n"
    shadowed, dead = linted(text, "gen/a.go b.go", GITLAB)
    assert (shadowed.line, dead.line) == (5, 7)
    assert "`!gen/` on line 3" in shadowed.message
    assert "directory" in dead.hint


def test_lint_groups_unowned_files_but_not_deliberate_ones():
    paths = "top lib/a/x lib/b/y src/own src/other vendor/z"
    assert [p.message for p in linted("/src/own @a\n/vendor/\n", paths)] == [
        "No rule covers 1 file in the root: top.",
        "No rule covers 2 files in `lib/`: a/x, b/y.",
        "No rule covers 1 file in `src/`: other.",
    ]
    (problem,) = linted("* @all\n/top @a\n/src/ @a\n!/vendor/\n", paths, GITLAB)
    assert (problem.code, problem.severity) == ("unowned_paths", "info")
    assert problem.message == "Only a catch-all rule covers 2 files in `lib/`: a/x, b/y."


def test_lint_makes_odd_file_names_safe():
    (problem,) = lint([], GITHUB, ["\x1b[2J\udcff"])
    assert problem.message.isprintable()


def real(name, dialect):
    file = parse((REAL / name / "CODEOWNERS").read_bytes(), dialect)
    paths = gzip.decompress((REAL / name / "paths.txt.gz").read_bytes()).decode().splitlines()
    assert file.problems == ()
    return file.rules, lint(file.rules, dialect, paths)


@needs_real_files
def test_the_rot_in_a_real_github_file():
    rules, problems = real("dd-trace-js", GITHUB)
    codes = Counter(problem.code for problem in problems)
    assert (len(rules), codes["dead_pattern"], codes["shadowed_rule"]) == (459, 2, 9)
    assert sum(int(p.message.split()[3]) for p in problems if p.code == "unowned_paths") == 6


@needs_real_files
def test_the_sections_of_a_real_gitlab_file():
    rules, problems = real("gitlab-runner", GITLAB)
    assert len({rule.section for rule in rules} - {""}) == 4
    hosted = [rule.owners for rule in rules if rule.section == "Hosted Runners"]
    assert hosted == [("@gitlab-org/production-engineering/runners-platform",)] * 3
    rot = [(problem.code, problem.line) for problem in problems if problem.line]
    assert rot == [("dead_pattern", line) for line in (24, 29, 30, 31)]


def test_rewriting_gitlab_leaves_no_way_back_for_the_old_owner():
    file = parse(b"[Docs] @old\n/a\n/b  @x # ask @old\n/c @x\n/d\n", GITLAB)
    assert rewrite(file, {2: ["@new"], 3: ["@x"], 4: [], 5: ["@old"]}) == (
        b"[Docs] @old\n/a @new\n/b  @x # ask \n/c # no owner\n/d @old\n"
    )


@pytest.mark.parametrize("change", [{1: ["@a\n* @b"]}, {1: ["team"]}, {2: None}, {0: None}])
def test_rewriting_refuses_what_is_no_owner_or_no_rule(change):
    with pytest.raises(ValueError, match=r"not an owner|no rule"):
        rewrite(parse(b"* @all\n# Notes\n", GITHUB), change)


def test_rendering_puts_rules_without_a_section_first():
    rules = [Rule("/a/", ("@a",), 0, "Docs", 2, is_optional=True), Rule("*", ("@all",))]
    assert render(rules, GITLAB, heading="Hi") == b"# Hi\n\n* @all\n\n^[Docs][2]\n/a/ @a\n"


@pytest.mark.parametrize(
    ("rule", "dialect"),
    [
        (Rule("/a\n/b"), GITHUB),
        (Rule("/a", is_exclusion=True), GITHUB),
        (Rule("/a", section="Docs"), GITHUB),
        (Rule("/a", approvals=2), GITLAB),
        (Rule("/a", ("@a",), section="A]\n* @b\n[B"), GITLAB),
    ],
)
def test_rendering_refuses_what_would_read_back_otherwise(rule, dialect):
    with pytest.raises(ValueError, match="cannot"):
        render([rule], dialect, heading="")
