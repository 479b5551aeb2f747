"""`owners who` and `owners lint`: the CODEOWNERS file of this checkout, with no server."""

import os
import posixpath
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from factoryops.cli.checkout.local import Checkout
from factoryops.cli.output import (
    FAULT_FOUND,
    AsJson,
    point_to_explanations,
    print_findings,
    print_json,
    say,
)
from factoryops.errors import CannotRun
from queues.engine.config import read_config
from registry.codeowners import files, linting
from registry.codeowners.matching import Matcher
from registry.codeowners.rules import Dialect, OwnersFile, Rule, counted, distinct, shown
from registry.codeowners.text import as_utf8
from registry.remotes.tree import Tree
from registry.text import decode_text

_LONGEST_PATH = 4096
# How git prints a path with unusual characters, unless it is given -z.
_QUOTED_BY_GIT = re.compile(rb'"((?>[^"\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})++)"')

DialectOption = Annotated[
    Dialect | None,
    typer.Option(case_sensitive=False, help="Whose rules apply, if not the ones detected."),
]


def who(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="PATH...", help="They need not exist.")
    ] = None,
    from_stdin: Annotated[
        bool, typer.Option("--stdin", help="Read paths, one a line or separated by NUL.")
    ] = False,
    dialect: DialectOption = None,
    as_json: AsJson = False,
) -> None:
    """Say who owns each path, and by which line of CODEOWNERS."""
    if not paths and not from_stdin:
        raise CannotRun("Give at least one path, or --stdin.")
    checkout = Checkout.here()
    tree = checkout.working_tree()
    file = _owners_file(tree, dialect)
    matcher = Matcher(file.rules, file.dialect)
    given = [*(paths or ()), *(_paths_on_stdin() if from_stdin else ())]
    asked = [as_utf8(path) for path in _from_root(given, checkout.root, tree)]
    if bad_lines := sorted({problem.line for problem in file.problems}):
        count = counted(len(bad_lines), "bad line")
        warning = f"{file.path} has {count}, starting at line {bad_lines[0]}."
        say(("warning: ", "yellow"), warning, " Run `factoryops owners lint`.", stderr=True)
    if as_json:
        results = [_result(path, matcher, file) for path in asked]
        print_json({"results": results, "file": file.path, "dialect": file.dialect})
    else:
        # Not through `say`, which takes too long for every file of a repository.
        sys.stdout.writelines(f"{line}\n" for path in asked for line in _told(path, matcher, file))
        sys.stdout.flush()


def lint(dialect: DialectOption = None, as_json: AsJson = False) -> None:
    """Find bad lines, rules that never apply, and files that nobody owns."""
    tree = Checkout.here().working_tree()
    file = _owners_file(tree, dialect)
    paths = map(as_utf8, tree.files)
    problems = [*file.problems, *linting.lint(file.rules, file.dialect, paths)]
    findings: list[dict[str, Any]] = [
        {
            "code": problem.code,
            "severity": problem.severity,
            "path": file.path,
            "line": problem.line or None,
            "message": problem.message,
            "hint": problem.hint,
        }
        for problem in problems
    ]
    counts = Counter(problem.severity for problem in problems)
    if as_json:
        print_json({"findings": findings, "file": file.path, "dialect": file.dialect})
    else:
        print_findings(findings)
        point_to_explanations(findings)
        tally = ", ".join(counted(counts[kind], kind) for kind in ("error", "warning"))
        scope = f"{counted(len(file.rules), 'rule')} against {counted(len(tree.files), 'file')}"
        say(f"Checked {file.path} in the {file.dialect} dialect, {scope}: {tally}.")
    if counts["error"]:
        raise typer.Exit(FAULT_FOUND)


