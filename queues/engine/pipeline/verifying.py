"""Run each kind's proof on a candidate."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from queues.engine.change import Change
from queues.engine.findings import Finding, reject_or_wait
from queues.engine.kinds.base import Namespace, Proof, ProofStatus
from queues.engine.merge.duplicates import repeats_from_merge
from queues.engine.pipeline import gates
from queues.engine.pipeline.layout import Layout
from queues.engine.workbench import Workbench
from registry.remotes.tree import Tree

PROOF_REQUIRED = "proof_required"


def prove(
    change: Change, candidate: Tree, layout: Layout, bench: Workbench, waived: Collection[str] = ()
) -> Iterator[Proof]:
    for namespace in layout.touched(change.paths):
        with_rows = replace(bench, rows=layout.rows_policy(namespace))
        if (proof := namespace.prove(change, candidate, with_rows)) is None:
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
