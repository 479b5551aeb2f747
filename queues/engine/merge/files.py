"""What becomes of one file that both sides have changed: the repository's word, then the ladder."""

from dataclasses import dataclass
from functools import cached_property

from queues.engine.merge.ladder import SIZE_LIMIT_BYTES, Answer, FileMerge
from queues.engine.merge.lines import Stretches, kept_once, lines_beyond, merge_lines
from queues.engine.merge.results import ConflictedFile, MergedFile, Rung
from queues.engine.merge.sides import Sides
from queues.engine.merge.structure.nodes import Conflict
from registry.remotes.tree import Blob, Tree
from registry.text import decode_text

# `binary` in .gitattributes unsets `merge` too.
_NOT_MERGED = ("unset", "binary")


@dataclass(frozen=True)
class Contested:
    # git's merge.
    tree: Tree
    path: str
    blobs: Sides[Blob | None]
    is_conflict: bool
    # Its conflict is also one of names or folders.
    is_moved: bool
    # The value of `merge` in the target's .gitattributes.
    attribute: str
    # By `merge.never`.
    is_barred: bool
    level: str
    is_source: bool
    is_proved: bool
    # Only the verdict is wanted, and no lines or hunks to show.
    is_brief: bool = False

    def outcome(self) -> MergedFile | ConflictedFile | None:
        """None if git's merge stands."""
        base, target, branch = self.blobs
        if self.attribute in _NOT_MERGED:
            return self._left("the target's .gitattributes forbids a merge", has_text=False)
        if not (target and branch) or (self.is_moved and self.is_conflict):
            return self._left("removed or moved by one side", has_text=False)
        if not all(blob.is_regular for blob in self.blobs if blob):
            return self._left("changed by both", has_text=False)
        if self._size > SIZE_LIMIT_BYTES:
            reason = f"it is larger than {SIZE_LIMIT_BYTES // 2**20} MiB"
            return self._left(reason, has_text=False) if self.is_conflict else None
        try:
            answer = (
                self._resolve(has_base=base is not None) if self.is_conflict else self._review()
            )
        except Conflict as conflict:
            return self._left(str(conflict), has_text=self._is_text)
        return answer and self._merged(answer)

    def _resolve(self, *, has_base: bool) -> Answer:
        if self.is_barred:
            raise Conflict("`merge.never` covers it")
        if self.attribute == "union" and self._is_text:
            text = merge_lines(self.tree.git, self._contents, "--union")
            return Answer(Rung.REPOSITORY, "as `merge=union` asks", text)
        if not has_base:
            raise Conflict("added by both")
        if self.level == "git":
            raise Conflict
        return self._ladder.resolve()

    def _review(self) -> Answer | None:
        if self.level == "git" or self.attribute == "union":
            return None
        answer = self._ladder.review(self._by_git)
        if answer and self.is_barred:
            raise Conflict("git's merge is not sound, and `merge.never` covers it")
        return answer

    def _merged(self, answer: Answer) -> MergedFile:
        rung, rule, result = answer
        lines = [] if self.is_brief else lines_beyond(self.tree.git, self._by_git, result)
        is_insertion = self.is_source and rung in (Rung.DATA, Rung.INSERTIONS)
        shared = kept_once(self._contents, result) if is_insertion else None
        return MergedFile(self.path, rung, rule, self._by_git, result, lines, shared)

    def _left(self, reason: str, *, has_text: bool) -> ConflictedFile:
        is_withheld = self.is_barred or self.attribute in _NOT_MERGED
        if self.is_brief or not has_text:
            return ConflictedFile(self.path, reason, is_withheld=is_withheld, blobs=self.blobs)
        git = self.tree.git
        texts = Sides(*(decode_text(content, "replace").text for content in self._contents))
        hunks = Stretches.of(git, texts).hunks(git, texts.branch)
        marked = merge_lines(git, self._contents, "--diff3")
        return ConflictedFile(self.path, reason, hunks, marked, is_withheld, self.blobs)

    @cached_property
    def _size(self) -> int:
        return max(self.tree.git.sizes(blob.id for blob in self.blobs if blob))

    @cached_property
    def _contents(self) -> Sides[bytes]:
        read = iter(self.tree.git.read_blobs([blob.id for blob in self.blobs if blob]))
        return Sides(*(next(read) if blob else b"" for blob in self.blobs))

    @cached_property
    def _by_git(self) -> bytes:
        return self.tree.read(self.path)

    @property
    def _is_text(self) -> bool:
        return not any(b"\0" in content for content in self._contents)

    @cached_property
    def _ladder(self) -> FileMerge:
        return FileMerge(
            self.tree.git,
            self.path,
            self._contents,
            merges_edits=self.level == "syntax",
            is_source=self.is_source,
            is_proved=self.is_proved,
        )
