"""Which package manager a folder's Node.js packages need, in which version, and how it is run."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from queues.engine.parse_cache import parse_once
from queues.engine.sandbox.confinement import TOOLS
from registry import globs
from registry.remotes.tree import Tree

MANIFEST = "package.json"
LOCKS = {
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
    "pnpm-lock.yaml": "pnpm",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "yarn.lock": "yarn",
}
_USUAL_VERSIONS = {"pnpm": "10", "bun": "1", "yarn": "1"}
# A frozen install refuses a lock file whose format belongs to another major version.
_LOCK_FORMATS = {
    "pnpm": {
        r"lockfileVersion: '?5\.[0-3]": "6",
        r"lockfileVersion: '?5\.4": "7",
        r"lockfileVersion: '?6\.": "8",
    },
    "yarn": {r"__metadata:\s+version: [56]\b": "3", r"__metadata:": "4"},
}
_PINNED = re.compile(r"(\w+)@([0-9]+\.[0-9]+\.[0-9]+(?:-[\w.]+)?)")
# Nothing but a range, which could otherwise name an address or another package.
_RANGE = re.compile(r"[\^~<>= ]*[0-9][0-9x*.\^~<>=| -]*")
_DEPENDENCY_KEYS = ("dependencies", "devDependencies", "optionalDependencies")
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
_BUILDS_NOTHING = re.compile(r"husky|lefthook|simple-git-hooks|only-allow|hooksPath|is-ci")


@dataclass(frozen=True)
class Manager:
    program: str
    # Holds the lock file, or else the manifest.
    folder: str
    # What the project asks for. None: any will do.
    version: str | None = None
    is_locked: bool = True

    @classmethod
    def nearest(cls, tree: Tree, workdir: str) -> "Manager | None":
        for folder in globs.ancestors(workdir):
            if locks := [name for name in LOCKS if tree.has_file(globs.join(folder, name))]:
                # A project that changed its manager may have left the old lock file behind.
                named = _text(_manifest(tree, folder), "packageManager").partition("@")[0]
                lock = next((name for name in locks if LOCKS[name] == named), locks[0])
                return cls.of_lock(tree, folder, lock)
        packages = packages_above(tree, workdir)
        return cls("npm", packages[0], is_locked=False) if packages else None

    @classmethod
    def of_lock(cls, tree: Tree, folder: str, lock: str) -> "Manager":
        program = LOCKS[lock]
        if program == "npm":
            return cls(program, folder)
        return cls(program, folder, next(_wanted_versions(tree, folder, lock), None))

    @property
    def is_modern_yarn(self) -> bool:
        return self.program == "yarn" and not re.match(r"\D*1\b", self.version or "1")

    @property
    def variables(self) -> dict[str, str]:
        # drizzle-kit is found through node_modules, which Plug'n'Play would leave out.
        return {"YARN_NODE_LINKER": "node-modules"} if self.is_modern_yarn else {}

    @property
    def provision(self) -> str:
        """A shell command, for the tree's root, after which the program is on the PATH.

        pnpm would switch to a pinned version by itself, but only after checking a signature that
        mirrors do not serve.
        """
        if self.program == "npm":
            return ""
        package = "@yarnpkg/cli-dist" if self.is_modern_yarn else self.program
        wanted = shlex.quote(f"{package}@{self.version or _USUAL_VERSIONS[self.program]}")
        # bun's own install script picks its program for this machine.
        scripts = "--no-ignore-scripts" if self.program == "bun" else "--ignore-scripts"
        fetch = f'npm install --loglevel=error --prefix "$PWD/{TOOLS}" {scripts} {wanted}'
        if self.version is None:
            return f"{{ (command -v {self.program} >/dev/null) || {fetch}; }}"
        present = f'"$(cd / && {self.program} --version 2>/dev/null)"'
        return f"{{ [ {present} = {shlex.quote(self.version)} ] || {fetch}; }}"

    @property
    def plain_install(self) -> str:
        """With install scripts."""
        is_ci = self.program == "npm" and self.is_locked
        return within(self.folder, "npm ci" if is_ci else f"{self.program} install")

    def install(self, packages: Sequence[str] = ()) -> str:
        """A shell command. `packages` are the folders of the only workspaces that are needed."""
        members = ["./" + folder.removeprefix(f"{self.folder}/") for folder in packages]
        members = [path for path in members if path != f"./{self.folder}"]
        if not self.is_locked:
            words = ["install", "--ignore-scripts", "--no-package-lock"]
        elif self.program == "npm":
            words = ["ci", "--ignore-scripts"]
        elif self.is_modern_yarn:
            words = ["install", "--immutable", "--mode=skip-build"]
        else:
            words = ["install", "--frozen-lockfile", "--ignore-scripts"]
        if packages and self.is_locked:
            words += self._filters(members)
        return within(self.folder, shlex.join([self.program, *words]))

    def _filters(self, members: Sequence[str]) -> list[str]:
        """The root, the members and the workspaces that they use. Yarn has no frozen way."""
        if self.program == "pnpm":
            return [f"--filter={{{path}}}..." for path in (".", *members)]
        if self.program == "bun":
            return [f"--filter={path}" for path in ("./", *members)]
        if self.program == "npm" and members:
            return ["--include-workspace-root", *(f"--workspace={path}" for path in members)]
        return ["--workspaces=false"] if self.program == "npm" else []


def packages_above(tree: Tree, workdir: str) -> list[str]:
    """The folders with a manifest, from the nearest up."""
    folders = globs.ancestors(workdir)
    return [folder for folder in folders if tree.has_file(globs.join(folder, MANIFEST))]


def needed_workspaces(tree: Tree, manager: Manager, workdir: str) -> list[str]:
    """Empty where the project has no workspaces to choose from."""
    is_monorepo = tree.has_file(globs.join(manager.folder, "pnpm-workspace.yaml"))
    if not (is_monorepo or "workspaces" in _manifest(tree, manager.folder)):
        return []
    above = packages_above(tree, workdir)
    return [folder for folder in above if manager.folder in globs.ancestors(folder)]


def own_install_script(tree: Tree, manager: Manager) -> str | None:
    """A command for a script that a plain install would have run, unless it only sets up git."""
    manifest = _manifest(tree, manager.folder)
    for name in _INSTALL_SCRIPTS:
        steps = re.split(r"&&|;", _text(manifest, "scripts", name))
        if any(step.strip() and not _BUILDS_NOTHING.search(step) for step in steps):
            return within(manager.folder, f"{manager.program} run {name}")
    return None


def linked_paths(tree: Tree, manifests: Sequence[str]) -> Iterator[str]:
    """What an install copies or links from the tree: `file:` dependencies, and programs."""
    for path, manifest in read_manifests(tree, manifests).items():
        programs = manifest.get("bin")
        named = list(programs.values()) if isinstance(programs, dict) else [programs]
        ranges = dependencies(manifest).values()
        named += [text.removeprefix("file:") for text in ranges if text.startswith("file:")]
        found = (globs.join(globs.parent(path), text) for text in named if isinstance(text, str))
        yield from (linked for linked in found if linked != "." and globs.stays_inside(linked))


def needs_more_than(root: Path, tree: Tree, workdirs: Sequence[str]) -> bool:
    """Whether the tree names a package for these folders that the checkout at `root` does not."""
    folders = {folder for workdir in workdirs for folder in packages_above(tree, workdir)}
    paths = [globs.join(folder, MANIFEST) for folder in folders]
    for path, manifest in read_manifests(tree, paths).items():
        file = root / path
        known = dependencies(parse_manifest(file.read_bytes())) if file.is_file() else {}
        if dependencies(manifest).keys() - known.keys():
            return True
    return False


def dependencies(manifest: dict[str, Any]) -> dict[str, str]:
    tables = (manifest.get(key) for key in _DEPENDENCY_KEYS)
    pairs = (pair for table in tables if isinstance(table, dict) for pair in table.items())
    return {name: str(wanted) for name, wanted in pairs}


def read_manifests(tree: Tree, paths: Iterable[str]) -> dict[str, dict[str, Any]]:
    blobs = {path: tree.files[path] for path in paths if tree.has_file(path)}
    return parse_once(tree.git, blobs, parse_manifest)


def parse_manifest(content: bytes) -> dict[str, Any]:
    """Empty if it is unreadable, which the package manager will then report."""
    try:
        manifest = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return manifest if isinstance(manifest, dict) else {}


def usual_build(tree: Tree) -> str:
    """How workspace packages are most often built with the repository's manager."""
    builds = {
        "pnpm-lock.yaml": "pnpm -r run build",
        ".yarnrc.yml": "yarn workspaces foreach -At run build",
        "yarn.lock": "yarn workspaces run build",
        "bun.lock": "bun run --filter '*' build",
    }
    found = (build for lock, build in builds.items() if tree.has_file(lock))
    return next(found, "npm run build --workspaces --if-present")


