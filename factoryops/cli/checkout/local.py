"""The user's own checkout, as the engine sees it: trees, and tools that are already installed."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from factoryops.cli.output import say
from factoryops.errors import CannotRun
from queues.engine.change import Change
from queues.engine.pipeline.layout import Layout
from queues.engine.proof.binaries import cache_folder
from queues.engine.sandbox.confinement import Unconfined
from queues.engine.sandbox.installing import CachedInstaller, SetupPlan
from queues.engine.sandbox.linking import MODULES, link
from queues.engine.sandbox.package_managers import needs_more_than
from queues.engine.sandbox.workspace import Runner, Workspace
from queues.engine.workbench import Workbench
from registry.remotes.git import SERVICE, Git, GitError, Person
from registry.remotes.tree import Blob, Tree

_OPERATIONS = ("MERGE_HEAD", "rebase-merge", "rebase-apply")


@dataclass(frozen=True)
class Checkout:
    git: Git

    @classmethod
    def here(cls) -> "Checkout":
        try:
            return cls(Git(Path(Git(Path.cwd()).text("rev-parse", "--show-toplevel"))))
        except GitError as error:
            raise CannotRun(f"This command needs a git checkout. {error}") from None

    @property
    def root(self) -> Path:
        return self.git.directory

    def git_file(self, name: str) -> Path:
        return self.root / self.git.text("rev-parse", "--git-path", name)

    def commit_named(self, name: str) -> str:
        if (commit := self.git.resolve(name)) is None:
            raise CannotRun(f"There is no commit {name!r} here.", "Run `git fetch`.", "unknown_ref")
        return commit

    def change(self, *, head: str, onto: str, target_name: str) -> Change:
        is_shallow = self.git.text("rev-parse", "--is-shallow-repository") == "true"
        if is_shallow and self.git.run("merge-base", head, onto, allow=(0, 1)).returncode:
            message = f"This shallow clone does not reach where the branch left {target_name}."
            raise CannotRun(message, "Run `git fetch --unshallow`.")
        return Change.between(self.git, head=head, onto=onto, target_name=target_name)

    def working_tree(self) -> Tree:
        """The files as they are now, committed or not, as a commit that no ref names."""
        with tempfile.TemporaryDirectory(prefix="factoryops-index-") as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index"}
            if self.git_file("index").exists():
                # With its time kept, or git would take a file changed in that second for clean.
                shutil.copy2(self.git_file("index"), env["GIT_INDEX_FILE"])
            self.git.run("add", "--update", env=env)
            new = self.git.paths("ls-files", "-z", "-o", "--exclude-standard", "-x", MODULES)
            listed = "".join(f"{path}\0" for path in new if not path.endswith("/"))
            self.git.run(
                "update-index", "-z", "--add", "--stdin", stdin=os.fsencode(listed), env=env
            )
            tree = self.git.text("write-tree", env=env)
        parents = [commit for name in ("HEAD", "MERGE_HEAD") if (commit := self.git.resolve(name))]
        return Tree(self.git, self.git.commit(tree, parents=parents, message="Working tree"))

    def is_mid_operation(self) -> bool:
        has_files = any(self.git_file(name).exists() for name in _OPERATIONS)
        # Where refs are kept in a table, these are no files.
        return has_files or any(map(self.git.resolve, ("CHERRY_PICK_HEAD", "REVERT_HEAD")))

    def committer(self) -> Person | None:
        """None stands for the user, if git knows who that is."""
        is_known = self.git.run("var", "GIT_COMMITTER_IDENT", allow=(0, 128)).returncode == 0
        return None if is_known else SERVICE

    def commit(self, tree: Tree, *, parents: list[str], message: str) -> str:
        person = self.committer()
        return self.git.commit(
            tree.id, parents=parents, message=message, author=person, committer=person
        )

    def write(self, edits: Mapping[str, Blob | None]) -> None:
        for path, blob in edits.items():
            (self.root / path).unlink(missing_ok=True)
            if blob is not None:
                (self.root / path).parent.mkdir(parents=True, exist_ok=True)
                (self.root / path).write_bytes(self.git.read_blobs([blob.id])[0])

    def workbench(self, layout: Layout) -> Workbench:
        bench = layout.workbench(Runner(Unconfined(keep_environment=True)), _OwnInstall(self))
        return replace(bench, installs_partly=True)

    def landing_workbench(self, layout: Layout, scratch: Path) -> Workbench:
        """What decides a landing must not pass on this checkout's builds, nor write into them."""
        runner = Runner(Unconfined(keep_environment=True), scratch)
        return layout.workbench(runner, _OwnInstall(self, lends_to_writers=False))


@dataclass(frozen=True)
class _OwnInstall:
    """Lends what the checkout has installed or built, and installs only if that will not do."""

    checkout: Checkout
    # Whether `verify`, `prepare` and generators borrow too, or only the migration tools.
    lends_to_writers: bool = True

    def install(self, tree: Tree, plan: SetupPlan, into: Workspace, *, writable: bool) -> None:
        if writable and not self.lends_to_writers:
            CachedInstaller(cache_folder()).install(tree, plan, into, writable=True)
            return
        git, root = self.checkout.git, self.checkout.root
        listing = ("ls-files", "-z", "-oi", "--exclude-standard", "-x", MODULES, "--directory")
        lent = {Path(path): root / path for path in git.paths(*listing)}
        if plan.ecosystem == "python":
            is_active = any(map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
            if not (is_active or any((root / path / "pyvenv.cfg").exists() for path in lent)):
                self._install_afresh(tree, plan, into, writable)
        elif needs_more_than(root, tree, plan.workdirs):
            self._install_afresh(tree, plan, into, writable)
        elif not any(path.name == MODULES for path in lent):
            # A worktree inside its main checkout uses that one's packages.
            above = (folder / MODULES for folder in root.parents)
            if found := next((f for f in above if (f / "drizzle-kit").is_dir()), None):
                lent[Path(MODULES)] = found
            else:
                self._install_afresh(tree, plan, into, writable)
        for path, source in lent.items():
            destination = into.tree / path
            is_inside = destination.parent.resolve().is_relative_to(into.tree.resolve())
            if is_inside and destination.parent.is_dir() and not os.path.lexists(destination):
                link(source, destination, origin=root, copy=into.tree)

    def _install_afresh(self, tree: Tree, plan: SetupPlan, into: Workspace, writable: bool) -> None:
        cache = cache_folder()
        if not cache.exists() and plan.command(tree):
            say(
                f"This checkout lacks some packages, so they are installed in {cache}.", stderr=True
            )
        CachedInstaller(cache, links_modules=True).install(tree, plan, into, writable=writable)
