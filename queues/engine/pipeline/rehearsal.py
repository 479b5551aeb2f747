"""Run on a target, once, all that a change would need, and say which key mends what is missing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from queues.engine.change import Change
from queues.engine.config import CONFIG_FILE
from queues.engine.findings import CommandFailed, Fault, listing
from queues.engine.kinds.base import Namespace, ProofStatus
from queues.engine.kinds.samples import Files, next_migration
from queues.engine.merge.trees import with_targets_copy
from queues.engine.pipeline import staging
from queues.engine.pipeline.layout import Layout
from queues.engine.pipeline.suite import Suite
from queues.engine.pipeline.uncovered_folders import warn_of_unchecked
from queues.engine.workbench import Workbench
from registry.diagnosis import Check, Starting
from registry.remotes.tree import Tree

_SETUP_HINT = (
    f"Name the command that installs as `setup` under [queue] in {CONFIG_FILE}, and files that it "
    "reads as `setup_inputs`. For private packages, run `factoryops secret set NAME`."
)
_NOTHING_VERIFIED_HINT = (
    f"List commands as `verify` under [queue] in {CONFIG_FILE}, or the forge's checks as `checks`. "
    "`factoryops init` proposes commands from the project's scripts."
)
_RENUMBERING = "renumbering"
_SAMPLES = ("rehearsal_a", "rehearsal_b")
_PROOFS_STOPPED = "Proofs have stopped, or are weaker, while the target's own migrations fail. "
_VERIFY_HINT = (
    f"Under [queue] in {CONFIG_FILE}, `prepare` builds first, `env` sets variables, `database` "
    "gives a scratch DATABASE_URL and `network` opens the network."
)


def rehearse(tree: Tree, layout: Layout, bench: Workbench) -> Iterator[Check | Starting]:
    for finding in warn_of_unchecked(tree, layout):
        yield Check("namespaces", "warning", finding.message, finding.hint)
    commands = layout.config.verify_commands
    if not (commands or layout.config.queue.checks):
        detail = (
            "Nothing is verified: none of the project's tests or linters runs before a landing."
        )
        yield Check("verify", "warning", detail, _NOTHING_VERIFIED_HINT)
    if commands or any(namespace.ecosystem == "node" for namespace in layout.namespaces):
        yield Starting("Installing packages")
        yield (setup := _tried("setup", lambda: _install(tree, layout, bench), _SETUP_HINT))
        if setup.status != "ok":
            yield Check("proofs", "not checked", "They need what `setup` installs.")
            return
    working = []
    for namespace in layout.namespaces:
        yield Starting(f"Proving {namespace.name}")
        checks = list(_examined(namespace, tree, layout, bench))
        yield from checks
        if not any(check.status == "error" for check in checks):
            working.append(namespace)
    is_verified = False
    if commands:
        yield Starting(f"Running {listing(commands)}")
        verified = _tried("verify", lambda: _verify(tree, tree, layout, bench), _VERIFY_HINT)
        yield verified
        is_verified = verified.status == "ok"
    yield from _renumberings(working, tree, layout, bench, verify=is_verified)


def _install(tree: Tree, layout: Layout, bench: Workbench) -> None:
    """No more than a landing would: without `verify`, only the migration tools' workspaces."""
    tools = {namespace.workdir for namespace in layout.namespaces if namespace.ecosystem == "node"}
    for workdir in [None] if layout.config.verify_commands else sorted(tools):
        with bench.checkout(tree, only=workdir):
            pass


def _verify(tree: Tree, base: Tree, layout: Layout, bench: Workbench) -> None:
    change = Change(tree, base, base, (base.revision,), "")
    Suite(layout, bench, layout.config.verify_commands, "").judge(change, tree, base)


def _renumberings(
    namespaces: Sequence[Namespace], tree: Tree, layout: Layout, bench: Workbench, *, verify: bool
) -> Iterator[Check | Starting]:
    """Once for each kind, since a Django project may have dozens of namespaces."""
    rehearsed, empty = set[str](), dict[str, str]()
    for namespace in namespaces:
        if namespace.kind in rehearsed:
            continue
        first, second = (next_migration(namespace, tree, name) for name in _SAMPLES)
        if first and second:
            rehearsed.add(namespace.kind)
            yield Starting(f"Rehearsing a renumbering in {namespace.name}")
            yield _collide(namespace, (first, second), tree, layout, bench, verify=verify)
        elif first is not None:
            empty[namespace.kind] = namespace.name
    for kind in sorted(empty.keys() - rehearsed):
        yield Check(_RENUMBERING, "not checked", f"{empty[kind]} has no migration to follow yet.")


