"""Queue a repair for a broken target: a branch that mends it, or what `repair` writes."""

from collections.abc import Callable

from accounts.actors import Actor
from accounts.errors import Conflict, Malformed
from accounts.models import Role
from queues.engine.findings import Fault, Finding, printable
from queues.engine.kinds.base import Namespace, Settlement
from queues.landing import tracking
from queues.landing.job import workbench
from queues.landing.layouts import TargetLayout
from queues.models import Entry, Queue
from queues.services import submissions
from registry.remotes.tree import Edits, Tree

BRANCH = "factoryops/repair"
_MOST_COMMITS = 50
_BY_HAND = "Run `factoryops repair` in a checkout for the steps, or name a branch that mends it."


def prepare(
    actor: Actor, queue: Queue, rules: submissions.ForgeRules, *, reason: str, branch: str = ""
) -> Callable[[], Entry]:
    """Do the slow work, and return the rest."""
    actor.require(Role.ADMIN, to="queue a repair", repository=queue.repository_name)
    if not reason.strip():
        raise Malformed("A repair needs a reason.")
    pinned = submissions.pin(
        actor,
        rules,
        branch=branch or _write_branch(queue),
        emergency=True,
        reason=reason,
        repository=queue.repository_name,
        target=queue.target.branch,
    )
    return lambda: submissions.submit(actor, pinned)[0]


def _write_branch(queue: Queue) -> str:
    if queue.target.repository.is_shadow:
        raise Conflict("In shadow mode nothing is written.", _BY_HAND, code="nothing_to_land")
    with tracking.remote_of(queue) as mirror:
        tip, ref = tracking.refresh(queue, mirror), f"refs/heads/{BRANCH}"
        tree = _repaired(queue, Tree(mirror.git, tip))
        commit = mirror.identity.commit(
            mirror.git, tree.name, parents=[tip], message="Repair migration metadata\n"
        )
        mirror.push({ref: (mirror.list_refs(ref).get(ref, ""), commit)})
    return BRANCH


def _repaired(queue: Queue, target: Tree) -> Tree:
    layout = TargetLayout.at(target.git, target.revision).layout
    bench, tree, left = workbench(queue, layout), target, []
    for namespace in layout.namespaces:
        try:
            settlement = _restored(namespace, target) or namespace.repair(
                target, bench, force=False
            )
        except Fault as fault:
            left.append(fault.finding)
        else:
            tree = tree.edit(settlement.edits)
            left += (finding for finding in settlement.findings if finding.is_error)
    if tree is target:
        why = printable(left[0].message) if left else "No metadata is damaged that a tool can mend."
        raise Conflict(f"There is nothing to queue. {why}", _BY_HAND, code="nothing_to_land")
    return tree


def _restored(namespace: Namespace, target: Tree) -> Settlement | None:
    """Unreadable files as they last were, provided that this leaves no migration out."""
    paths = [
        finding.path
        for finding in _errors(namespace, target)
        if finding.code == "unreadable_metadata"
    ]
    if not paths:
        return None
    search = ("log", f"-{_MOST_COMMITS}", "--format=%H", "--first-parent", target.revision, "--")
    for commit in target.git.text(*search, *(f":(literal){path}" for path in paths)).split():
        then = Tree(target.git, commit)
        if all(path in then.files for path in paths):
            edits: Edits = {path: then.files[path] for path in paths}
            old = _errors(namespace, then)
            if not any(finding.code == "unreadable_metadata" for finding in old):
                is_whole = all(finding in old for finding in _errors(namespace, target.edit(edits)))
                return Settlement(edits) if is_whole else None
    return None


def _errors(namespace: Namespace, tree: Tree) -> list[Finding]:
    return [finding for finding in namespace.inspect(tree) if finding.is_error]
