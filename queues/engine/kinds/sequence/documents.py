"""Numbered documents, such as ADRs and RFCs, and the places where one states its own number."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from registry.remotes.tree import Tree

_NAME = re.compile(
    r"(?P<before>[A-Za-z]{0,10}[-_ ]?)(?P<number>[0-9]{1,6})(?P<after>(?:[-_ ].*|\.\D.*)?)"
)
_DATED = re.compile(r"[0-9]{4}[-_.][0-9]{2}[-_.][0-9]{2}")
_TEMPLATE = re.compile(r"[A-Z]*[-_ ]?[0-9]+[-_ ](adr[-_]|rfc[-_])?template(\.\w+)?", re.IGNORECASE)
TEXT_ENDINGS = (".md", ".mdx", ".markdown", ".rst", ".adoc", ".txt")

_FRONT_MATTER = re.compile(
    r"\A\ufeff?(---|\+\+\+)[ \t]*\r?\n.*?^\1[ \t]*\r?$", re.DOTALL | re.MULTILINE
)
_OWN_KEY = re.compile(
    r"^(?:id|number|adr|rfc|title|slug|permalink|weight|order|nav_order|sidebar_(?:position|label))"
    r"[ \t]*[:=].*",
    re.IGNORECASE | re.MULTILINE,
)
# At the start of a title or a value. Further on, as in "Use OAuth 2", it is something else.
_OWN_NUMBER = re.compile(
    r"(?:\w+[ \t]*[:=])?"
    r"(?:\W*(?:adrs?|rfcs?|decisions?|record|docs?|no|(?-i:[A-Z]+)(?=-))(?![a-z]))*"
    r"[\W_]*([0-9]{1,9})(?![0-9]|\.[0-9]|-[0-9]{2}-)",
    re.IGNORECASE,
)
_TITLE = re.compile(r"^\ufeff?[#=] .*|^\S.*(?=\r?\n={3,}[ \t]*\r?$)", re.MULTILINE)


@dataclass
class Document:
    """A text, or a folder, with whatever else has its number: translations and pictures."""

    before: str
    number: str
    title: str
    paths: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.before + self.number + self.title

    @property
    def value(self) -> int:
        return int(self.number)


def entry_of(path: str, folder: str) -> re.Match[str] | None:
    """How the name directly beneath the folder is numbered."""
    rest = path if folder == "." else path.removeprefix(f"{folder}/")
    name = rest.partition("/")[0]
    if (rest == path and folder != ".") or _DATED.match(name) or _TEMPLATE.fullmatch(name):
        return None
    return _NAME.fullmatch(name)


def read(tree: Tree, folder: str) -> dict[str, Document]:
    found: dict[str, Document] = {}
    others = []
    for path in tree.files:
        if entry := entry_of(path, folder):
            stem = re.sub(r"(\.[a-z]{2}(?:[-_][A-Za-z]{2,4})?)?\.\w+$", "", entry["after"])
            is_folder = not path.endswith(entry[0])
            document = Document(
                entry["before"], entry["number"], entry["after"] if is_folder else stem
            )
            if path.lower().endswith(TEXT_ENDINGS):
                found.setdefault(document.name, document).paths.append(path)
            else:
                others.append((document, path))
    by_value: dict[int, list[Document]] = defaultdict(list)
    for name, document in sorted(found.items()):
        # 0002-queues-appendix is a part of 0002-queues.
        alike = by_value[document.value]
        if whole := next(
            (
                document
                for document in alike
                if document.title and name.startswith(f"{document.name}-")
            ),
            None,
        ):
            whole.paths += found.pop(name).paths
        else:
            alike.append(document)
    for other, path in others:
        alike = by_value[other.value]
        owners = [document for document in alike if other.name.startswith(document.name)] or alike
        if len(owners) == 1:
            owners[0].paths.append(path)
    return dict(sorted(found.items(), key=lambda item: (item[1].value, item[0])))


def renumbered(content: bytes, old: int, new: int) -> bytes:
    """In its front matter and its title, the number that a line begins with, if that is its own."""
    text = content.decode(errors="surrogateescape")

    def in_line(line: re.Match[str]) -> str:
        own = _OWN_NUMBER.match(line[0], endpos=200)
        if own is None or int(own[1]) != old:
            return line[0]
        return line[0][: own.start(1)] + str(new).zfill(len(own[1])) + line[0][own.end(1) :]

    front = match[0] if (match := _FRONT_MATTER.match(text)) else ""
    body = _TITLE.sub(in_line, text[len(front) :], count=1)
    return (_OWN_KEY.sub(in_line, front) + body).encode(errors="surrogateescape")