def within(folder: str, command: str) -> str:
    return command if folder == "." else f"(cd {shlex.quote('./' + folder)} && {command})"


def _wanted_versions(tree: Tree, folder: str, lock: str) -> Iterator[str]:
    """The most exact word first."""
    program, manifest = LOCKS[lock], _manifest(tree, folder)
    pinned = _PINNED.match(_text(manifest, "packageManager"))
    if pinned and pinned[1] == program:
        yield pinned[2]
    name, wanted = (_text(manifest, "devEngines", "packageManager", k) for k in ("name", "version"))
    if name == program and _RANGE.fullmatch(wanted):
        yield wanted
    path = globs.join(folder, lock)
    blobs = {path: tree.files[path]} if path in tree.files else {}
    start = parse_once(tree.git, blobs, _first_lines).get(path, "")
    formats = _LOCK_FORMATS.get(program, {})
    major = next((major for mark, major in formats.items() if re.search(mark, start)), None)
    if _RANGE.fullmatch(engine := _text(manifest, "engines", program)):
        # An open range would fetch the newest, which may need a newer Node.js or lock file.
        usual = major or _USUAL_VERSIONS[program]
        lowest = int(re.findall(r"[0-9]{1,9}", engine)[0])
        is_open = engine.startswith(">") and "<" not in engine
        yield str(max(lowest, int(usual))) if is_open else engine
    if major:
        yield major


def _first_lines(content: bytes) -> str:
    return content[:1000].decode(errors="replace")


def _manifest(tree: Tree, folder: str) -> dict[str, Any]:
    path = globs.join(folder, MANIFEST)
    return read_manifests(tree, [path]).get(path, {})


def _text(value: object, *keys: str) -> str:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""
