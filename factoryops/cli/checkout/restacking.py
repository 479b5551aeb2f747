"""`restack`: merge the target into a branch and settle it, as the queue would."""

import json
import os
from dataclasses import dataclass, field, replace

from factoryops.cli.checkout.local import Checkout
from factoryops.errors import CannotRun
from queues.engine.change import Change
from queues.engine.findings import Finding, Rejected, listing, reject_errors
from queues.engine.hints import restack_hint
from queues.engine.kinds.base import Allocation, Proof
from queues.engine.merge.trees import Merge, with_targets_copy
from queues.engine.pipeline import gates, regenerating, staging, verifying
from queues.engine.pipeline.layout import Layout
from queues.engine.pipeline.merging import merge_change
from queues.engine.pipeline.resolving import Resolver
from registry.remotes.tree import Tree

_STATE_FILE = "FACTORYOPS_RESTACK"
_KEPT_REF = "refs/restack-aborted"
_CONTINUE_HINT = (
    "Resolve those files and `git add` them, then run `factoryops restack --continue`. "
    "To give up, run `factoryops restack --abort`."
)


@dataclass
class Restacked:
    # None where nothing was committed.
    commit: str | None = None
    allocations: list[Allocation] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    proofs: list[Proof] = field(default_factory=list)
    # The namespaces whose SQL the tool has written again.
    rewritten: list[str] = field(default_factory=list)
    # Whether a database that ran the branch's migrations would rerun or miss some.
    needs_reset: bool = False


def start(
    checkout: Checkout,
    target_name: str,
    *,
    prove: bool,
    regenerate: bool = False,
    resolve: bool = True,
) -> Restacked:
    git = checkout.git
    if checkout.is_mid_operation():
        hint = _CONTINUE_HINT if _saved_target(checkout) else "Finish or abort it first."
        raise CannotRun("A merge, rebase or cherry-pick is in progress.", hint)
    head, onto = checkout.commit_named("HEAD"), checkout.commit_named(target_name)
    if dirty := git.paths("diff", "-z", "--name-only", "HEAD") + _staged(checkout):
        message = f"There are uncommitted changes, in {listing(sorted(set(dirty)))}."
        raise CannotRun(message, "Commit or stash them first.", "uncommitted_changes")
    if head != onto and git.is_ancestor(head, of=onto):
        git.run("merge", "--quiet", "--ff-only", "--no-overwrite-ignore", onto)
        return Restacked(onto)

    change = checkout.change(head=head, onto=onto, target_name=target_name)
    layout = Layout.read(change.onto)
    findings = gates.gate(change, layout)
    reject_errors(findings)
    resolver = Resolver(checkout.workbench(layout).runner) if resolve else None
    merged, told = merge_change(change, layout, is_judged=True, is_proved=prove, resolver=resolver)
    if merged.conflicts:
        _leave_conflicts(checkout, change, merged, regenerate)
        return Restacked(findings=[replace(told[0], hint=_CONTINUE_HINT), *told[1:]])
    result, tree = _settle(checkout, change, merged.tree, [*findings, *told], prove, regenerate)
    is_merged = git.is_ancestor(onto, of=head)
    if not is_merged or tree.id != change.head.id:
        parents = [head] if is_merged else [head, onto]
        result.commit = checkout.commit(tree, parents=parents, message=_message(change, result))
        # A fast-forward refuses to overwrite untracked files.
        git.run("merge", "--quiet", "--ff-only", "--no-overwrite-ignore", result.commit)
    return result


def resume(checkout: Checkout, *, prove: bool, regenerate: bool = False) -> Restacked:
    git = checkout.git
    target_name = _require_saved_target(checkout)
    if unsettled := git.paths("diff", "-z", "--name-only"):
        message = f"Not yet resolved and added: {listing(sorted(set(unsettled)))}."
        raise CannotRun(message, _CONTINUE_HINT, "conflict")
    head, onto = checkout.commit_named("HEAD"), checkout.commit_named("MERGE_HEAD")
    change = checkout.change(head=head, onto=onto, target_name=target_name)
    resolved = Tree(git, git.text("write-tree"))
    _refuse_markers(resolved, change)
    namespaces = Layout.read(change.onto).touched(change.paths)
    _refuse_edited_migrations(resolved, change, {p for n in namespaces for p in n.bodies(resolved)})
    state = json.loads((file := checkout.git_file(_STATE_FILE)).read_text())
    start = with_targets_copy(resolved, change, namespaces)
    try:
        regenerate = regenerate or state.get("regenerate", False)
        result, tree = _settle(checkout, change, start, [], prove, regenerate)
    except Rejected as refusal:
        if refusal.finding.code != "hand_written_sql":
            raise
        file.write_text(json.dumps(state | {"regenerate": False}))
        hint = "Run `factoryops restack --continue --no-proof`, and then correct the SQL yourself."
        raise Rejected(replace(refusal.finding, hint=hint)) from None
    result.commit = checkout.commit(tree, parents=[head, onto], message=_message(change, result))
    git.run("read-tree", "-m", "-u", resolved.id, tree.id)
    git.run("update-ref", "-m", "factoryops restack", "HEAD", result.commit, head)
    git.run("merge", "--quit")
    checkout.git_file(_STATE_FILE).unlink()
    return result


def is_unfinished(checkout: Checkout) -> bool:
    return _saved_target(checkout) is not None


def abort(checkout: Checkout) -> str:
    """Returns a commit that holds the files as they stood, resolutions and all."""
    _require_saved_target(checkout)
    kept = checkout.working_tree().revision
    checkout.git.run("update-ref", "--create-reflog", _KEPT_REF, kept)
    checkout.git.run("merge", "--abort")
    checkout.git_file(_STATE_FILE).unlink()
    return kept


