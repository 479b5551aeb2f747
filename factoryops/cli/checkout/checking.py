"""`check`: the queue's gate and proof, on the files as they are now.

What merges, stages or proves is imported where it is needed, so that `--static` starts quickly.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from factoryops.cli.checkout import baseline
from factoryops.cli.checkout.local import Checkout
from factoryops.cli.progress import Progress
from queues.engine.change import Change
from queues.engine.config import ConfigError
from queues.engine.findings import CommandFailed, Finding, Rejected, Severity, TargetBroken, listing
from queues.engine.kinds.base import Proof, ProofStatus
from queues.engine.pipeline.layout import Layout
from queues.engine.pipeline.uncovered_folders import warn_of_unchecked
from queues.engine.workbench import Workbench
from registry.remotes.tree import Tree


@dataclass
class Checked:
    namespaces: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    proofs: list[Proof] = field(default_factory=list)

    def add(self, proof: Proof | None) -> None:
        if proof:
            self.proofs.append(proof)
            self.findings += proof.findings


def check(checkout: Checkout, *, base: str | None, static: bool, accepts: bool = True) -> Checked:
    tree = checkout.working_tree()
    onto = checkout.commit_named(base) if base is not None else None
    try:
        layout = Layout.read(tree)
    except ConfigError as error:
        return Checked(findings=[error.finding])
    checked = Checked([namespace.name for namespace in layout.namespaces])
    progress, activity = Progress(), f"Checking {listing(checked.namespaces)}"
    bench = None if static else progress.following(checkout.workbench(layout), activity)
    try:
        with progress:
            if onto is None:
                _check_whole(checked, tree, layout, bench)
            else:
                change = checkout.change(head=tree.revision, onto=onto, target_name=str(base))
                _check_change(checked, change, _with_targets_namespaces(layout, change.base), bench)
    except CommandFailed as failed:
        if failed.program_missing:
            raise
        checked.findings.append(failed.finding)
    except (Rejected, TargetBroken) as fault:
        checked.findings += fault.findings
    checked.findings += warn_of_unchecked(tree, layout)
    checked.findings = list(dict.fromkeys(checked.findings))
    # Against a base, what is old is known already, and a branch must not accept its own faults.
    if accepts and onto is None:
        checked.findings = baseline.applied(checked.findings, tree)
        checked.proofs = [_as_accepted(proof, checked.findings) for proof in checked.proofs]
    return checked


def _as_accepted(proof: Proof, findings: list[Finding]) -> Proof:
    errors = [one for one in proof.findings if one.is_error]
    if not errors or any(one in findings for one in errors):
        return proof
    if any(one.code == "migration_failed" for one in errors):
        detail = "It stops at a failure that the baseline accepts. Use `--base` for what follows."
        return replace(proof, status=ProofStatus.NOT_RUN, detail=detail)
    return replace(
        proof, status=ProofStatus.WEAKER, detail="It found only what the baseline accepts."
    )


def _check_whole(checked: Checked, tree: Tree, layout: Layout, bench: Workbench | None) -> None:
    for namespace in layout.namespaces:
        checked.findings += namespace.inspect(tree)
    if bench is None:
        return
    from queues.engine.pipeline import verifying

    for namespace in layout.namespaces:
        checked.add(proof := namespace.examine(tree, bench))
        checked.findings += verifying.require_full_proof(proof, layout, namespace) if proof else ()


def _check_change(
    checked: Checked, change: Change, layout: Layout, bench: Workbench | None
) -> None:
    from queues.engine.pipeline import gates, removed_tests

    for namespace in layout.namespaces:
        checked.findings += namespace.inspect_change(change)
    checked.findings += removed_tests.findings(change, layout.config.queue)
    checked.findings += _conflicts(change, layout)
    if bench is None:
        return
    from queues.engine.merge.trees import with_targets_copy
    from queues.engine.pipeline import staging, verifying

    touched = layout.touched(change.paths)
    if any(finding.is_error for finding in gates.gate(change, layout)):
        detail = "The errors above come first."
        checked.proofs += [Proof(one.name, ProofStatus.NOT_RUN, detail) for one in touched]
        return
    # On its own base: what the target has gained since is for `restack` to bring in.
    alone = replace(change, onto=change.base)
    staged = staging.settle(alone, with_targets_copy(alone.head, alone, touched), layout, bench)
    # The queue would rewrite a stale snapshot, but these files as they stand mislead the tool.
    checked.findings += [
        replace(finding, severity=Severity.ERROR) if _is_newly_stale(finding) else finding
        for finding in staged.findings
    ]
    for proof in verifying.prove(alone, staged.tree, layout, bench):
        checked.add(proof)


def _conflicts(change: Change, layout: Layout) -> list[Finding]:
    """As warnings, since the branch's own files are sound, and a resolver may yet settle them."""
    if change.onto.revision in change.merge_bases:
        return []
    from queues.engine.pipeline.merging import merge_change

    # How a branch is merged is for the target to say.
    with suppress(ConfigError):
        layout = Layout.read(change.onto)
    _, told = merge_change(change, layout, is_judged=layout.is_judged(change.paths))
    return [finding.as_warning() for finding in told if finding.is_error]


def _is_newly_stale(finding: Finding) -> bool:
    return finding.subject == "stale" and finding.severity is Severity.WARNING


def _with_targets_namespaces(layout: Layout, target: Tree) -> Layout:
    """The queue goes by the target's, so one that the branch moves or removes still counts."""
    known = [namespace.as_table() for namespace in layout.namespaces]
    with suppress(ConfigError):
        others = [one for one in Layout.read(target).namespaces if one.as_table() not in known]
        return replace(layout, namespaces=[*layout.namespaces, *others])
    return layout
