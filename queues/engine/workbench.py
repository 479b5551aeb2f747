"""What a kind needs in order to run a repository's tools."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from queues.engine.config import CONFIG_FILE
from queues.engine.findings import CommandFailed, Rejected, TargetBroken, Unavailable
from queues.engine.sandbox.installing import Installer, SetupPlan
from queues.engine.sandbox.workspace import Runner, Workspace, failure
from registry.remotes.tree import Tree


@dataclass(frozen=True)
class Workbench:
    runner: Runner
    installer: Installer
    setup: SetupPlan
    # Tool results by tree, for the length of one piece of work.
    remembered: dict[Hashable, Any] = field(default_factory=dict)
    # Builds what the install does not, in each copy.
    prepare: str | None = None

    @contextmanager
    def checkout(self, tree: Tree, *, writable_install: bool = False) -> Iterator[Workspace]:
        with self.bare_checkout(tree) as workspace:
            # A build may write into node_modules, as `prisma generate` does.
            writable = writable_install or bool(self.prepare)
            self.installer.install(tree, self.setup, workspace, writable=writable)
            if self.prepare and not (result := workspace.shell(self.prepare, title="prepare")).ok:
                hint = f"Run `{self.prepare}` in a fresh clone, and commit what mends it."
                raise failure(result, what=f"`{self.prepare}`", code="setup_failed", hint=hint)
            yield workspace

    @contextmanager
    def bare_checkout(self, tree: Tree) -> Iterator[Workspace]:
        with self.runner.workspace() as workspace:
            tree.export(workspace.tree)
            yield workspace

    def try_setup(self, tree: Tree) -> None:
        with self.checkout(tree):
            pass


@contextmanager
def blame_by(try_base: Callable[[], object]) -> Iterator[None]:
    """Turn a failed command into a verdict: the change is at fault only if its base passes."""
    try:
        yield
    except CommandFailed as failed:
        try:
            try_base()
        except CommandFailed as base:
            if base.program_missing:
                raise Unavailable(
                    f"A program is missing, on the target too: {base}",
                    "Have `setup` in .factoryops.toml install it, or install it on the worker and "
                    "name its folder in FACTORYOPS_SANDBOX_PATHS.",
                ) from None
            message = f"The target fails without this change too: {base}"
            # A hint that names a key of the config is about the set-up, and so still holds.
            hint = base.finding.hint if CONFIG_FILE in base.finding.hint else ""
            raise TargetBroken(message, hint) from None
        raise Rejected(failed.finding) from None
