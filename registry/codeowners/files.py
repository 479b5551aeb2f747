"""Finding a repository's CODEOWNERS file, telling its dialect and reading it."""

from registry.codeowners.lines import HEADER, INDENT, words_in
from registry.codeowners.parsing import parse_lines
from registry.codeowners.rules import Dialect, OwnersFile
from registry.codeowners.text import Text
from registry.remotes.tree import Tree

# GitHub's limit, which is applied to both dialects.
SIZE_LIMIT_BYTES = 3 * 1024 * 1024

_GITHUB_ONLY = ".github/CODEOWNERS"
_GITLAB_ONLY = ".gitlab/CODEOWNERS"
_SHARED = ("CODEOWNERS", "docs/CODEOWNERS")
# In the order in which each forge looks.
LOCATIONS = {Dialect.GITHUB: (_GITHUB_ONLY, *_SHARED), Dialect.GITLAB: (*_SHARED, _GITLAB_ONLY)}


class Unreadable(Exception):
    """There is a file, but none of it can be used."""


def read(tree: Tree, dialect: str | None = None) -> OwnersFile | None:
    known = Dialect(dialect) if dialect else _dialect_by_location(tree)
    path = next((p for p in (LOCATIONS[known] if known else _SHARED) if p in tree.files), None)
    if path is None:
        return None
    if not tree.has_file(path):
        raise Unreadable(f"{path} is a link or a submodule, not a regular file.")
    _check_size(tree.size(path), path)
    content = tree.read(path)
    return parse(content, known or _dialect_by_signs(_decode(content, path), tree), path)


def parse(content: bytes, dialect: Dialect, path: str = "CODEOWNERS") -> OwnersFile:
    _check_size(len(content), path)
    dialect, lines = Dialect(dialect), _decode(content, path).lines
    rules, problems = parse_lines(lines, dialect)
    # A stray NUL costs only its own line.
    if any("\0" in line for line in lines) and not any(rule.owners for rule in rules):
        raise Unreadable(f"{path} is binary, not text.")
    return OwnersFile(path, dialect, content, tuple(rules), tuple(problems))


def _check_size(size: int, path: str) -> None:
    if size >= SIZE_LIMIT_BYTES:
        raise Unreadable(f"{path} is too large: it must be under {SIZE_LIMIT_BYTES // 2**20} MiB.")


def _decode(content: bytes, path: str) -> Text:
    try:
        return Text.decode(content)
    except UnicodeDecodeError as error:
        raise Unreadable(f"{path} is binary, or damaged {error.encoding.upper()} text.") from None


def _dialect_by_location(tree: Tree) -> Dialect | None:
    if _GITHUB_ONLY in tree.files:
        return Dialect.GITHUB
    return Dialect.GITLAB if _GITLAB_ONLY in tree.files else None


def _dialect_by_signs(text: Text, tree: Tree) -> Dialect:
    if any(_is_gitlab_only(line.strip(f"{INDENT}\r\n")) for line in text.lines):
        return Dialect.GITLAB
    # Some projects live on GitHub, and only run pipelines on GitLab.
    if ".gitlab-ci.yml" in tree.files and not any(p.startswith(".github/") for p in tree.files):
        return Dialect.GITLAB
    return Dialect.GITHUB


def _is_gitlab_only(line: str) -> bool:
    if header := HEADER.match(line):
        # `[Dd]ocs/` is a GitHub user's mistake, not a header.
        return line[header.end() :][:1] in ("", " ", "\t")
    return any(word.startswith("@@") for word in words_in(line.partition("#")[0])[1:])
