"""The command that installs a folder's Node.js packages, by its lock file."""

import re
import shlex

from queues.engine.sandbox.confinement import TOOLS
from registry import globs
from registry.remotes.tree import Tree

NPM_LOCKS = ("package-lock.json", "npm-shrinkwrap.json")
# Each manager, and the major version to fetch where the manifest names none.
OTHER_LOCKS = {
    "pnpm-lock.yaml": ("pnpm", "10"),
    "bun.lock": ("bun", "1"),
    "bun.lockb": ("bun", "1"),
    "yarn.lock": ("yarn", "1"),
}
_PINNED = r'"packageManager"\s*:\s*"{}@([0-9]+\.[0-9]+\.[0-9]+)'


def node_install(tree: Tree, workdir: str) -> str:
    for folder in globs.ancestors(workdir):
        if command := _locked_install(tree, folder):
            return command
    for folder in globs.ancestors(workdir):
        if tree.has_file(globs.join(folder, "package.json")):
            return _within(folder, "npm install --ignore-scripts --no-package-lock")
    return ""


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


def _locked_install(tree: Tree, folder: str) -> str:
    def has(name: str) -> bool:
        return tree.has_file(globs.join(folder, name))

    if any(map(has, NPM_LOCKS)):
        return _within(folder, "npm ci --ignore-scripts")
    if (lock := next(filter(has, OTHER_LOCKS), None)) is None:
        return ""
    program, version = OTHER_LOCKS[lock]
    manifest = tree.read_text(globs.join(folder, "package.json")) if has("package.json") else ""
    pinned = re.search(_PINNED.format(program), manifest)
    package = f"{program}@{pinned[1] if pinned else version}"
    install = f"{program} install --frozen-lockfile --ignore-scripts"
    if program == "yarn" and (has(".yarnrc.yml") or not package.startswith("yarn@1")):
        # drizzle-kit is found through node_modules, which Plug'n'Play would leave out.
        install = "YARN_NODE_LINKER=node-modules yarn install --immutable --mode=skip-build"
        return f"{_fetch(f'@yarnpkg/cli-dist@{pinned[1] if pinned else 4}')} && " + _within(
            folder, f'PATH="$tools/node_modules/.bin:$PATH" {install}'
        )
    return (
        f"{{ command -v {program} >/dev/null || {_fetch(package)}; }} && {_within(folder, install)}"
    )


def _fetch(package: str) -> str:
    """bun's own install script picks its program for this machine."""
    scripts = "--no-ignore-scripts" if package.startswith("bun@") else "--ignore-scripts"
    install = f'npm install --silent --no-save --prefix "$tools" {scripts} {package}'
    return f'{{ tools="$PWD/{TOOLS}" && {install}; }}'


def _within(folder: str, command: str) -> str:
    return command if folder == "." else f"(cd {shlex.quote('./' + folder)} && {command})"
