"""What `doctor --repo` asks of the server. It changes nothing on the remote."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

from django.conf import settings

from accounts.actors import Actor
from accounts.errors import TryLater
from accounts.models import Role
from queues.engine.config import ConfigError
from queues.engine.findings import Fault, printable
from queues.engine.pipeline.layout import Layout
from queues.engine.pipeline.rehearsal import rehearse
from queues.engine.sandbox import enforcement
from queues.engine.sandbox.confinement import Unconfined
from queues.engine.workbench import Workbench
from queues.landing import tracking
from queues.landing.job import workbench
from queues.models import Queue
from queues.pulls import diagnosis
from registry.connections import link_of
from registry.diagnosis import Check, Starting
from registry.remotes import large_files, submodules
from registry.remotes.git import SERVICE
from registry.remotes.identity import CannotSign, Identity
from registry.remotes.mirror import Mirror, NotAtomic, RemoteUnavailable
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
    yield _commits(queue, mirror.identity)
    tree = Tree(mirror.git, tip)
    try:
        layout = Layout.read(tree)
    except ConfigError as error:
        yield Check("config", "error", error.finding.message, "Submit a change that corrects it.")
        return
    yield Check("config", "ok", f"Its lanes: {', '.join(layout.all_lanes)}.")
    yield from diagnosis.diagnose(queue, layout.config.queue, tree)
    bench, home = workbench(queue, layout), settings.FACTORYOPS_HOME
    is_confined = not isinstance(bench.runner.sandbox, Unconfined)
    yield from enforcement.examine(layout.config.queue.limits, home, is_confined=is_confined)
    yield from _outside_content(tree, bench)
    yield from rehearse(tree, layout, bench)


def _outside_content(tree: Tree, bench: Workbench) -> Iterator[Check | Starting]:
    if not (submodules.FILE in tree.files or large_files.pointers_in(tree)):
        return
    yield Starting("Fetching Git LFS files and submodules")
    try:
        with bench.bare_checkout(tree):
            yield Check("content", "ok", "The Git LFS files and submodules in use can be fetched.")
    except Fault as fault:
        yield Check("content", "error", str(fault), fault.finding.hint)


def _commits(queue: Queue, identity: Identity) -> Check:
    try:
        identity.try_signing()
    except CannotSign as error:
        return Check("commits", "error", str(error), error.hint)
    detail = f"They are by {identity}."
    if identity.person == SERVICE and link_of(queue.target.repository):
        hint = (
            f'Run `factoryops repo identity {queue.repository_name} "NAME <EMAIL>"`. On GitHub, '
            "`factoryops forge connect` takes the name of FactoryOps's account there."
        )
        refusal = "A host that checks a commit's author, such as Vercel, will not deploy them."
        return Check("commits", "warning", f"{detail} {refusal}", hint)
    return Check("commits", "ok", detail)


def _remote(queue: Queue, mirror: Mirror, tip: str) -> Check:
    where = f"{queue.target.branch} is at {tip[:10]}."
    if mirror.is_read_only:
        return Check("remote", "ok", f"{where} In shadow mode it is only read.")
    try:
        mirror.try_push()
    except NotAtomic as error:
        return Check("remote", "error", str(error), error.hint)
    except RemoteUnavailable as error:
        hint = (
            f"Give it the right to push, or run `factoryops repo shadow {queue.repository_name}`."
        )
        return Check("remote", "error", f"It can be read, but not pushed to: {error}", hint)
    return Check("remote", "ok", where)
