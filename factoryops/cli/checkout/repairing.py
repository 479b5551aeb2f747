"""`repair`: mend what can be mended, and say exactly what to do about the rest."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from factoryops.cli.checkout import baseline
from factoryops.cli.checkout.local import Checkout
from queues.engine.findings import Fault, Finding, Severity
from queues.engine.kinds.base import Namespace
from queues.engine.pipeline.layout import Layout
from queues.engine.workbench import Workbench
from registry.remotes.tree import Edits, Tree


@dataclass
class Repaired:
    edits: Edits = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def repair(checkout: Checkout, *, force: bool) -> Repaired:
    tree, repaired = checkout.working_tree(), Repaired()
    layout = Layout.read(tree)
    bench = checkout.workbench(layout)
    for namespace in layout.namespaces:
        settlement = namespace.repair(tree, bench, force=force)
        checkout.write(settlement.edits)
        repaired.edits |= settlement.edits
        mended, told = tree.edit(settlement.edits), list(settlement.findings)
        left = _left(namespace, mended, bench, is_proved=bool(told))
        told += (one.as_warning() for one in left if one.message not in {t.message for t in told})
        for one in told:
            is_done = one.severity is Severity.INFO
            repaired.findings.append(
                one if is_done else replace(one, hint=namespace.way_out(one, mended))
            )
    return repaired


def _left(namespace: Namespace, tree: Tree, bench: Workbench, *, is_proved: bool) -> list[Finding]:
    findings = list(namespace.inspect(tree))
    # `check` says why a proof cannot run.
    with suppress(Fault):
        if not is_proved and (proof := namespace.examine(tree, bench)):
            findings += proof.findings
    return [one for one in baseline.applied(findings, tree) if one.is_error]
