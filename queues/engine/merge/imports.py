"""Join a JavaScript import list that both sides of a merge extended."""

import re
from dataclasses import dataclass

_NAMED_IMPORT = re.compile(
    r"""^\ufeff?(?P<statement>import[ \t]+(?P<type>type[ \t]+)?\{(?P<names>[\w\s,$]*)\}"""
    r"""\s*from\s*["'](?P<module>[^"'\n]+)["'];?)""",
    re.MULTILINE,
)


@dataclass(frozen=True)
class _Import:
    text: str
    listed: str

    @property
    def names(self) -> list[str]:
        return [" ".join(name.split()) for name in self.listed.split(",") if name.strip()]

    def extended(self, names: list[str]) -> str:
        """The same statement with more names, in its own layout."""
        body = self.listed.rstrip().removesuffix(",")
        line_start = re.search(r"\r?\n[ \t]*", body)
        separator = "," + (line_start[0] if line_start else " ")
        added = "".join(separator + name for name in names if name not in self.names)
        return self.text.replace(self.listed, body + added + self.listed[len(body) :], 1)


def join_imports(base: str, ours: str, theirs: str) -> tuple[str, str, str]:
    """Give all three versions the joined statement, so that a line merge sees no change there."""
    in_base, in_ours, in_theirs = _imports(base), _imports(ours), _imports(theirs)
    for key in sorted(in_ours.keys() & in_theirs.keys()):
        old, our, their = in_base.get(key), in_ours[key], in_theirs[key]
        if our is None or their is None or not our.names:
            continue
        joined = our.extended(their.names)
        if key not in in_base:
            ours = ours.replace(our.text, joined, 1)
            theirs = re.sub(re.escape(their.text) + r"[ \t]*(\r?\n)?", "", theirs, count=1)
        elif old is not None and set(old.names) <= set(our.names) & set(their.names):
            if our.text == old.text:
                joined = their.text
            base = base.replace(old.text, joined, 1)
            ours = ours.replace(our.text, joined, 1)
            theirs = theirs.replace(their.text, joined, 1)
    return base, ours, theirs


def _imports(source: str) -> dict[tuple[str, bool], _Import | None]:
    """Each module's statement; None where there are several and the match would be a guess."""
    found: dict[tuple[str, bool], _Import | None] = {}
    for match in _NAMED_IMPORT.finditer(source):
        key = (match["module"], bool(match["type"]))
        found[key] = None if key in found else _Import(match["statement"], match["names"])
    return found
