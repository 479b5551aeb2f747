"""Follow a renamed file in the lines that the same change added: a manifest, a test, a link."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from queues.engine.change import Change
from queues.engine.findings import Finding, Severity, listing
from registry.remotes.tree import Edits, Tree

_LARGEST_FILE_BYTES = 4 * 1024 * 1024
_ENDINGS = re.compile(r"(\.(?:up|down))?\.[A-Za-z]+(\.conf)?$")
_NUMBER = re.compile(r"[0-9]+(?:[._][0-9]+)*")
# A shorter number is far more often something else, unless it has a label.
_SHORTEST_REPORTED = 3
_LABEL = r"(?i:adr|rfc|decision|record|migration)[-_ #]{0,2}"
_LINK = re.compile(r"\[(?P<text>[^][\n]{1,200})\]\((?P<destination>[^()\n]{1,500})\)")
# At the start of a link's text. Further on, as in "Use 102 nodes", it is something else.
_OWN_NUMBER = re.compile(rf"[\W_]*(?:{_LABEL})?([0-9]{{1,30}})(?![0-9A-Za-z]|[.-][0-9])")


@dataclass(frozen=True)
class _Place:
    """A file or folder of some name, and the name that it has now."""

    folder: str
    new_name: str
    # Such as .up.sql. Empty for a folder.
    ending: str


def follow(
    change: Change,
    tree: Tree,
    moves: Mapping[str, str],
    untouchable: Collection[str],
    *,
    ignored: Collection[str],
) -> tuple[Edits, list[Finding]]:
    """`tree` is settled. A mention in an `untouchable` file is only reported."""
    places = _places(change, {old: new for old, new in moves.items() if old != new})
    if not places:
        return {}, []
    names = _any_of(places, before=r"(?<![\w-])", after=r"(?![\w-]|\.[0-9])")
    numbers = _numbers_in(places)
    edits: Edits = {}
    left: dict[str, list[str]] = defaultdict(list)
    for authored, path, lines, old_lines in _texts(change, tree, moves):
        if path in ignored:
            continue
        rewritten = list(lines)
        # In a migration, a line that is not the author's is one that settling has just written.
        authors = set(_lines(change.head.read(authored))) if path in untouchable else set(lines)
        for at, line in enumerate(lines):
            if line.strip() in old_lines or line not in authors:
                continue

            def rename(match: re.Match[str], at: int = at, path: str = path) -> str:
                new = _meant(places[match[0]], match, path)
                if new is None or (path in untouchable and new != match[0]):
                    left[path].append(f"{match[0]} (line {at + 1})")
                return match[0] if new is None or path in untouchable else new

            rewritten[at] = names.sub(rename, line)
            # A moved file has its own new number in it, which may be another's old one.
            unfollowed = "" if authored in moves else line
            if rewritten[at] != line:
                rewritten[at], followed = _follow_link_texts(line, rewritten[at])
                for link in followed:
                    unfollowed = unfollowed.replace(link, "")
            bare = numbers.findall(names.sub("", unfollowed))
            left[path] += [f"{number} (line {at + 1})" for number in bare]
        if rewritten != lines:
            content = "".join(rewritten).encode(errors="surrogateescape")
            edits[path] = tree.store(content, tree.files[path].mode)
    findings = [
        Finding("mention_rewritten", f"{path} now has the new name.", "", path, Severity.INFO)
        for path in edits
    ]
    hint = "If that means what was renamed, correct it in a later change."
    for path, found in left.items():
        if found:
            message = f"{path} still says {listing(found)}."
            findings.append(Finding("mention_left", message, hint, path, Severity.WARNING))
    return edits, findings


def _numbers_in(names: Collection[str]) -> re.Pattern[str]:
    """Finds the numbers of those names, with or without their padding."""
    padded = {number for name in names for number in _NUMBER.findall(name)[:1]}
    plain = {number.lstrip("0") or "0" for number in padded}
    long = {number for number in padded | plain if len(number) >= _SHORTEST_REPORTED}
    end = r"(?!\w|[.-][0-9])"
    labelled = _any_of(plain, before=rf"\b{_LABEL}0*", after=end)
    bare = _any_of(long, before=r"(?<![\w.])", after=end)
    return re.compile(f"{labelled.pattern}|{bare.pattern}")


def _follow_link_texts(old_line: str, new_line: str) -> tuple[str, list[str]]:
    """Make [ADR 102](0103-a.md) read ADR 103. Also returns those links as they were."""
    old_links, followed = _LINK.finditer(old_line), []

    def follow_text(link: re.Match[str]) -> str:
        old, own = next(old_links, link), _OWN_NUMBER.match(link["text"])
        # A text that is the file's name has been rewritten already.
        if own is None or old["text"] != link["text"]:
            return link[0]
        was, now = (re.findall(r"[0-9]{1,30}", each["destination"]) for each in (old, link))
        moved = {int(a): int(b) for a, b in zip(was, now, strict=False) if a != b}
        if (number := moved.get(int(own[1]))) is None:
            return link[0]
        followed.append(old[0])
        start, end = (position + 1 for position in own.span(1))
        return link[0][:start] + str(number).zfill(len(own[1])) + link[0][end:]

    return _LINK.sub(follow_text, new_line), followed


def _places(change: Change, moves: Mapping[str, str]) -> dict[str, set[_Place]]:
    """By old name: what was renamed, and whatever else the branch had of that name."""
    places: dict[str, set[_Place]] = defaultdict(set)
    renamed = set()
    for old, new in moves.items():
        pairs = zip(_names_in(old), _names_in(new), strict=True)
        (folder, name), (_, new_name) = next(pair for pair in pairs if pair[0] != pair[1])
        renamed.add((folder, name, ending := _ending(old, folder, name)))
        places[name].add(_Place(folder, new_name, ending))
    for path in filter(_any_of(places, before="", after="").search, change.head.files):
        for folder, name in _names_in(path):
            if (
                name in places
                and (folder, name, ending := _ending(path, folder, name)) not in renamed
            ):
                places[name].add(_Place(folder, name, ending))
    return places


def _ending(path: str, folder: str, name: str) -> str:
    return path.removeprefix(posixpath.join(folder, name)).partition("/")[0]


def _names_in(path: str) -> Iterator[tuple[str, str]]:
    """Each part of a path with its folder. A file's name has its ending only if it needs it."""
    *folders, file = path.split("/")
    stem = _ENDINGS.sub("", file)
    for at, name in enumerate([*folders, stem if re.search(r"[^\W\d_]{2}|[_-]\D", stem) else file]):
        yield "/".join(folders[:at]), name


