"""What people are told of a merge: each file's rung and diff, and the hunks that are left."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from queues.engine.change import Change
from queues.engine.findings import Finding, listing, printable
from queues.engine.merge.results import ConflictedFile, MergedFile, Rung
from queues.engine.merge.trees import Merge
from registry.remotes.git import Git
from registry.text import decode_text

MERGED_CODES = ("conflict_merged", "conflict_resolved")
# These go into every answer about the entry, so all its files share one allowance.
_CHARACTERS_IN_ALL = 200_000
_CHARACTERS_A_FILE = 20_000
_MOST_HUNKS = 20
_MOST_DETAILED = 200
_LABEL = re.compile(r"^(-<{7}|->{7}) [0-9a-f]{40,64}", re.MULTILINE)
_SIDES = {"<": "target", ">": "branch"}
_FAILED_COMMANDS = ("verify_failed", "timeout", "limit_exceeded", "setup_failed")


def findings_of(merge: Merge, change: Change) -> list[Finding]:
    findings = merge.findings(change)
    detailed = findings[:_MOST_DETAILED]
    room = min(_CHARACTERS_A_FILE, _CHARACTERS_IN_ALL // max(len(detailed), 1))
    for index, finding in enumerate(findings):
        share = room if index < len(detailed) else 0
        if finding.code == "conflict" and (left := merge.conflicts.get(finding.path)):
            findings[index] = replace(finding, details=_hunks(left, share))
        elif finding.code == "conflict_merged" and (file := merge.merged.get(finding.path)):
            code = "conflict_resolved" if file.rung is Rung.RESOLVER else finding.code
            findings[index] = replace(finding, code=code, details=_diff(change.git, file, share))
    return findings


def naming_merged(failure: Finding, notes: Iterable[Mapping[str, Any]]) -> Finding:
    """The author has never seen these lines, so they are the first place to look."""
    merged = [
        f"{note['path']} ({note['rung']})" if "rung" in note else note["path"]
        for note in notes
        if note["code"] in MERGED_CODES
    ]
    if not merged or failure.code not in _FAILED_COMMANDS:
        return failure
    after = f"It failed after these files were merged beyond git: {listing(merged, most=20)}."
    return replace(failure, message=f"{failure.message}\n{after}")


def _diff(git: Git, file: MergedFile, room: int) -> dict[str, Any]:
    text = ""
    if room:
        options = ("--no-ext-diff", "--no-textconv", "--no-color", "--text", "--unified=3")
        blobs = (git.write_blob(_as_utf8(content)) for content in (file.by_git, file.result))
        shown = git.run("diff", *options, *blobs).stdout.decode(errors="replace")
        text = printable(shown[shown.find("\n@@") + 1 :])
        # git labels the sides with commits that were made only for the merge.
        text = _LABEL.sub(lambda marker: f"{marker[1]} {_SIDES[marker[1][1]]}", text)
    is_cut = not room or len(text) > room
    return {"rung": str(file.rung), "diff": text[:room], "truncated": is_cut}


def _hunks(file: ConflictedFile, room: int) -> dict[str, Any]:
    kept = file.hunks[: _MOST_HUNKS if room else 0]
    most = room // max(3 * len(kept), 1)
    sides = [{"base": h.base, "target": h.target, "branch": h.branch} for h in kept]
    hunks = [
        {"line": hunk.line} | {side: printable(text[:most]) for side, text in texts.items()}
        for hunk, texts in zip(kept, sides, strict=True)
    ]
    is_cut = any(len(text) > most for texts in sides for text in texts.values())
    return {"hunks": hunks, "truncated": is_cut or len(kept) < len(file.hunks)}


def _as_utf8(content: bytes) -> bytes:
    return decode_text(content, "replace").text.encode(errors="replace")