def _collide(
    namespace: Namespace,
    branches: Sequence[Files],
    base: Tree,
    layout: Layout,
    bench: Workbench,
    *,
    verify: bool,
) -> Check:
    """Settle each branch behind the one before, in commits that no ref names."""

    def commit(tree: Tree, parent: Tree) -> Tree:
        return Tree(base.git, base.git.commit(tree.id, parents=[parent.revision], message="Trial"))

    name, tip = namespace.name, base
    # A sample changes no source, so nothing else has to be settled.
    alone = replace(layout, namespaces=[namespace])
    try:
        for files in branches:
            head = commit(base.edit({path: base.store(text) for path, text in files.items()}), base)
            change = Change(head, tip, base, (base.revision,), "the target")
            staged = staging.settle(
                change, with_targets_copy(head, change, [namespace]), alone, bench
            )
            tip = commit(staged.tree, tip)
    except Fault as fault:
        return Check(_RENUMBERING, "error", f"In {name}: {fault}", fault.finding.hint)
    if not staged.allocations:
        return Check(_RENUMBERING, "not checked", f"{name} did not take a sample for a migration.")
    moved = staged.allocations[0]
    outcome = f"as {moved.new}" if moved.new != moved.old else "behind the first"
    detail = f"Of two migrations made at once in {name}, {moved.old} would land {outcome}."
    written = namespace.metadata(tip).intersection(base.changed_paths(tip))
    # A formatter minds the layout of JSON. It could mind other samples too, which proves nothing.
    if verify and any(path.endswith(".json") for path in written):
        hint = f"If a formatter objects, set `format` under [namespaces.NAME] in {CONFIG_FILE}."
        verified = _tried(_RENUMBERING, lambda: _verify(tip, base, layout, bench), hint)
        if verified.status != "ok":
            return replace(verified, detail=f"{detail} But then: {verified.detail}")
        detail += " `verify` passes on the result."
    return Check(_RENUMBERING, "ok", detail)


def _tried(name: str, work: Callable[[], object], usual_hint: str) -> Check:
    try:
        work()
    except Fault as fault:
        return Check(name, "error", str(fault), _cure(fault) or usual_hint)
    return Check(name, "ok", "It passes on the target.")


def _cure(fault: Fault) -> str:
    """Only where the cause is known. A hint for a branch's author is of no use on the target."""
    if isinstance(fault, CommandFailed):
        return fault.obstacle.cure if fault.obstacle else ""
    return fault.finding.hint if fault.finding.code == "unavailable" else ""


def _examined(
    namespace: Namespace, tree: Tree, layout: Layout, bench: Workbench
) -> Iterator[Check]:
    name = namespace.name
    if damage := [finding.code for finding in namespace.inspect(tree) if finding.is_error]:
        detail = f"It carries old damage: {listing(dict.fromkeys(damage))}."
        yield Check(name, "warning", detail, "Run `factoryops repair` in a checkout.")
    try:
        proof = namespace.examine(tree, bench)
    except Fault as fault:
        yield Check(name, "error", str(fault), _cure(fault) or fault.finding.hint)
        return
    if proof is None:
        return
    for finding in (error for error in proof.findings if error.is_error):
        stops = _PROOFS_STOPPED if finding.code == "migration_failed" else ""
        yield Check(name, "warning", stops + finding.message, finding.hint)
    if proof.status is ProofStatus.PASSED:
        yield Check(name, "ok", proof.detail)
    elif layout.requires_proof(namespace) and proof.status is not ProofStatus.FAILED:
        yield Check(name, "error", f"It requires a full proof. {proof.detail}")
    elif proof.status is not ProofStatus.FAILED:
        yield Check(
            name, "not checked" if proof.status is ProofStatus.NOT_RUN else "warning", proof.detail
        )
