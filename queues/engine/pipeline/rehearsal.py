"""Run on a target, once, all that a change would need, and say which key mends what is missing."""

from collections.abc import Callable, Iterator

from queues.engine.change import Change
from queues.engine.config import CONFIG_FILE
from queues.engine.findings import CommandFailed, Fault, listing
from queues.engine.kinds.base import Namespace, ProofStatus
from queues.engine.pipeline import verifying
from queues.engine.pipeline.layout import Layout
from queues.engine.pipeline.uncovered_folders import unchecked_folders
from queues.engine.workbench import Workbench
from registry.diagnosis import Check
from registry.remotes.tree import Tree

_SETUP_HINT = (
    f"Name the command that installs as `setup` under [queue] in {CONFIG_FILE}, and files that it "
    "reads as `setup_inputs`. For private packages, run `factoryops secret set NAME`."
)
_VERIFY_HINT = (
    f"Under [queue] in {CONFIG_FILE}, `prepare` builds first, `env` sets variables, `database` "
    "gives a scratch DATABASE_URL and `network` opens the network."
)


def rehearse(tree: Tree, layout: Layout, bench: Workbench) -> Iterator[Check]:
    for finding in unchecked_folders(tree.files, layout):
        yield Check("namespaces", "warning", finding.message, finding.hint)
    queue = layout.config.queue
    if queue.verify or any(one.ecosystem == "node" for one in layout.namespaces):
        yield (setup := _tried("setup", lambda: bench.try_setup(tree), _SETUP_HINT))
        if setup.status != "ok":
            yield Check("proofs", "not checked", "They need what `setup` installs.")
            return
    for namespace in layout.namespaces:
        yield from _examined(namespace, tree, layout, bench)
    if queue.verify:
        itself = Change(tree, tree, tree, (tree.revision,), "")
        yield _tried(
            "verify",
            lambda: verifying.run_verify_commands(itself, tree, layout, bench),
            _VERIFY_HINT,
        )


def _tried(name: str, work: Callable[[], object], usual_hint: str) -> Check:
    try:
        work()
    except Fault as fault:
        is_unexplained = isinstance(fault, CommandFailed) or fault.finding.code != "unavailable"
        return Check(
            name, "error", str(fault), usual_hint if is_unexplained else fault.finding.hint
        )
    return Check(name, "ok", "It passes on the target.")


def _examined(
    namespace: Namespace, tree: Tree, layout: Layout, bench: Workbench
) -> Iterator[Check]:
    name = namespace.name
    if damage := [one.code for one in namespace.inspect(tree) if one.is_error]:
        detail = f"It carries old damage: {listing(dict.fromkeys(damage))}."
        yield Check(name, "warning", detail, "Run `factoryops repair` in a checkout.")
    try:
        proof = namespace.examine(tree, bench)
    except Fault as fault:
        yield Check(name, "error", str(fault), fault.finding.hint)
        return
    if proof is None:
        return
    for finding in (one for one in proof.findings if one.is_error):
        yield Check(name, "warning", finding.message, finding.hint)
    if proof.status is ProofStatus.PASSED:
        yield Check(name, "ok", proof.detail)
    elif layout.requires_proof(namespace) and proof.status is not ProofStatus.FAILED:
        yield Check(name, "error", f"It requires a full proof. {proof.detail}")
    elif proof.status is not ProofStatus.FAILED:
        yield Check(
            name, "not checked" if proof.status is ProofStatus.NOT_RUN else "warning", proof.detail
        )
