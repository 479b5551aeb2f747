"""Lay out what drizzle-kit wrote as the project does, so that a formatter's check passes it."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from queues.engine.findings import CommandFailed, Finding
from queues.engine.kinds.drizzle import metadata
from queues.engine.kinds.drizzle.project import Project
from queues.engine.sandbox.workspace import Workspace, failure
from registry import globs
from registry.remotes.tree import Tree

# By the package that brings each.
_FORMATTERS = {"@biomejs/biome": "biome format --write", "prettier": "prettier --write"}
_USUAL_WIDTH = 80
_SCALAR = r'(?:"(?>\\.|[^"\\\n])*+"|[\w.+-]+)'
_OPEN_ARRAY = re.compile(rf"^(.*\[)\n((?> *{_SCALAR},?\n)++) *(\],?)$", re.MULTILINE)
_FOLDED_ARRAY = re.compile(rf"^[ \t]*{_SCALAR}: \[{_SCALAR}.*\],?(?=\r?$)", re.MULTILINE)


def formatted(
    files: Mapping[str, bytes],
    examples: Mapping[str, Sequence[bytes]],
    project: Project,
    tree: Tree,
    workspace: Workspace,
) -> dict[str, bytes]:
    """`examples` has, for each new file, the project's own files of its sort, the nearest first."""
    result = {path: laid_out_like(content, examples[path]) for path, content in files.items()}
    if command := project.options.format:
        return _run(command, project.workdir, result, workspace) if result else {}
    # Metadata that is still in the tool's layout is formatted by nobody.
    nearest = {
        path: examples[path][0]
        for path in files
        if examples[path] and (result[path] != files[path] or not path.endswith(".json"))
    }
    for folder, program in _formatters(project, tree) if nearest else ():
        paths = [path.removeprefix(f"{folder}/") for path in nearest]
        command = f"{_with_programs_of(folder)} {program} {shlex.join(f'./{p}' for p in paths)}"
        # One that fails, or would change the project's own files, is not used on this folder.
        with suppress(CommandFailed):
            kept = _run(command, folder, nearest, workspace)
            if used := [path for path in nearest if kept[path] == nearest[path]]:
                rewritten = _run(command, folder, result, workspace)
                result |= {path: rewritten[path] for path in used}
    return result


def laid_out_like(content: bytes, examples: Sequence[bytes]) -> bytes:
    """Give the tool's JSON the indentation, line ends and short arrays of the first example."""
    texts = [example.decode("utf-8-sig", errors="replace") for example in examples]
    if not (texts and (start := re.match(r"\{(\r?\n)([ \t]+)", texts[0]))):
        return content
    (newline, indent), text = start.groups(), content.decode()

    def indented(lines: str) -> str:
        return re.sub(r"^(?:  )+", lambda old: indent * (len(old[0]) // 2), lines, flags=re.M)

    if folded := [line for example in texts for line in _FOLDED_ARRAY.findall(example)]:
        width = max(_USUAL_WIDTH, *(len(line.expandtabs(2)) for line in folded))

        def fold(array: re.Match[str]) -> str:
            line = array[1] + " ".join(map(str.strip, array[2].split("\n")[:-1])) + array[3]
            return line if len(indented(line).expandtabs(2)) <= width else array[0]

        text = _OPEN_ARRAY.sub(fold, text)
    ending = texts[0][len(texts[0].rstrip()) :]
    return (indented(text).rstrip().replace("\n", newline) + ending).encode()


def examples_in(*places: tuple[Tree, str | None]) -> list[bytes]:
    return [tree.read(path) for tree, path in places if path and tree.has_file(path)]


def _formatters(project: Project, tree: Tree) -> Iterator[tuple[str, str]]:
    """Each with the folder of the manifest that names it, where its ignore file lies too."""
    for folder in globs.ancestors(project.folder):
        if tree.has_file(manifest := globs.join(folder, "package.json")):
            text = tree.read_text(manifest)
            yield from ((folder, run) for name, run in _FORMATTERS.items() if f'"{name}"' in text)


def _with_programs_of(folder: str) -> str:
    """A workspace's packages may be installed at any level above it."""
    levels = range(len(list(globs.ancestors(folder))))
    return f'PATH="{"".join("../" * up + "node_modules/.bin:" for up in levels)}$PATH"'


def _run(
    command: str, cwd: str, files: Mapping[str, bytes], workspace: Workspace
) -> dict[str, bytes]:
    for path, content in files.items():
        workspace.write(path, content)
    result = workspace.shell(command, title="format", cwd=cwd)
    hint = f"Run `{command}` in a fresh clone of the branch, and commit what mends it."
    if not result.ok:
        raise failure(result, what=f"`{command}`", code="verify_failed", hint=hint)
    rewritten = {path: workspace.read(path) or b"" for path in files}
    for path, content in rewritten.items():
        if not (_same_json(content, files[path]) if path.endswith(".json") else content):
            message = f"`{command}` changed more than the layout of {path}."
            raise CommandFailed(Finding("verify_failed", message, hint, path))
    return rewritten


def _same_json(first: bytes, second: bytes) -> bool:
    try:
        return metadata.parse(first) == metadata.parse(second)
    except metadata.Unreadable:
        return False
