"""pnpm-lock.yaml, yarn.lock, Gemfile.lock and go.sum, which their tools lay out line by line."""

import json
import re
from collections.abc import Iterator

from queues.engine.kinds.generated.formats.entries import Entries, Entry, Format

_BLOCK_HEAD = re.compile(r"""\s*('[^']*'|"[^"]*"|.*?):(?:\s|$)""")
_PNPM_ID = re.compile(r"/?(@?[^@(]+)[@/]([0-9][^(_]*).*")
_PNPM_TABLES = ("dependencies", "devDependencies", "optionalDependencies", "specifiers")
_VERSION_LINE = re.compile(r'^ +version:? "?([^"(\n]+)', re.MULTILINE)
_GEM = re.compile(r"\s*(\S+) \(([^-)]+)-?([^)]*)\)")
_GEM_SOURCES = ("GIT", "PATH", "PLUGIN SOURCE", "GEM")
_GEM_LISTS = ("PLATFORMS", "DEPENDENCIES", "CHECKSUMS")
_NEXT_DOCUMENT = "\n---\n"


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    """Each line of the outermost level, with the deeper lines that follow it."""
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")]
    depths = [len(line) - len(line.lstrip(" ")) for line in lines]
    starts = [number for number, depth in enumerate(depths) if depth <= depths[0]]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        if lines[start].lstrip().startswith(("? ", "<<<<<<<")):
            raise ValueError("this is no entry")
        yield lines[start], "".join(f"{line}\n" for line in lines[start + 1 : end])


def _as_conflict(text: str) -> str:
    """pnpm and yarn 1 trust a file that fits the manifests, unless it holds a conflict."""
    return f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> seed\n"


def _read_pnpm(text: str) -> Entries:
    # Newer versions keep their own packages in a first document.
    first, cut, rest = text.rpartition(_NEXT_DOCUMENT)
    return {(): Entry(first + cut), **dict(_pnpm_entries(rest, ()))}


def _pnpm_entries(text: str, above: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Entry]]:
    """A key is the lines that lead to the entry, each up to its colon."""
    for head, body in _blocks(text):
        if not (named := _BLOCK_HEAD.match(head)):
            raise ValueError("this is no entry")
        key, whole = (*above, named[0].rstrip()), f"{head}\n{body}"
        top, name = key[0].removesuffix(":"), named[1].strip("'\"")
        levels = 4 if top == "importers" else 2 * (top in ("packages", "snapshots", *_PNPM_TABLES))
        if body and len(key) < levels:
            yield from _pnpm_entries(body, key)
        elif top in ("packages", "snapshots") and (pin := _PNPM_ID.fullmatch(name)):
            yield key, Entry(whole, pin[1], pin[2])
        else:
            version = _VERSION_LINE.search(body) if len(key) == levels else None
            yield key, Entry(whole, version=version[1] if version else "", asks=whole)


def _write_pnpm(entries: Entries, _like: str) -> str:
    parents = {key[:depth] for key in entries for depth in range(len(key))}
    lines, opened = [], set[tuple[str, ...]]()
    for key in sorted(entries.keys() - parents, key=lambda k: (k[0] != "lockfileVersion:", k)):
        for parent in (key[:depth] for depth in range(1, len(key)) if key[:depth] not in opened):
            opened.add(parent)
            lines.append(f"{parent[-1]}\n")
        lines.append(entries[key].body)
    return f"{entries[()].body}{_as_conflict(''.join(lines))}"


def _read_yarn(text: str) -> Entries:
    """One entry for each range that is asked for, though yarn groups those of one version."""
    entries: Entries = {}
    for head, body in _blocks(text):
        for wanted in (each.strip('"') for each in head.removesuffix(":").split(", ")):
            version = _VERSION_LINE.search(body)
            if wanted == "__metadata" or not version:
                entries[wanted,] = Entry(body)
            elif "@workspace:" in wanted:
                entries[wanted,] = Entry(body, asks=body)
            else:
                entries[wanted,] = Entry(body, wanted[: wanted.index("@", 1)], version[1])
    return entries


def _write_yarn(entries: Entries, _like: str) -> str:
    metadata = entries.get(("__metadata",))
    blocks = (f"{json.dumps(k[0])}:\n{e.body}\n" for k, e in entries.items() if e is not metadata)
    if metadata:
        return f"__metadata:\n{metadata.body}\n{''.join(blocks)}"
    return f"# yarn lockfile v1\n\n{_as_conflict(''.join(blocks))}"


def _read_bundler(text: str) -> Entries:
    """A key begins with the section's heading and, for a source, with where that is."""
    entries: Entries = {}
    for heading, body in _blocks(text):
        if heading in _GEM_SOURCES:
            settings, specs = body.split("  specs:\n")
            source = heading, re.sub(r"  revision: .*\n", "", settings)
            entries[source] = Entry(f"{settings}  specs:\n")
            for line, needs in _blocks(specs):
                name, version, platform = _GEM.findall(line)[0]
                pinned = "" if heading == "PATH" else name
                entries[(*source, name, platform)] = Entry(f"{line}\n{needs}", pinned, version)
        elif heading in _GEM_LISTS:
            entries[heading, ""] = Entry("")
            for line, _ in _blocks(body):
                asks = line if heading == "DEPENDENCIES" else None
                entries[heading, "", line] = Entry(f"{line}\n", asks=asks)
        else:
            entries[heading, ""] = Entry(body)
    return entries


def _write_bundler(entries: Entries, _like: str) -> str:
    """Without the Gemfile's own list, so that Bundler resolves and does not just trust it."""
    kept = (key for key in entries if key[0] != "DEPENDENCIES" and key[:2] in entries)
    # Bundler takes all that follows that heading for its version.
    keys = sorted(kept, key=lambda k: (k[0] == "BUNDLED WITH", k[0] not in _GEM_SOURCES, k))
    return "".join(f"\n{key[0]}\n" * (len(key) == 2) + entries[key].body for key in keys)[1:]


def _read_go(text: str) -> Entries:
    """go.mod holds the pins. These are only checksums."""
    lines = [line.split() for line in text.split("\n") if line.strip()]
    return {(module, version): Entry(digest, asks=digest) for module, version, digest in lines}


def _write_go(entries: Entries, _like: str) -> str:
    return "".join(f"{' '.join(key)} {entries[key].body}\n" for key in sorted(entries))


PNPM = Format(_read_pnpm, _write_pnpm)
YARN = Format(_read_yarn, _write_yarn)
BUNDLER = Format(_read_bundler, _write_bundler)
GO = Format(_read_go, _write_go, is_complete=True)
