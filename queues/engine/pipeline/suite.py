"""Run the repository's own `verify` commands on a commit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from queues.engine.change import Change
from queues.engine.findings import CommandFailed, Finding, Severity
from queues.engine.hints import restack_command
from queues.engine.kinds.python.environment import with_python
from queues.engine.pipeline.layout import Layout
from queues.engine.pipeline.written_files import explained
from queues.engine.proof.trials import run_with_database, scripts_at
from queues.engine.sandbox.git_history import add_git_history
from queues.engine.sandbox.process import Result
from queues.engine.sandbox.workspace import Workspace, failure
from queues.engine.workbench import Workbench, blame_by
from registry.remotes.tree import Tree


class SuiteFailed(CommandFailed):
    """A command failed. If the install before them fails, that is a plain `CommandFailed`."""

    def __init__(self, commands: Sequence[str], result: Result) -> None:
        error = failure(result, what=f"`{commands[-1]}`", code="verify_failed", hint="")
        super().__init__(
            error.finding, program_missing=error.program_missing, obstacle=error.obstacle
        )
        # Those that ran. The last one failed.
        self.commands = commands
        self.result = result


def commands_reached(failed: CommandFailed) -> Sequence[str]:
    return failed.commands if isinstance(failed, SuiteFailed) else []


@dataclass(frozen=True)
class Suite:
    layout: Layout
    bench: Workbench
    commands: Sequence[str]
    # The target's name, which a runner of affected tests may look for.
    branch: str

    def run(self, commit: Tree, base: Tree, title: str) -> list[Finding]:
        """Returns a warning for each command that passed only when it was tried again."""
        flaky: list[str] = []
        for attempt in range(self.layout.config.queue.retries):
            try:
                self._run_once(commit, base, f"{title}, again" if attempt else title)
                break
            except SuiteFailed as failed:
                flaky.append(failed.commands[-1])
        else:
            self._run_once(commit, base, f"{title}, again" if flaky else title)
        message = "`{}` failed, and passed when run again."
        return [
            Finding("flaky", message.format(command), severity=Severity.WARNING)
            for command in dict.fromkeys(flaky)
        ]

    def run_for(self, change: Change, commit: Tree, base: Tree, title: str) -> list[Finding]:
        """Like `run`, with a failure worded for the change's author."""
        try:
            return self.run(commit, base, title)
        except SuiteFailed as failed:
            hint = (
                f"Run `git fetch`, `{restack_command(change)}` and `{failed.commands[-1]}` to see "
                "it fail. Push what mends it and submit again."
            )
            failed.finding = replace(failed.finding, hint=hint)
            if not failed.result.was_stopped:
                output = failed.result.output
                failed.finding = explained(failed.finding, output, change, commit, self.layout)
            raise

    def run_on_target(self, tip: Tree) -> None:
        self.run(tip, tip, "verify, on the target alone")

    def judge(self, change: Change, commit: Tree, base: Tree) -> list[Finding]:
        """Run it on one change, and after a failure on its base, to say whose fault that is."""
        try:
            return self.run_for(change, commit, base, "verify")
        except CommandFailed as failed:
            reached = replace(self, commands=commands_reached(failed))
            with blame_by(lambda: reached.run_on_target(base)):
                raise

    def _run_once(self, commit: Tree, base: Tree, title: str) -> None:
        bench = with_python(self.bench, self.layout.config.verify_commands)
        with bench.checkout(commit, writable_install=True) as workspace:
            if self.commands:
                add_git_history(workspace, commit, base, self.branch)
                workspace.variables["FACTORYOPS_BASE_SHA"] = base.revision
            for count, command in enumerate(self.commands, 1):
                if not (result := self._execute(workspace, commit, command, title)).ok:
                    raise SuiteFailed(self.commands[:count], result)

    def _execute(self, workspace: Workspace, tree: Tree, command: str, title: str) -> Result:
        if (database := self.layout.config.queue.database) is None:
            return workspace.shell(command, title=title)
        bootstraps = dict.fromkeys(namespace.bootstrap for namespace in self.layout.namespaces)
        preparation = scripts_at(tree, bootstraps)
        return run_with_database(workspace, self.bench, database, preparation, command, title)
