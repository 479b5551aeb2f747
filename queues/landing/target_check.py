"""Verify a target onto which entries were carried untested, and name the culprits if it is red."""

import logging
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from accounts import clock
from accounts.actors import SERVICE
from queues.engine.findings import CommandFailed, Unavailable, printable
from queues.engine.pipeline.suite import Suite, commands_reached
from queues.engine.sandbox.process import Stopped
from queues.engine.workbench import excuse_if_certain
from queues.landing import claims, scheduling, transitions, untested
from queues.landing.job import workbench
from queues.landing.layouts import TargetLayout
from queues.models import Entry, Queue
from registry.advisory_locks import session_lock
from registry.connections import mirror_of
from registry.remotes.git import GitError
from registry.remotes.mirror import Mirror, RemoteUnavailable
from registry.remotes.tree import Tree
from registry.remotes.waiting import regain_slot

logger = logging.getLogger(__name__)

_LOCK_CLASS = 7305
_AFTER_OUTAGE = timedelta(minutes=10)


def verify_target(queue_id: int) -> None:
    with session_lock(_LOCK_CLASS, queue_id, wait=False) as is_alone:
        queue = Queue.objects.select_related("target__repository").get(pk=queue_id)
        if not (is_alone and queue.carried):
            return
        try:
            problem, culprits = _examine(queue, mirror_of(queue.target.repository))
        except Stopped:
            return
        except (Unavailable, RemoteUnavailable, GitError) as error:
            logger.warning("%s could not be verified: %s", queue, error)
            Queue.objects.filter(pk=queue_id).update(target_due_at=clock.now() + _AFTER_OUTAGE)
            return
        _record(queue, problem, culprits)


def _examine(queue: Queue, mirror: Mirror) -> tuple[str, Sequence[Entry]]:
    if not mirror.obtain(queue.tip, ref=queue.target.ref):
        raise RemoteUnavailable(f"The remote no longer has the commit {queue.tip[:10]}.")
    mirror.fetch_tags()
    regain_slot()
    layout = TargetLayout.at(mirror.git, queue.tip).layout
    bench = workbench(queue, layout, stop=claims.shutting_down)
    suite = Suite(layout, bench, layout.config.verify_commands, queue.target.branch)
    landed = queue.entries.landed().select_related("candidate", "outcome").in_bulk(queue.carried)
    entries = [landed[key] for key in queue.carried if key in landed]
    if not entries:
        return "", []
    assert entries[0].candidate is not None
    base = Tree(mirror.git, entries[0].candidate.base_sha)
    if not (failed := _failure(suite, queue.tip, base)):
        return "", []
    reached = replace(suite, commands=commands_reached(failed))

    def is_red(entry: Entry) -> bool:
        return entry.landed_sha == queue.tip or bool(_failure(reached, entry.landed_sha, base))

    first = bisect_left(entries, True, key=is_red)
    where = f"{queue.target.branch} fails at {queue.tip[:10]}"
    if first == len(entries):
        return f"{where}, but passed with each carried entry. {failed}", []
    culprit = entries[first]
    said = next(found for found in culprit.findings if found["code"] == untested.CARRIED)
    name = f"entry {culprit.pk} ({culprit.branch})"
    return f"{where}, and has since {name} landed. {said['message']}\n{failed}", [culprit]


def _failure(suite: Suite, commit: str, base: Tree) -> CommandFailed | None:
    try:
        suite.run(Tree(base.git, commit), base, "verify, on the target")
    except CommandFailed as failed:
        excuse_if_certain(failed)
        return failed
    return None


def _record(examined: Queue, problem: str, culprits: Sequence[Entry]) -> None:
    with scheduling.changing(examined.pk) as queue:
        queue.carried = [key for key in queue.carried if key not in examined.carried]
        queue.target_problem, queue.target_due_at = printable(problem), None
        queue.save(update_fields=["carried", "target_problem", "target_due_at"])
        if not problem:
            return transitions.note_queue(queue, "target_verified", commit=examined.tip)
        facts = {"commit": examined.tip, "message": queue.target_problem}
        ids = [entry.pk for entry in culprits]
        transitions.note_queue(queue, "target_red", SERVICE, entries=ids, **facts)
        for entry in culprits:
            transitions.note(entry, "broke_target", SERVICE, **facts)
    return None
