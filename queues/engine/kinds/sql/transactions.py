"""How each tool cuts a file into queries, and whether it sends them in a transaction."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from queues.engine.kinds.sql.atlas import SUM_FILE
from queues.engine.proof.replay.protocol import Script, Transaction
from registry import globs
from registry.remotes.tree import Tree

Reader = Callable[[str, str], Script]

# goose, sql-migrate and dbmate keep both ways in one file.
_WAY = re.compile(
    r"^[ \t]*--[ \t]*(?:\+(?:goose|migrate)[ \t]+|migrate:)(up|down)\b.*$", re.I | re.M
)
_GOOSE = re.compile(r"^[ \t]*--[ \t]*\+goose\b(.*)", re.MULTILINE)
_SQL_MIGRATE = re.compile(r"^-- \+migrate (.*)", re.MULTILINE)
_DBMATE = re.compile(r"^--\s*migrate:(up|down)\b(.*)", re.MULTILINE)
_GOOSE_WORDS = (
    *("up", "down", "statementbegin", "statementend"),
    *("no transaction", "envsub on", "envsub off"),
)
_ENDS_STATEMENT = re.compile(r"^(?:(?!\s--|^--).)*;\s*(?:\s--.*)?$")
_ATLAS_NO_TRANSACTION = re.compile(r"^-- ?atlas:txmode none\b", re.MULTILINE)
_FLYWAY_NO_TRANSACTION = re.compile(
    r"(?:CREATE|DROP)(?: UNIQUE)? INDEX CONCURRENTLY|VACUUM|ALTER SYSTEM|DISCARD ALL"
    r"|REINDEX (?:VERBOSE )?(?:SCHEMA|DATABASE|SYSTEM)|PRAGMA FOREIGN_KEYS"
    r"|(?:CREATE|DROP) (?:DATABASE|TABLESPACE|SUBSCRIPTION)"
)
_FLYWAY_LEEWAY = re.compile(rb"mixed\W{1,9}true|execute[-_]?in[-_]?transaction\W{1,9}false", re.I)
_FLYWAY_SETTINGS = re.compile(
    r"(^|/)(flyway[^/]*\.(conf|toml)|application[^/]*\.(properties|ya?ml)|pom\.xml|build\.gradle"
    r"(\.kts)?)$"
)
_NOT_CODE = re.compile(r"--[^\n]*|/\*.*?\*/|'[^']*'|(\$\w*\$).*?\1", re.DOTALL)


class Refused(Exception):
    """The tool would stop at this file before it ran any of it. It has a message and a hint."""


def reader_for(tree: Tree, texts: Mapping[str, str], *, is_flyway: bool) -> Reader:
    """The tool of a folder is told from most of its files."""
    if is_flyway:
        return partial(_flyway, tree)
    for mark, reader in _MARKED_READERS:
        if 2 * sum(bool(mark.search(text)) for text in texts.values()) > len(texts):
            return reader
    if any(globs.join(globs.parent(path), SUM_FILE) in tree.files for path in texts):
        return _atlas
    return _by_itself


def way_up(sql: str) -> str:
    _preamble, *rest = _WAY.split(sql)
    sections = zip(rest[::2], rest[1::2], strict=True)
    return "\n".join(text for way, text in sections if way.lower() == "up") if rest else sql


def _by_itself(path: str, sql: str) -> Script:
    for mark, reader in _MARKED_READERS:
        if mark.search(sql):
            return reader(path, sql)
    # golang-migrate sends the file as one query.
    transaction = Transaction.NONE if path.endswith(".up.sql") else Transaction.IF_POSSIBLE
    return Script(path, [way_up(sql)], transaction)


def _goose(path: str, sql: str) -> Script:
    said = []
    for found in _GOOSE.finditer(sql):
        said.append(word := found[1].strip().lower())
        if found[0][0].isspace() or word not in _GOOSE_WORDS:
            hint = "Start it at the beginning of its line, and check its spelling."
            raise Refused(f"has `{found[0].strip():.80}`, which goose does not accept.", hint)
    if said.count("up") != 1:
        raise Refused("needs exactly one `-- +goose Up`.", "Put that line before its SQL.")
    _refuse_preamble(sql, "goose")
    transaction = Transaction.NONE if "no transaction" in said else Transaction.ONE
    return Script(path, list(_by_lines(way_up(sql), _GOOSE, "goose")), transaction)


def _sql_migrate(path: str, sql: str) -> Script:
    ups = [words for line in _SQL_MIGRATE.findall(sql) if (words := line.split())[:1] == ["Up"]]
    if not ups:
        raise Refused("has no `-- +migrate Up`.", "Put that line before its SQL.")
    transaction = Transaction.NONE if "notransaction" in ups[0] else Transaction.ONE
    return Script(path, list(_by_lines(way_up(sql), _SQL_MIGRATE, "migrate")), transaction)


def _by_lines(sql: str, annotation: re.Pattern[str], tool: str) -> Iterator[str]:
    """A statement ends with a line that ends in a semicolon, whatever stands in quotes."""
    lines: list[str] = []
    is_block = False
    for line in sql.replace("\r\n", "\n").split("\n"):
        found = annotation.match(line)
        word = found[1].strip().lower() if found else ""
        is_block = word == "statementbegin" or (is_block and word != "statementend")
        lines += [] if found else [line]
        if word == "statementend" or (not is_block and _ENDS_STATEMENT.match(line)):
            yield "\n".join(lines)
            lines = []
    if _holds_sql(lines):
        hint = f"End it with a semicolon, or with `-- +{tool} StatementEnd`."
        raise Refused("has a last statement that does not end.", hint)


def _dbmate(path: str, sql: str) -> Script:
    options = dict(reversed(_DBMATE.findall(sql)))
    if missing := next((way for way in ("up", "down") if way not in options), None):
        message = f"has no `-- migrate:{missing}`, and dbmate needs both ways."
        raise Refused(message, "Add that line, even with no SQL after it.")
    _refuse_preamble(sql, "dbmate")
    is_bare = "transaction:false" in options["up"]
    return Script(path, [way_up(sql)], Transaction.NONE if is_bare else Transaction.ONE)


_MARKED_READERS = ((_GOOSE, _goose), (_SQL_MIGRATE, _sql_migrate), (_DBMATE, _dbmate))


def _refuse_preamble(sql: str, tool: str) -> None:
    if _holds_sql(_WAY.split(sql)[0].splitlines()):
        message = f"has text before the line that starts the way up, which {tool} refuses."
        raise Refused(message, "Move it below that line, or make it a comment with `--`.")


def _holds_sql(lines: list[str]) -> bool:
    return any(line.strip() and not line.strip().startswith("--") for line in lines)


def _atlas(path: str, sql: str) -> Script:
    is_bare = _ATLAS_NO_TRANSACTION.search(sql)
    return Script(path, [way_up(sql)], Transaction.SPLIT if is_bare else Transaction.ONE)


def _flyway(tree: Tree, path: str, sql: str) -> Script:
    """It leaves the transaction out for what cannot run in one, but not for a mixture."""
    statements = (" ".join(text.upper().split()) for text in _NOT_CODE.sub("", sql).split(";"))
    are_bare = {bool(_FLYWAY_NO_TRANSACTION.match(text)) for text in statements if text}
    if _allows_mixture(tree, [f"{path}.conf"]) or are_bare == {True}:
        return Script(path, [sql], Transaction.SPLIT)
    if True not in are_bare:
        return Script(path, [sql], Transaction.ONE)
    if _allows_mixture(tree, list(filter(_FLYWAY_SETTINGS.search, tree.files))):
        return Script(path, [sql], Transaction.SPLIT)
    raise Refused(
        "mixes statements that need a transaction with some that cannot run in one, which Flyway "
        "refuses.",
        f"Split it in two, or put `executeInTransaction=false` into {path}.conf.",
    )


def _allows_mixture(tree: Tree, settings: list[str]) -> bool:
    contents = tree.read_many(list(filter(tree.has_file, settings)))
    return any(map(_FLYWAY_LEEWAY.search, contents.values()))
