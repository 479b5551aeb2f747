"""What a kind needs in order to run a repository's tools."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from queues.engine.findings import (
    Certainty,
    CommandFailed,
    Finding,
    Rejected,
    TargetBroken,
    Unavailable,
)
from queues.engine.sandbox import obstacles
from queues.engine.sandbox.installing import Installer, SetupPlan
from queues.engine.sandbox.package_managers import packages_above
from queues.engine.sandbox.workspace import Runner, Workspace, failure
from registry.remotes.tree import Tree

_NEEDS_EVERYTHING = "needs every workspace"


class RowsPolicy(NamedTuple):
    # What a failure on populated tables means: warn, reject, or off.
    level: str = "warn"
    # The path of SQL that makes the project's own rows.
    seed: str | None = None


@dataclass(frozen=True)
class Workbench:
    runner: Runner
    installer: Installer
    setup: SetupPlan
    # Tool results by tree, for the length of one piece of work.
    remembered: dict[Hashable, Any] = field(default_factory=dict)
    # Builds what the install does not, in each copy.
    prepare: str | None = None
    # False where `verify` will need everything anyway, and a partial install would be a second one.
    installs_partly: bool = False
    # Set while a change is proved, to that of the namespace.
    rows: RowsPolicy | None = None

    @contextmanager
    def checkout(
        self, tree: Tree, *, writable_install: bool = False, only: str | None = None
    ) -> Iterator[Workspace]:
        """A copy with its dependencies. `only` is the folder of the one package that needs any."""
        with self.runner.workspace() as workspace:
            try:
                self._set_up(workspace, tree, self._plan(tree, only), writable_install)
            except CommandFailed:
                if not self.install_everything(workspace, tree, only):
                    raise
            yield workspace

    def install_everything(self, workspace: Workspace, tree: Tree, only: str | None) -> bool:
        """Start afresh, for a package that needs more than it declares. False: it has all."""
        if self._plan(tree, only) is self.setup:
            return False
        self.remembered[_NEEDS_EVERYTHING, only] = True
        self._set_up(workspace, tree, self.setup, writable=False)
        return True

    @contextmanager
    def bare_checkout(self, tree: Tree) -> Iterator[Workspace]:
        with self.runner.workspace() as workspace:
            workspace.fill(tree)
            yield workspace

    def try_setup(self, tree: Tree) -> None:
        with self.checkout(tree):
            pass

    def _plan(self, tree: Tree, only: str | None) -> SetupPlan:
        whole = self.setup
        if only is None or not self.installs_partly or (_NEEDS_EVERYTHING, only) in self.remembered:
            return whole
        # Nothing says what the project's own commands need.
        if self.prepare or whole.configured is not None:
            return whole
        # Node.js also finds what is installed above a package, perhaps from another lock file.
        workdirs = packages_above(tree, only) or [only]
        partial = replace(whole, workdirs=workdirs, later_commands=(), is_partial=True)
        return whole if partial.steps(tree) == whole.steps(tree) else partial

    def _set_up(self, workspace: Workspace, tree: Tree, plan: SetupPlan, writable: bool) -> None:
        workspace.fill(tree)
        # A build may write into node_modules, as `prisma generate` does.
        self.installer.install(tree, plan, workspace, writable=writable or bool(self.prepare))
        if not self.prepare:
            return
        # It is trusted to do what the project's own install scripts would have done.
        workspace.omissions.pop(obstacles.ANY_FAILURE, None)
        if not (result := workspace.shell(self.prepare, title="prepare")).ok:
            hint = f"Run `{self.prepare}` in a fresh clone, and commit what mends it."
            raise failure(result, what=f"`{self.prepare}`", code="setup_failed", hint=hint)


@contextmanager
def blame_by(try_base: Callable[[], object]) -> Iterator[None]:
    """Turn a failed command into a verdict: the change is at fault only if its base passes.

    The base is at fault only if nothing suggests that it would pass in a plain shell.
    """
    try:
        yield
    except CommandFailed as failed:
        excuse_if_certain(failed)
        try:
            try_base()
        except CommandFailed as base:
            if obstacle := base.obstacle:
                message = f"{obstacle.cause}, and the target fails without this change too: {base}"
                raise Unavailable(message, obstacle.cure) from None
            raise TargetBroken(f"The target fails without this change too: {base}") from None
        raise Rejected(_with_cure(failed)) from None


def excuse_if_certain(failed: CommandFailed) -> None:
    if (obstacle := failed.obstacle) and obstacle.certainty is Certainty.CERTAIN:
        raise Unavailable(f"{obstacle.cause}: {failed}", obstacle.cure) from None


def _with_cure(failed: CommandFailed) -> Finding:
    finding, obstacle = failed.finding, failed.obstacle
    if not obstacle or obstacle.certainty < Certainty.LIKELY or obstacle.cure in finding.hint:
        return finding
    cure = f"If it passes in your shell, this may be why. {obstacle.cause}. {obstacle.cure}"
    return replace(finding, hint=f"{finding.hint} {cure}")
