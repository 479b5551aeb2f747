"""Find Drizzle projects by reading their files. A config is code, so it is never run for this."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from queues.engine.kinds.base import is_own_code
from queues.engine.kinds.drizzle.project import SNAPSHOT, Project
from queues.engine.kinds.folder_series import SQL_FILE
from queues.engine.kinds.javascript import STRING, read_code, strings_in
from queues.engine.sandbox.package_managers import MANIFEST, read_manifests
from registry import globs
from registry.remotes.tree import Tree

_JOURNAL = "meta/_journal.json"
_CONFIG_NAME = re.compile(
    r"(?:^|/)(?:[^/]*drizzle[^/]*/?[^/]*config|[^/]*config[^/]*/?[^/]*drizzle)[^/]*"
    r"\.(?:[cm]?[jt]s|json)$"
)
_CONFIG_OPTION = re.compile(r"""--config[= ]+["']?([^\s"';&|)]+)""")
_CHANGE_OF_FOLDER = re.compile(r"""\bcd +["']?([^\s"';&|)]+)""")
_RE_EXPORT = re.compile(r"""\bexport\s+(?:\*|\{[^{}]*\})\s*from\s*["']([^"'\n]+)["']""")
_ALIAS = re.compile(r'"([^"*\n]*)(\*?)"\s*:\s*\[\s*"([^"*\n]*)\2"')
_SCRIPT_ENDINGS = (".ts", ".tsx", ".mts", ".cts", ".js", ".mjs", ".cjs")
_SIZE_LIMIT_BYTES = 256 * 1024
_STAMPED = re.compile(r"(^|/)[0-9]{14}_[^/]*$")
_VERSION_FILES = (
    *("package.json", "package-lock.json", "pnpm-lock.yaml", "bun.lock", "yarn.lock"),
    "pnpm-workspace.yaml",
)
_PINNED = re.compile(
    r"""(?<![\w-])drizzle-kit(?:["']?:\s*(?:\{\s*"version":\s*)?["']?|@(?:npm:)?)[\^~=>v ]*"""
    r"(?:(?P<major>[0-9]+)|beta|rc)\b"
)


@dataclass(frozen=True)
class KitConfig:
    path: str
    # None where the config computes it.
    out: str | None
    schema: Sequence[str]
    dialect: str | None
    # Where a package's script runs it from.
    run_from: str | None = None

    @classmethod
    def read(cls, tree: Tree, path: str) -> "KitConfig":
        text = read_code(tree, path)
        outs = _literals(text, "out") if re.search(r"\bout\b", text) else ["drizzle"]
        # `migrations: { schema: "public" }` names a database schema, not a file.
        schema = _literals(re.sub(r"\bmigrations\W?\s*:\s*\{[^{}]*\}", "", text), "schema")
        dialects = _literals(text, "dialect")
        return cls(path, next(iter(outs), None), schema, next(iter(dialects), None))

    def workdir(self, tree: Tree) -> str:
        """drizzle-kit resolves paths from where it is run, which may be above the config."""
        folders = [*filter(None, [self.run_from]), *globs.ancestors(globs.parent(self.path))]
        for folder in folders if self.out else ():
            out = globs.join(folder, str(self.out))
            if has_journal(tree, out) or has_folder_layout(tree, out):
                return folder
        for marker in (*self.schema, "package.json"):
            for folder in folders:
                if tree.has_file(globs.join(folder, marker)):
                    return folder
        return folders[0]

    def sources(self, tree: Tree, workdir: str) -> globs.Patterns:
        written = [globs.join(workdir, text) for text in self.schema if not text.startswith("/")]
        written = [text for text in written if globs.stays_inside(text)]
        files = [text for text in written if text in tree.files]
        try:
            named = globs.Patterns([text for text in written if text not in files], literal=files)
        except Exception:  # wcmatch and bracex raise private classes
            return globs.Patterns()
        reached = _re_exported(tree, named.select(tree.files))
        return globs.Patterns(named.patterns, literal=[*files, *reached])


def find_projects(tree: Tree) -> list[Project]:
    likely = sorted({*tree.paths_with(".json"), *tree.paths_with("drizzle")})
    paths = [path for path in likely if "node_modules/" not in path and path.isprintable()]
    folders = [globs.parent(globs.parent(p)) for p in paths if f"/{p}".endswith(f"/{_JOURNAL}")]
    with_snapshots = _folders_with_snapshots(tree, paths)
    configs = _find_configs(tree, paths)
    projects: dict[str, Project] = {}

    def add(folder: str, config: KitConfig) -> None:
        workdir = config.workdir(tree)
        project = Project(folder, workdir, folder, config.path, config.sources(tree, workdir))
        projects.setdefault(folder, project)

    for config in configs:
        if config.out is not None and (config.dialect or config.schema):
            folder = globs.join(config.workdir(tree), config.out)
            if globs.stays_inside(folder) and not _is_prismas(tree, folder, with_snapshots):
                add(folder, config)
    for folder in [*folders, *with_snapshots]:
        computed = [config for config in configs if config.out is None]
        if len(computed) > 1 and folder not in projects:
            computed.sort(key=lambda config: _affinity(tree, config, folder), reverse=True)
        nearest = (
            config
            for above in globs.ancestors(folder)
            for config in computed
            if config.workdir(tree) == above
        )
        if folder not in projects and (match := next(nearest, None)):
            add(folder, match)
        packages = (f for f in globs.ancestors(folder) if globs.join(f, "package.json") in paths)
        projects.setdefault(folder, Project(folder, next(packages, "."), folder))
    return sorted(projects.values(), key=lambda project: project.name)


def has_journal(tree: Tree, folder: str) -> bool:
    return globs.join(folder, _JOURNAL) in tree.files


def has_folder_layout(tree: Tree, folder: str) -> bool:
    """Whether it holds drizzle-kit 1.0's folder for each migration, and no journal."""
    project = Project(folder, ".", folder)
    return not has_journal(tree, folder) and any(
        map(project.is_in_migration_folder, project.paths_in(tree))
    )


def pins_version_1(tree: Tree, workdir: str) -> bool:
    """For a folder that is still empty. A lock file settles what a manifest leaves open."""
    for name in _VERSION_FILES:
        for path in (globs.join(folder, name) for folder in globs.ancestors(workdir)):
            if tree.has_file(path) and (pinned := _PINNED.search(tree.read_text(path))):
                return pinned["major"] != "0"
    return False


def _find_configs(tree: Tree, paths: Sequence[str]) -> list[KitConfig]:
    """Those with a usual name, the shortest first, and then those that a script names."""
    usual = sorted(filter(_CONFIG_NAME.search, paths), key=lambda path: (len(path), path))
    scripted = dict(_named_by_scripts(tree, paths))
    configs = []
    for path in dict.fromkeys([*usual, *scripted]):
        if tree.has_file(path) and tree.size(path) <= _SIZE_LIMIT_BYTES:
            config = replace(KitConfig.read(tree, path), run_from=scripted.get(path))
            # It may do no more than call a function of another file.
            is_opaque = path in scripted and not (config.dialect or config.schema)
            configs.append(replace(config, out=None) if is_opaque else config)
    return configs


def _named_by_scripts(tree: Tree, paths: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each file that a script gives drizzle-kit as `--config`, and the folder that it runs in."""
    manifests = (p for p in paths if posixpath.basename(p) == MANIFEST and is_own_code(p))
    for path, manifest in read_manifests(tree, manifests).items():
        scripts = manifest.get("scripts")
        scripts = {k: str(v) for k, v in scripts.items()} if isinstance(scripts, dict) else {}
        # One script may stand for the tool in the others.
        runners = {"drizzle-kit", *(name for name in scripts if "drizzle-kit" in scripts[name])}
        for script in scripts.values():
            folder = globs.parent(path)
            for command in re.split(r"&&|\|\||;", script):
                if moved := _CHANGE_OF_FOLDER.search(command):
                    folder = globs.join(folder, moved[1])
                is_kit = "drizzle-kit" in command or runners.intersection(command.split())
                for named in _CONFIG_OPTION.findall(command) if is_kit else ():
                    if globs.stays_inside(folder):
                        yield globs.join(folder, named), folder


def _affinity(tree: Tree, config: KitConfig, folder: str) -> tuple[int, bool]:
    """How much suggests that a config which computes its `out` writes to this folder."""
    words = [set(re.findall(r"[a-z0-9]+", path.lower())) for path in (config.path, folder)]
    journal = globs.join(folder, _JOURNAL)
    dialects = _literals(tree.read_text(journal), "dialect") if tree.has_file(journal) else []
    return len((words[0] & words[1]) - {"drizzle"}), config.dialect in dialects


def _is_prismas(tree: Tree, folder: str, with_snapshots: Sequence[str]) -> bool:
    """A Drizzle config may name Prisma's folder, only to read it."""
    is_drizzles = folder in with_snapshots or has_journal(tree, folder)
    return globs.join(folder, "migration_lock.toml") in tree.files and not is_drizzles


def _folders_with_snapshots(tree: Tree, paths: Sequence[str]) -> list[str]:
    held = (globs.parent(path) for path in paths if path.endswith(f"/{SNAPSHOT}"))
    stamped = (path for path in held if _STAMPED.search(path) and is_own_code(path))
    return sorted(
        {
            globs.parent(migration)
            for migration in stamped
            if f"{migration}/{SQL_FILE}" in tree.files
        }
    )


def _literals(text: str, key: str) -> list[str]:
    value = rf"{STRING}|\[(?>\s*{STRING}\s*,?)*+\s*\]"
    match = re.search(rf"""\b{key}["']?\s*:\s*({value})\s*(?:[,}}]|as\b|$)""", text)
    found = strings_in(match[1]) if match else []
    return [literal for literal in found if literal and literal.isprintable()]


def _re_exported(tree: Tree, start: list[str]) -> list[str]:
    """Files whose tables reach drizzle-kit through `export * from`."""
    seen, wave = set(start), start
    while wave := [path for path in wave if path.endswith(_SCRIPT_ENDINGS) and tree.has_file(path)]:
        reached = {
            next(_resolutions(tree, globs.parent(path), module), path)
            for path, content in tree.read_many(wave).items()
            for module in _RE_EXPORT.findall(content.decode(errors="replace"))
        }
        wave = sorted(reached - seen)
        seen |= reached
    return sorted(seen - set(start))


def _resolutions(tree: Tree, folder: str, module: str) -> Iterator[str]:
    places = (
        [globs.join(folder, module)] if module.startswith(".") else _aliased(tree, folder, module)
    )
    for place in places:
        for stem in (place, posixpath.splitext(place)[0], f"{place}/index"):
            yield from filter(tree.has_file, (stem + ending for ending in _SCRIPT_ENDINGS))


def _aliased(tree: Tree, folder: str, module: str) -> Iterator[str]:
    """Where `paths` and `baseUrl`, in the TypeScript configs above the folder, would lead."""
    for above in globs.ancestors(folder):
        for name in ("tsconfig.json", "tsconfig.base.json", "jsconfig.json"):
            if not tree.has_file(path := globs.join(above, name)):
                continue
            text = read_code(tree, path)
            roots = [globs.join(above, root) for root in _literals(text, "baseUrl")]
            for alias, star, target in _ALIAS.findall(text):
                if module == alias or (star and module.startswith(alias)):
                    yield globs.join([*roots, above][0], target + module.removeprefix(alias))
            yield from (globs.join(root, module) for root in roots)
