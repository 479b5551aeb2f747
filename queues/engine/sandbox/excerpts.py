"""Pick from a failed command's output the lines that hold the cause.

Tools print it in the middle, and end with counters or usage text. The whole log is kept elsewhere.
"""

import re
from collections.abc import Iterator, Sequence

_MOST_LINES = 20
_LINES_PER_CAUSE = 9
_LINES_WITHOUT_CAUSE = 12
_LONGEST_LINE = 300
_GAP = "[…]"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


# Where a tool begins to report one fault. A bare "Error:" is not enough: passing tests log that.
_CAUSE = _any_of(
    r".*\berror TS\d+:",  # tsc
    r"\S+\.\w+:\d+:\d+: (?!warning|note)",  # go, gcc, ruff and the like
    r"\S+:\d+: error\b",  # mypy, javac
    r"error\[E\d+\]|error: (?!could not compile|test failed)|thread '.*panicked at",  # cargo
    r"\s*--- FAIL: |panic: ",  # go test
    r"_{3,} .+ _{3,}$|E {3}|> {3}",  # pytest
    r"\s*not ok \d(?!.*# TODO)|\s*✖ (?!failing tests|\d+ problem)",  # node's test runner
    r"(# )?(file://)?/\S+:\d+$",  # an exception that node did not catch
    r"\s*FAIL +\S|\s*● (?!Console)",  # vitest, jest
    r"\S.* ━{10}",  # Biome
    r".*\bERR_PNPM_(?!RECURSIVE)",
    r"npm (error|ERR!) (code E|Missing script)",
)
# Where the report of a fault has ended.
_OTHER_SUBJECT = _any_of(
    r"\s*([✓✔]|ok\s|# Subtest|warning\b|⎯|={5}|-{5})",
    r"\?\s|FAIL\t|failures:|goroutine \d|Traceback:",
)
_NPM_USAGE = re.compile(
    r"^npm (?:error|ERR!) .*\nnpm (?:error|ERR!) *\nnpm (?:error|ERR!) Usage:\n"
    r"(?:npm (?:error|ERR!).*\n?)*",
    re.MULTILINE,
)
_NOISE = _any_of(
    r"(npm (error|ERR!))?\s*$|npm (error|ERR!) A complete log|npm notice",
    # Stack frames.
    r"#? {4,}at |\s+\d+: \S.*::|stack backtrace:|.*\(node:\S+\)$",
    # Counters, and what TAP says of every test.
    r"[#ℹ] (tests|suites|pass|fail|cancelled|skipped|todo|duration_ms) [\d.]+$|1\.\.\d+$",  # noqa: RUF001
    r"\s*(---|\.\.\.|(duration_ms|failureType|type): \S+)$",
    r"\?\s.*\[no test files\]",
)


def excerpt(output: str) -> str:
    lines = [line[:_LONGEST_LINE].rstrip() for line in _NPM_USAGE.sub("", output).splitlines()]
    lines = [line for line in lines if not _NOISE.match(line)]
    chosen: set[int] = set()
    for report in _reports(lines):
        if len(chosen) + len(report) > _MOST_LINES:
            break
        chosen.update(report)
    # An earlier step may have printed what looks like a cause, so the very end is always quoted.
    ending = 2 if chosen else _LINES_WITHOUT_CAUSE
    chosen.update(range(len(lines))[-ending:])
    quoted: list[str] = []
    for at in sorted(chosen):
        if quoted and at - 1 not in chosen:
            quoted.append(_GAP)
        quoted.append(lines[at])
    return "\n".join(quoted)


def _reports(lines: Sequence[str]) -> Iterator[range]:
    """The lines of each fault. One that a summary repeats counts once."""
    seen = set()
    for start, line in enumerate(lines):
        if line in seen or not _CAUSE.match(line):
            continue
        seen.add(line)
        # Beneath a heading of pytest's comes the test's source, and its fault is marked further on.
        limit = min(len(lines), start + (1 if line.startswith("___") else _LINES_PER_CAUSE))
        ends = (at for at in range(start + 1, limit) if _ends_report(lines[at]))
        yield range(start, next(ends, limit))


def _ends_report(line: str) -> bool:
    return bool(_CAUSE.match(line) or _OTHER_SUBJECT.match(line))