def _meant(places: Collection[_Place], mention: re.Match[str], path: str) -> str | None:
    """The new name, or None if it is not clear which file of that name is meant."""
    if ending := re.match(r"(\.[a-z]+)+", mention.string[mention.end() : mention.end() + 30]):
        places = [place for place in places if place.ending.startswith(ending[0])]
    written = mention.string[max(0, mention.start() - 300) : mention.start()].replace("\\", "/")
    folder = re.split(r"[^\w./@+-]", written)[-1].rstrip("/") if written.endswith("/") else ""
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(path), folder))
    tail = re.sub(r"^(\.{0,2}/)+|^\.{1,2}$", "", folder)
    near = [place for place in places if (place.folder or ".") == beside]
    alike = [place for place in places if tail and _ends_alike(place.folder, tail)]
    names = {place.new_name for place in near or alike or (() if tail else places)}
    return names.pop() if len(names) == 1 else None


def _ends_alike(first: str, other: str) -> bool:
    return f"/{first}".endswith(f"/{other}") or f"/{other}".endswith(f"/{first}")


def _texts(
    change: Change, tree: Tree, moves: Mapping[str, str]
) -> Iterator[tuple[str, str, list[str], set[str]]]:
    """Each text file of the change: its old and new path, its lines, and the lines of others."""
    paths = {path: moves.get(path, path) for path in change.paths if change.head.has_file(path)}
    paths = {old: new for old, new in paths.items() if tree.has_file(new)}
    small = tree.smaller_than(_LARGEST_FILE_BYTES, list(paths.values()))
    contents = tree.read_many(small)
    theirs = [
        side.read_many([path for path in small if side.has_file(path)])
        for side in (change.base, change.onto)
    ]
    for authored, path in paths.items():
        if path in contents and b"\0" not in contents[path]:
            old = {line.strip() for side in theirs for line in _lines(side.get(path, b""))}
            yield authored, path, _lines(contents[path]), old


def _lines(content: bytes) -> list[str]:
    return [line.decode(errors="surrogateescape") for line in content.splitlines(keepends=True)]


def _any_of(words: Collection[str], *, before: str, after: str) -> re.Pattern[str]:
    choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    return re.compile(f"{before}(?:{choices}){after}")
