"""What `doctor --repo` asks of the server. It changes nothing on the remote."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

from django.conf import settings

from accounts.actors import Actor
from accounts.errors import TryLater
from accounts.models import Role
from queues.engine.config import ConfigError
from queues.engine.findings import printable
from queues.engine.pipeline.layout import Layout
from queues.engine.pipeline.rehearsal import rehearse
from queues.engine.sandbox import enforcement
from queues.engine.sandbox.confinement import Unconfined
from queues.landing import tracking
from queues.landing.job import workbench
from queues.models import Queue
from queues.pulls import diagnosis
from registry.diagnosis import Check, Starting
from registry.remotes.mirror import Mirror, RemoteUnavailable
from registry.remotes.tree import Tree


def examine(actor: Actor, queue: Queue) -> Iterator[Check | Starting]:
    """The role is checked at once, and the work is done as the result is read."""
    actor.require(Role.ADMIN, to="examine a repository", repository=queue.repository_name)
    return (
        replace(step, detail=printable(step.detail)) if isinstance(step, Check) else step
        for step in _steps(queue)
    )


def as_messages(steps: Iterable[Check | Starting]) -> Iterator[dict[str, Any]]:
    """Each activity as it begins, and at the end all checks."""
    checks = []
    for step in steps:
        if isinstance(step, Check):
            checks.append(asdict(step))
        else:
            yield asdict(step)
    yield {"checks": checks}


def _steps(queue: Queue) -> Iterator[Check | Starting]:
    yield Starting("Fetching the target")
    try:
        with tracking.remote_of(queue) as mirror:
            yield from _checks(queue, mirror)
    except TryLater as outage:
        hint = (
            "Check the URL and the credential, with `factoryops repo set-url` or `forge connect`."
        )
        yield Check("remote", "error", str(outage), hint)


def _checks(queue: Queue, mirror: Mirror) -> Iterator[Check | Starting]:
    tip = tracking.refresh(queue, mirror)
    yield _remote(queue, mirror, tip)
    tree = Tree(mirror.git, tip)
    try:
        layout = Layout.read(tree)
    except ConfigError as error:
        yield Check("config", "error", error.finding.message, "Submit a change that corrects it.")
        return
    yield Check("config", "ok", f"Its lanes: {', '.join(layout.all_lanes)}.")
    yield from diagnosis.diagnose(queue, layout.config.queue, tree)
    bench, home = workbench(queue.target.repository, layout), settings.FACTORYOPS_HOME
    is_confined = not isinstance(bench.runner.sandbox, Unconfined)
    yield from enforcement.examine(layout.config.queue.limits, home, is_confined=is_confined)
    yield from rehearse(tree, layout, bench)


def _remote(queue: Queue, mirror: Mirror, tip: str) -> Check:
    where = f"{queue.target.branch} is at {tip[:10]}."
    if mirror.is_read_only:
        return Check("remote", "ok", f"{where} In shadow mode it is only read.")
    try:
        mirror.try_push(tip, f"{queue.ref_prefix}doctor")
    except RemoteUnavailable as error:
        hint = (
            f"Give it the right to push, or run `factoryops repo shadow {queue.repository_name}`."
        )
        return Check("remote", "error", f"It can be read, but not pushed to: {error}", hint)
    return Check("remote", "ok", where)
