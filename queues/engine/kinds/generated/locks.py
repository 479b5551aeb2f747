"""The lock files that are detected, and how each is made without running any package's scripts."""

import posixpath
from dataclasses import dataclass, replace

from queues.engine.kinds.generated.formats import bun, json_locks, line_locks, toml_locks
from queues.engine.kinds.generated.formats.entries import Entries, Format, significant
from queues.engine.sandbox.installing import python_tool
from queues.engine.sandbox.package_managers import Manager
from registry import globs
from registry.remotes.tree import Tree
from registry.text import decode_text

# What reading or writing a file of another shape ends in.
MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True)
class Lock:
    manifest: str
    # As an author would type it, and as it is run.
    shown: str
    command: str
    # None for a binary file.
    format: Format | None
    # Patterns for other files beside it that the command reads.
    settings: tuple[str, ...] = ()
    has_workspaces: bool = True
    # For the proof, where `command` also tidies what is no fault.
    check: str = ""
    writes_manifest: bool = False
    # Such a manifest could read the repository's secrets.
    is_manifest_code: bool = False
    # A pattern for what the tool takes from the machine. It stays as the authors had it.
    signature: bytes = b""

    @property
    def is_fetched(self) -> bool:
        """Whether a worker that lacks the tool can get it."""
        return self.manifest in ("package.json", "pyproject.toml")


_NPM = Lock(
    "package.json",
    "npm install --package-lock-only",
    "npm install --package-lock-only --ignore-scripts",
    json_locks.NPM,
    # A package with no name is given that of the folder.
    signature=rb'\A\{\s*"name": "[^"]*"',
)
_BUN = Lock(
    "package.json",
    "bun install --lockfile-only",
    "bun install --lockfile-only --ignore-scripts",
    bun.BUN,
)
_MODERN_YARN = "YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install --mode=update-lockfile"
LOCKS = {
    "package-lock.json": _NPM,
    "npm-shrinkwrap.json": _NPM,
    "pnpm-lock.yaml": Lock(
        "package.json",
        "pnpm install --lockfile-only",
        "pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts",
        line_locks.PNPM,
        ("pnpm-workspace.yaml",),
    ),
    "bun.lock": _BUN,
    "bun.lockb": replace(_BUN, format=None),
    "yarn.lock": Lock(
        "package.json",
        "yarn install",
        "yarn install --ignore-scripts --ignore-engines --non-interactive",
        line_locks.YARN,
    ),
    "uv.lock": Lock("pyproject.toml", "uv lock", "uv lock", toml_locks.UV),
    # Before version 2, poetry would upgrade everything unless told not to.
    "poetry.lock": Lock(
        "pyproject.toml",
        "poetry lock",
        "poetry lock --no-interaction $(poetry lock --help | grep -o -m1 -e --no-update)",
        toml_locks.POETRY,
    ),
    "Cargo.lock": Lock(
        "Cargo.toml", "cargo update --workspace", "cargo update --workspace", toml_locks.CARGO
    ),
    "go.sum": Lock(
        "go.mod",
        "go mod tidy",
        "go mod tidy",
        line_locks.GO,
        has_workspaces=False,
        check="GOWORK=off go list -mod=mod -buildvcs=false -deps -test ./... >/dev/null",
        writes_manifest=True,
    ),
    "Gemfile.lock": Lock(
        "Gemfile",
        "bundle lock",
        "BUNDLE_FROZEN=false BUNDLE_DEPLOYMENT=false bundle lock",
        line_locks.BUNDLER,
        ("*.gemspec",),
        has_workspaces=False,
        is_manifest_code=True,
        signature=rb"BUNDLED WITH\s+\S+",
    ),
    # An update of only some packages keeps all the others. `--lock` would not look at whether
    # they are what composer.json asks for.
    "composer.lock": Lock(
        "composer.json",
        "composer update --lock",
        "COMPOSER_NO_AUDIT=1 composer update no/package "
        "--no-install --no-scripts --no-plugins --no-interaction --ignore-platform-req='ext-*'",
        json_locks.COMPOSER,
        has_workspaces=False,
    ),
}


def lock_at(path: str) -> Lock | None:
    return LOCKS.get(posixpath.basename(path))


def is_in_use(tree: Tree, path: str) -> bool:
    """A project that changed its package manager may have left the old lock file behind."""
    folder, name = globs.parent(path), posixpath.basename(path)
    if not tree.has_file(globs.join(folder, LOCKS[name].manifest)):
        return False
    if name not in ("yarn.lock", "bun.lock", "bun.lockb"):
        return True
    if name == "bun.lockb" and tree.has_file(globs.join(folder, "bun.lock")):
        return False
    return Manager.nearest(tree, folder) == Manager.of_lock(tree, folder, name)


def commands_for(tree: Tree, path: str, *, is_proof: bool) -> tuple[str, str]:
    """One that gets the program as `setup` does, at the tree's root, and one to run beside it."""
    folder, name = globs.parent(path), posixpath.basename(path)
    lock = LOCKS[name]
    if lock.manifest == "package.json":
        manager = Manager.of_lock(tree, folder, name)
        return manager.provision, _MODERN_YARN if manager.is_modern_yarn else lock.command
    provision = python_tool(lock.command.split()[0]) if lock.is_fetched else ""
    return provision, (is_proof and lock.check) or lock.command


def sources_of(tree: Tree, path: str, lock: Lock) -> globs.Patterns:
    """Its manifest, and those of workspace members: all beneath it with no lock of their own."""
    folder = globs.parent(path)
    rivals = [name for name, other in LOCKS.items() if other.manifest == lock.manifest]

    def nearest(manifest: str) -> str | None:
        above = globs.ancestors(globs.parent(manifest))
        return next((f for f in above if any(globs.join(f, n) in tree.files for n in rivals)), None)

    folders = tree.folders if lock.has_workspaces else [folder]
    manifests = (globs.join(each, lock.manifest) for each in folders if "node_modules" not in each)
    members = [path for path in manifests if path in tree.files and nearest(path) == folder]
    settings = [globs.join(globs.escape(folder), pattern) for pattern in lock.settings]
    return globs.Patterns(settings, literal=members)


def text_of(content: bytes) -> str:
    return decode_text(content, "replace").text.replace("\r\n", "\n")


def entries_of(path: str, content: bytes) -> Entries | None:
    """None if it cannot be read."""
    if not ((lock := lock_at(path)) and lock.format):
        return None
    try:
        return lock.format.read(text_of(content))
    except MISSHAPEN:
        return None


def significant_content(path: str, content: bytes) -> object:
    """What matters in it. Versions of a tool disagree about what else they write."""
    entries = entries_of(path, content)
    return content.splitlines() if entries is None else significant(entries)