def _settle(
    checkout: Checkout,
    change: Change,
    merged: Tree,
    findings: list[Finding],
    prove: bool,
    regenerate: bool,
) -> tuple[Restacked, Tree]:
    layout = Layout.read(change.onto)
    bench = checkout.workbench(layout)
    staged, rewritten = staging.settle(change, merged, layout, bench, findings), list[str]()
    if regenerate:
        change, staged, rewritten = regenerating.regenerate(change, staged, layout, bench)
    proofs = list(verifying.prove(change, staged.tree, layout, bench)) if prove else []
    findings = [*staged.findings, *(finding for proof in proofs for finding in proof.findings)]
    reject_errors(findings)
    findings = [replace(f, hint="") if f.hint == restack_hint(change) else f for f in findings]
    moved = {a.namespace for a in staged.allocations if a.old != a.new or a.is_restamped}
    # Records and counters have numbers too, but no database runs them.
    moved -= {namespace.name for namespace in layout.namespaces if namespace.are_numbers_final}
    needs_reset = bool(rewritten or moved)
    result = Restacked(None, list(staged.allocations), findings, proofs, rewritten, needs_reset)
    return result, staged.tree


def _leave_conflicts(checkout: Checkout, change: Change, merged: Merge, regenerate: bool) -> None:
    """Start git's own merge, and resolve for the author all that is not theirs to resolve."""
    git, onto = checkout.git, change.onto.revision
    said = git.run(
        *_without_drivers(checkout), "merge", "--no-commit", "--no-ff", onto, allow=(0, 1, 2)
    )
    if git.resolve("MERGE_HEAD") is None:
        raise CannotRun(f"git could not start the merge: {os.fsdecode(said.stderr).strip()}")
    state = {"onto": onto, "target_name": change.target_name, "regenerate": regenerate}
    checkout.git_file(_STATE_FILE).write_text(json.dumps(state))
    unmerged = git.paths("diff", "-z", "--name-only", "--diff-filter=U")
    if ours := sorted({*unmerged, *merged.merged} - merged.conflicts.keys()):
        checkout.write({path: merged.tree.files.get(path) for path in ours})
        git.run("update-index", "--add", "--remove", "--", *ours)
    for path in sorted(merged.conflicts.keys() - unmerged):
        _mark_unmerged(checkout, merged, path)


def _without_drivers(checkout: Checkout) -> list[str]:
    """Options that put a merge by lines in place of each driver, any of which a branch may name."""
    asked = ("config", "-z", "--name-only", "--get-regexp", r"^merge\..+\.driver$")
    keys = os.fsdecode(checkout.git.run(*asked, allow=(0, 1)).stdout).split("\0")[:-1]
    return [part for key in keys for part in ("-c", f"{key}=git merge-file %A %O %B")]


def _mark_unmerged(checkout: Checkout, merged: Merge, path: str) -> None:
    """git has merged the file, but its key is there twice, or the target forbids the merge."""
    file, tree = merged.conflicts[path], merged.tree
    if not (file.blobs and tree.has_file(path)):
        return
    base, target, branch = file.blobs
    checkout.write(
        {path: tree.store(file.marked, tree.files[path].mode) if file.marked else branch}
    )
    stages = enumerate((base, branch, target), start=1)
    records = [f"0 {'0' * len(tree.id)}", *(f"{b.mode} {b.id} {n}" for n, b in stages if b)]
    listed = os.fsencode("".join(f"{record}\t{path}\0" for record in records))
    checkout.git.run("update-index", "-z", "--index-info", stdin=listed)


def _refuse_markers(resolved: Tree, change: Change) -> None:
    written = set(resolved.changed_paths(change.head)) & set(resolved.changed_paths(change.onto))
    contents = resolved.read_many(sorted(filter(resolved.has_file, written)))
    if marked := [path for path, text in contents.items() if b"\n<<<<<<< " in b"\n" + text]:
        raise CannotRun(
            f"Conflict markers are left in {listing(marked)}.", _CONTINUE_HINT, "conflict"
        )


def _refuse_edited_migrations(resolved: Tree, change: Change, settled: set[str]) -> None:
    """Settling takes migrations from the two commits, so an edit made meanwhile would be lost."""
    known = {*change.head.files.values(), *change.onto.files.values()}
    if edited := [path for path in sorted(settled) if resolved.files[path] not in known]:
        message = f"Changed during the merge: {listing(edited)}."
        hint = "Undo that, run `factoryops restack --continue --no-proof`, and make it again."
        raise CannotRun(message, hint, "uncommitted_changes")


def _staged(checkout: Checkout) -> list[str]:
    return checkout.git.paths("diff", "-z", "--name-only", "--cached")


def _saved_target(checkout: Checkout) -> str | None:
    file = checkout.git_file(_STATE_FILE)
    state = json.loads(file.read_text()) if file.exists() else {}
    is_current = state and state["onto"] == checkout.git.resolve("MERGE_HEAD")
    return str(state["target_name"]) if is_current else None


def _require_saved_target(checkout: Checkout) -> str:
    if (target_name := _saved_target(checkout)) is None:
        raise CannotRun("No restack is in progress.", "Run `factoryops restack --onto REF`.")
    return target_name


def _message(change: Change, result: Restacked) -> str:
    moves = [
        f"{item.old} is now {item.new}." for item in result.allocations if item.old != item.new
    ]
    return "\n".join([f"Restack onto {change.target_name}", *([""] if moves else []), *moves, ""])
