"""Take one file down the rungs that read it: data, insertions, syntax. No tree or commit here."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from queues.engine.merge.doubts import Doubts
from queues.engine.merge.formats import format_of
from queues.engine.merge.formats.base import MIB, Format, Unreadable
from queues.engine.merge.formats.json_files import Json
from queues.engine.merge.formats.json_folding import Folded
from queues.engine.merge.formats.markdown import Markdown
from queues.engine.merge.formats.outlines import Outline
from queues.engine.merge.lines import Stretches
from queues.engine.merge.results import Rung
from queues.engine.merge.sides import Sides, newer
from queues.engine.merge.structure.matching import only_adds
from queues.engine.merge.structure.nodes import DEPTH_LIMIT, Conflict
from registry.remotes.git import Git
from registry.text import decode_text

SIZE_LIMIT_BYTES = Json.size_limit
_FOLD_FROM = MIB // 2
_DOUBTED_UP_TO = MIB // 2


class Answer(NamedTuple):
    rung: Rung
    rule: str
    content: bytes


class Spelling(NamedTuple):
    """How a text is saved. Each of these is merged apart from the text."""

    encoding: str
    line_end: str
    is_ended: bool

    def write(self, text: str) -> bytes:
        text = text if self.is_ended else text.removesuffix("\n")
        return text.replace("\n", self.line_end).encode(self.encoding, "surrogateescape")


@dataclass
class FileMerge:
    """Its methods raise Conflict to pass the file on."""

    git: Git
    path: str
    contents: Sides[bytes]
    # Whether edits may be merged in code, and not only insertions.
    merges_edits: bool = True
    # A namespace's tool reads it. Its insertions are merged even if its format is not known.
    is_source: bool = False
    # Its proof will run, and explains a column that both sides have added better than we could.
    is_proved: bool = False

    def resolve(self) -> Answer:
        """For a file in which git has found a conflict."""
        if self._format is None:
            raise Conflict
        try:
            rung, kind, text = self._descend(self._format)
        except RecursionError:
            raise Conflict(f"it is nested more than {DEPTH_LIMIT} levels deep") from None
        if doubt := self._doubt(rung, kind, text):
            raise Conflict(doubt)
        return self._answer(rung, kind, text)

    def review(self, by_git: bytes) -> Answer | None:
        """For a file that git has merged. None if git's text stands."""
        try:
            self._check(by_git)
        except Conflict as fault:
            try:
                return self.resolve()
            except Conflict as conflict:
                raise (conflict if conflict.args else fault) from None
        return self._straightened(self._format, by_git) if self._format else None

    def check(self, result: bytes) -> None:
        """For a merge that was made elsewhere: it must parse, and hold no name twice."""
        if not self.contents.base:
            return replace(
                self, contents=self.contents._replace(base=self.contents.target or b"\n")
            ).check(result)
        if not result.strip() and all(side.strip() for side in self.contents):
            raise Conflict("it is empty")
        if (kind := self._format) is None:
            return None
        try:
            self._require_size(kind)
            kind.read_sides(self._sides)
        except (Unreadable, RecursionError):
            return None
        if len(result) > 2 * kind.size_limit:
            raise Conflict("it has grown too large to be read")
        try:
            kind.check(self._sides, text := _read(result)[0])
        except RecursionError:
            raise Conflict("it is nested too deeply") from None
        if not kind.suits_its_tools(self._sides, text):
            raise Conflict("the merge would not parse")
        return None

    def _doubt(self, rung: Rung, kind: Format, text: str) -> str | None:
        if max(map(len, self.contents)) > _DOUBTED_UP_TO:
            return None
        # In data, the conflicts show only what a side took out, and finding them starts git.
        is_plain = rung is Rung.DATA and _keeps_every_line(self._sides)
        conflicts = [] if is_plain else self.stretches.conflicts
        doubts = Doubts(self._sides, conflicts, text, is_code=kind.is_code)
        # A namespace's proof knows better than these signs.
        doubt = None if kind.keeps_rivals else doubts.of_any_merge()
        return doubt or (doubts.of_edits() if rung is Rung.SYNTAX else None)

    def _check(self, result: bytes) -> None:
        with suppress(Unreadable, RecursionError):
            if self._format:
                self._require_size(self._format)
                self._format.check(self._sides, _read(result)[0])

    @cached_property
    def stretches(self) -> Stretches:
        return Stretches.of(self.git, self._sides)

    @cached_property
    def _format(self) -> Format | None:
        kind = format_of(self.path) or (Outline if self.is_source else None)
        if kind is None:
            return None
        # Two rows of an index may hold one number, since the namespace has yet to move one.
        keeps_rivals = self.is_proved if kind.is_code else kind is Markdown
        return kind(self.path, keeps_rivals=self.is_source and keeps_rivals)

    @cached_property
    def _read(self) -> list[tuple[str, Spelling]]:
        return list(map(_read, self.contents))

    @property
    def _sides(self) -> Sides[str]:
        return Sides(*(text for text, _ in self._read))

    def _straightened(self, kind: Format, content: bytes) -> Answer | None:
        """Where declarations end alike, git can put a new line into the wrong one."""
        if kind.is_code and not self.is_source:
            return None
        try:
            self._require_size(kind)
            by_git = _read(content)[0]
            if not kind.is_code and kind.keeps_changes(self._sides, by_git):
                return None
        except (Unreadable, RecursionError):
            return None
        try:
            text = self._checked(kind, self._sides)
        except (Conflict, RecursionError):
            return None
        ours, gits = text.split("\n"), by_git.split("\n")
        if ours == gits or (kind.is_code and sorted(ours) != sorted(gits)):
            return None
        return self._answer(Rung.INSERTIONS if kind.is_code else Rung.DATA, kind, text)

    def _descend(self, kind: Format) -> tuple[Rung, Format, str]:
        self._require_size(kind)
        try:
            text = self._merged(kind)
        except Unreadable:
            if not (self.is_source and kind.is_code) or isinstance(kind, Outline):
                raise
            return self._descend(Outline(self.path))
        except Conflict:
            if not (self.merges_edits and (finer := kind.finer())):
                raise
            return Rung.SYNTAX, finer, self._checked(finer, self._sides)
        if not kind.is_code:
            return Rung.DATA, kind, text
        if _inserts(kind, self._sides) or _inserts(kind, self.stretches.narrowed()):
            return Rung.INSERTIONS, kind, text
        if not self.merges_edits:
            raise Conflict
        return Rung.SYNTAX, kind, text

    def _merged(self, kind: Format) -> str:
        if isinstance(kind, Json) and (text := self._folded(kind)):
            return text
        try:
            return self._checked(kind, self._sides)
        except Unreadable:
            raise
        except Conflict:
            # Lines that git has merged may be beyond a tree, such as two in one long string.
            if (narrowed := self.stretches.narrowed()) != self._sides:
                with suppress(Conflict):
                    return self._checked(kind, narrowed)
            raise

    def _checked(self, kind: Format, sides: Sides[str]) -> str:
        text = kind.merge(sides)
        kind.check(self._sides, text)
        if not (kind.keeps_changes(self._sides, text) and _keeps_line_ends(self._sides, text)):
            raise Conflict
        return text

    def _folded(self, kind: Json) -> str | None:
        if len(self.contents.base) < _FOLD_FROM:
            return None
        folded = Folded(self.stretches)
        try:
            text = folded.unfold(kind.merge(folded.sides))
        except Unreadable:
            return None
        try:
            kind.check(self._sides, text)
        except Conflict:
            return None
        return text

    def _require_size(self, kind: Format) -> None:
        if max(map(len, self.contents)) > kind.size_limit:
            raise Unreadable(f"it is larger than {kind.size_limit // MIB} MiB")

    def _answer(self, rung: Rung, kind: Format, text: str) -> Answer:
        spellings = zip(*(spelling for _, spelling in self._read), strict=True)
        return Answer(rung, kind.rule, Spelling(*(newer(*each) for each in spellings)).write(text))  # type: ignore[arg-type]