def _owners_file(tree: Tree, dialect: str | None) -> OwnersFile:
    dialect = dialect or read_config(tree).owners.dialect
    try:
        file = files.read(tree, dialect)
    except files.Unreadable as error:
        hint = "Replace it with a plain text file."
        raise CannotRun(str(error), hint, "unreadable_codeowners") from None
    if file is None:
        forges = [Dialect(dialect)] if dialect else list(Dialect)
        places = dict.fromkeys(place for forge in forges for place in files.LOCATIONS[forge])
        message = f"There is no CODEOWNERS file{f' for {dialect}' * bool(dialect)} here."
        raise CannotRun(message, f"Add one of {', '.join(places)}.", "no_codeowners")
    return file


def _paths_on_stdin() -> list[str]:
    listed = sys.stdin.buffer.read()
    try:
        # A list from `git … -z` that begins with a path of one letter would pass for UTF-16.
        if not listed[:1].isascii():
            listed = decode_text(listed, "surrogateescape").text.encode(errors="surrogateescape")
    except UnicodeError:
        raise CannotRun("Standard input is not text.", "Give one path a line.") from None
    paths = listed.split(b"\0") if b"\0" in listed else map(_unquoted, listed.splitlines())
    return [os.fsdecode(path) for path in paths if path.strip()]


def _unquoted(line: bytes) -> bytes:
    if quoted := _QUOTED_BY_GIT.fullmatch(line):
        return quoted[1].decode("unicode_escape").encode("latin-1")
    return line


def _from_root(given: Iterable[str], root: Path, tree: Tree) -> Iterator[str]:
    """Each path as the repository spells it. A directory ends with a slash, and the root is ""."""
    here, top = os.getcwd(), posixpath.join(root, "")
    for path in given:
        if not path:
            raise CannotRun("A path is empty.")
        full = posixpath.normpath(posixpath.join(here, path))
        if not f"{full}/".startswith(top):
            full = _through_links(full, root)
        inside = full[len(top) :]
        is_directory = path.endswith("/") or (inside not in tree.files and os.path.isdir(full))
        yield f"{inside}/" if inside and is_directory else inside


def _through_links(full: str, root: Path) -> str:
    """The way to the checkout may hold links. Those inside it are files, and are not followed."""
    for above in [*reversed(Path(full).parents), Path(full)]:
        if (real := Path(os.path.realpath(above))).is_relative_to(root):
            return str(real / Path(full).relative_to(above))
    message = f"{shown(full)} is outside this checkout."
    raise CannotRun(message, "Paths start at the current directory.", "outside_checkout")


def _result(path: str, matcher: Matcher, file: OwnersFile) -> dict[str, Any]:
    rules = _deciding(path, matcher, file)
    return {
        "path": path or "./",
        "owners": _owners_of(rules),
        "rules": [
            {
                "pattern": rule.written,
                "file": file.path,
                "line": rule.line,
                "owners": rule.owners,
                "section": rule.section,
                "approvals": rule.approvals,
                "optional": rule.is_optional,
            }
            for rule in rules
        ],
    }


def _told(path: str, matcher: Matcher, file: OwnersFile) -> Iterator[str]:
    rules = _deciding(path, matcher, file)
    owners = " ".join(_owners_of(rules)) or ("no owner" if rules else "no owner, no rule matches")
    yield f"{shown(path or './', _LONGEST_PATH)}: {owners}"
    for rule in rules:
        notes = [f"[{rule.section}]"] * bool(rule.section) + ["optional"] * rule.is_optional
        notes += [f"{rule.approvals} approvals"] * (rule.approvals > 1)
        text = " ".join([rule.written, *rule.owners])
        yield f"  {file.path}:{rule.line}  {text}  {', '.join(notes)}".rstrip()


def _deciding(path: str, matcher: Matcher, file: OwnersFile) -> list[Rule]:
    """With the exclusions, since they too are the reason for an answer."""
    return [file.rules[at] for at in sorted(matcher.deciding(matcher.positions(path)).values())]


def _owners_of(rules: Iterable[Rule]) -> tuple[str, ...]:
    return distinct(owner for rule in rules for owner in rule.owners)
