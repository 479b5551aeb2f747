"""Verify a candidate: each kind's proof, then the repository's own commands."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from queues.engine.change import Change
from queues.engine.findings import Finding, Severity, reject_or_wait
from queues.engine.hints import restack_command
from queues.engine.kinds.base import Namespace, Proof, ProofStatus
from queues.engine.kinds.python.environment import with_python
from queues.engine.merge.duplicates import repeats_from_merge
from queues.engine.pipeline import gates
from queues.engine.pipeline.layout import Layout
from queues.engine.pipeline.written_files import explained
from queues.engine.proof.trials import run_with_database, scripts_at
from queues.engine.sandbox.process import Result
from queues.engine.sandbox.workspace import Workspace, failure
from queues.engine.workbench import Workbench, blame_by
from registry.remotes.tree import Tree

PROOF_REQUIRED = "proof_required"


def has_work(change: Change, layout: Layout) -> bool:
    queue = layout.config.queue
    return bool(queue.verify or queue.needs_forge or layout.touched(change.paths))


def prove(
    change: Change, candidate: Tree, layout: Layout, bench: Workbench, waived: Collection[str] = ()
) -> Iterator[Proof]:
    for namespace in layout.touched(change.paths):
        if (proof := namespace.prove(change, candidate, bench)) is None:
            continue
        # After the proof, whose account of a column added twice is the more exact one.
        repeats = repeats_from_merge(change, candidate, namespace.sources, keys=True)
        findings = gates.waive(
            [*proof.findings, *repeats, *require_full_proof(proof, layout, namespace)], waived
        )
        yield replace(proof, findings=findings)


def require_full_proof(proof: Proof, layout: Layout, namespace: Namespace) -> Iterator[Finding]:
    if layout.requires_proof(namespace) and proof.status in (
        ProofStatus.WEAKER,
        ProofStatus.NOT_RUN,
    ):
        message = f"{namespace.name} requires a full proof, and had none. {proof.detail}"
        hint = "Run `factoryops doctor --repo NAME`, which says what would let it run."
        yield Finding(PROOF_REQUIRED, message, hint)


def enforce(findings: Sequence[Finding]) -> None:
    """A proof that cannot run is a fault of the set-up, and so rejects nothing."""
    reject_or_wait(findings, waiting_code=PROOF_REQUIRED)


def run_verify_commands(
    change: Change, candidate: Tree, layout: Layout, bench: Workbench
) -> list[Finding]:
    """Returns a warning for each command that passed only when it was tried again."""
    queue = layout.config.queue
    bench = with_python(bench, queue.verify)
    # The commands that have failed on the candidate.
    failed: list[str] = []

    def execute(workspace: Workspace, tree: Tree, command: str, title: str) -> Result:
        if queue.database is None:
            return workspace.shell(command, title=title)
        scripts = scripts_at(
            tree, dict.fromkeys(namespace.bootstrap for namespace in layout.namespaces)
        )
        return run_with_database(workspace, queue.database, scripts, command, title)

    def run_once(tree: Tree, commands: Sequence[str], title: str) -> tuple[str, Result] | None:
        with bench.checkout(tree, writable_install=True) as workspace:
            results = ((command, execute(workspace, tree, command, title)) for command in commands)
            return next((pair for pair in results if not pair[1].ok), None)

    def run(tree: Tree, commands: Sequence[str], title: str) -> None:
        for attempt in range(1 + queue.retries):
            if not (fault := run_once(tree, commands, f"{title}, again" if attempt else title)):
                return
            command, result = fault
            failed.extend([command] if tree is candidate else [])
        hint = (
            f"Run `git fetch`, `{restack_command(change)}` and `{command}` to see it fail. Push "
            "what mends it and submit again."
        )
        error = failure(result, what=f"`{command}`", code="verify_failed", hint=hint)
        if tree is candidate and not result.was_stopped:
            error.finding = explained(error.finding, result.output, change, candidate, layout)
        raise error

    def run_on_base() -> None:
        reached = queue.verify.index(failed[-1]) + 1 if failed else 0
        run(change.onto, queue.verify[:reached], "verify, on the target alone")

    if queue.verify:
        with blame_by(run_on_base):
            run(candidate, queue.verify, "verify")
    return [
        Finding(
            "flaky", f"`{command}` failed, and passed when run again.", severity=Severity.WARNING
        )
        for command in dict.fromkeys(failed)
    ]