def _keeps_line_ends(sides: Sides[str], result: str) -> bool:
    """In a file that mixes them, a line can take its neighbour's."""
    if not any("\r" in side for side in sides):
        return True
    known = {line for side in sides for line in side.split("\n")}
    flipped = (
        line[:-1] if line.endswith("\r") else f"{line}\r"
        for line in set(result.split("\n")) - known
    )
    return known.isdisjoint(flipped)


def _keeps_every_line(sides: Sides[str]) -> bool:
    base, *others = (iter(side.split("\n")) for side in sides)
    return all(line in rest for line in base for rest in others)


def _inserts(kind: Format, sides: Sides[str]) -> bool:
    try:
        base, target, branch = kind.read_sides(sides)
        return only_adds(base, target) and only_adds(base, branch)
    except Conflict:
        return False


def _read(content: bytes) -> tuple[str, Spelling]:
    """With each line ended by a line feed, unless the file mixes its line ends."""
    try:
        text, encoding = decode_text(content, "surrogateescape")
    except UnicodeError:
        raise Unreadable("it is binary") from None
    is_wide = not encoding.startswith("utf-8")
    if "\0" in text or (is_wide and text.encode(encoding, "replace") != content):
        raise Unreadable("it is binary")
    is_crlf = "\r" in text and text.count("\r\n") == text.count("\n") > 0
    text = text.replace("\r\n", "\n") if is_crlf else text
    is_ended = text.endswith("\n") or not text
    return text + "\n" * (not is_ended), Spelling(encoding, "\r\n" if is_crlf else "\n", is_ended)
