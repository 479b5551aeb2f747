"""Line up Go's fields, constants and keys afresh, since the longest of them sets the columns."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from tree_sitter import Node as Syntax
from tree_sitter import Query, QueryCursor

from queues.engine.merge.formats import grammars

_ROWS = "[(field_declaration) (const_spec) (var_spec) (keyed_element)] @row"
_CELL_FIELDS = ("type", "tag")

# The cells of each line, by its number.
_Table = dict[int, list[str]]


def aligned(result: str, sides: Sequence[str]) -> str:
    """Only tables that both sides have aligned as we would, since gofmt has further rules."""
    disputed = set()
    for side in sides:
        lines = side.split("\n")
        for table in _tables(side):
            if any(lines[number] != line for number, line in _padded(table).items()):
                disputed |= {lines[number] for number in table}
    lines = result.split("\n")
    for table in _tables(result):
        if disputed.isdisjoint(lines[number] for number in table):
            for number, line in _padded(table).items():
                lines[number] = line
    return "\n".join(lines)


def _tables(text: str) -> Iterator[_Table]:
    source = text.encode(errors="surrogateescape")
    lines, root = source.split(b"\n"), grammars.parse("go", source)
    rows = QueryCursor(Query(grammars.language("go"), _ROWS)).captures(root).get("row", [])
    table: _Table = {}
    last_number, last_indent = -1, -1
    for row in sorted(rows, key=lambda row: row.start_byte):
        number, indent = row.start_point
        is_spread = row.end_point.row > number
        if lines[number][:indent].strip() or (is_spread and row.type == "keyed_element"):
            continue
        between = lines[last_number + 1 : number]
        if indent != last_indent or not all(line.lstrip().startswith(b"//") for line in between):
            yield table
            table = {}
        cuts = [0, *_cuts(row), None]
        cells = (lines[number][start:end] for start, end in pairwise(cuts))
        table[number] = [cell.decode(errors="surrogateescape").rstrip(" ") for cell in cells]
        last_number, last_indent = number, indent
    yield table


def _cuts(row: Syntax) -> list[int]:
    """The columns at which its cells begin, but for the first."""
    if row.type == "keyed_element":
        starts = row.children[-1:]
    else:
        fields = [row.child_by_field_name(name) for name in _CELL_FIELDS]
        has_name = row.child_by_field_name("name") is not None
        starts = [c for c in row.children if c.type == "=" or c in fields[not has_name :]]
    if (after := row.next_named_sibling) and after.type == "comment":
        starts = [*starts, after]
    return [
        start.start_point.column for start in starts if start.start_point.row == row.start_point.row
    ]


def _padded(table: _Table) -> dict[int, str]:
    """A column runs on for as long as each line has another cell after it."""
    rows = {number: list(cells) for number, cells in table.items()}
    for column in range(max(map(len, rows.values()), default=0)):
        for goes_on, run in groupby(rows.values(), key=lambda cells: len(cells) > column + 1):
            block = list(run) if goes_on else []
            width = max((len(cells[column]) for cells in block), default=0)
            for cells in block:
                cells[column] = cells[column].ljust(width + 1)
    return {number: "".join(cells) for number, cells in rows.items()}
