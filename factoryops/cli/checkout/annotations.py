"""Findings as GitHub Actions workflow commands, which show beside the lines of a pull request."""

from queues.engine.findings import Finding, printable

_LEVELS = {"error": "error", "warning": "warning", "info": "notice"}
_IN_TEXT = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A", ":": "%3A", ",": "%2C"})


def annotation(finding: Finding) -> str:
    given = {"file": finding.path, "line": finding.line, "title": finding.code}
    properties = (f"{k}={printable(str(v)).translate(_IN_PROPERTY)}" for k, v in given.items() if v)
    text = printable(f"{finding.message}\n{finding.hint}".strip()).translate(_IN_TEXT)
    return f"::{_LEVELS[finding.severity]} {','.join(properties)}::{text}"
