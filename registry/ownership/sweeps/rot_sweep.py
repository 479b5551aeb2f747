"""The rot sweep. A repository that cannot be read keeps the findings that it has."""

import logging
from collections import Counter
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q

from accounts import clock
from accounts.actors import SERVICE, Actor
from accounts.errors import Refusal
from accounts.models import Event, User
from registry.codeowners import files, linting
from registry.codeowners.text import as_utf8
from registry.models import Maintainer, OwnerRow, Repository, SweepRun
from registry.ownership import (
    codeowners_export,
    codeowners_import,
    findings,
    maintainer_states,
    maintainers,
    offboarding,
)
from registry.ownership.changes import Changes, locked
from registry.ownership.directory import Directory
from registry.ownership.findings import ObservedRot
from registry.ownership.maintainer_selectors import People, require_administrator
from registry.ownership.sweeps import retirement_sweep, rot_rules, runs
from registry.ownership.sweeps.activity import Activity
from registry.ownership.sweeps.runs import Outcome
from registry.queue_backend import TargetSnapshot, queue_backend
from registry.remotes import history
from registry.remotes.git import GitError
from registry.remotes.tree import Tree

logger = logging.getLogger(__name__)

_KIND = runs.Kind.ROT
# After a change in the registry, the next sweep comes this soon.
_SOON = timedelta(seconds=30)
_CHANGES = ("area.", "maintainer.", "owner_row.", "owners.", "repository.")


def sweep(actor: Actor) -> SweepRun:
    require_administrator(actor, to="run a sweep")
    return runs.on_demand(actor, _KIND, _work)


def sweep_if_due() -> None:
    runs.on_schedule(_KIND, lambda: runs.is_due(_KIND) or _has_news(), _work)


def _has_news() -> bool:
    last = runs.real_runs(_KIND).first()
    if last is None or clock.now() - last.started_at < _SOON:
        return False
    is_ours = Q(*(("action__startswith", start) for start in _CHANGES), _connector=Q.OR)
    return Event.objects.filter(is_ours, at__gt=last.started_at).exists()


def _work(run: SweepRun) -> None:
    # Such as those that `createsuperuser` makes.
    for account in User.objects.filter(maintainer=None, is_active=True).order_by("pk"):
        try:
            maintainers.enrol(SERVICE, account)
        except Refusal as refusal:
            run.notes.append(f"The account {account} has no maintainer: {refusal}")
    counts: Counter[str] = Counter(findings=0, opened=0, resolved=0)
    repositories = list(Repository.objects.present().order_by("name"))
    for repository in repositories:
        try:
            counts.update(_sweep_repository(run, repository))
        except (Refusal, GitError, files.Unreadable) as error:
            run.notes.append(f"{repository} was not examined: {error}")
        except Exception as error:  # one repository's trouble must not stop the others
            logger.exception("%s could not be swept", repository)
            run.notes.append(f"{repository} was not examined: {type(error).__name__}. See the log.")
    counts.update(_sweep_maintainers())
    run.counts = dict(counts)
    if len(run.commits) < len(repositories):
        run.outcome = Outcome.PARTIAL if run.commits else Outcome.UNKNOWN


def _sweep_repository(run: SweepRun, repository: Repository) -> dict[str, int]:
    target = queue_backend().read_target(repository)
    with locked(SERVICE) as changes:
        codeowners_import.reconcile(changes, Directory(repository))
    directory, now = Directory(repository), clock.now()
    if problem := directory.source.problem:
        run.notes.append(f"{repository} was not examined: {problem}")
        message = f"The owners cannot be read, so the last import stands: {problem}"
        with locked(SERVICE) as changes:
            seen = [ObservedRot("invalid_rule", "unreadable", message, "Mend it on the target.")]
            return findings.record(changes, repository, seen, is_complete=False)
    policy = directory.source.policy
    days = (policy.inactive_days, policy.agent_inactive_days, settings.FACTORYOPS_PERSON_QUIET_DAYS)
    activity = Activity(directory, target, now - timedelta(days=max(days)))
    _date_rows(directory, target)
    retired = OwnerRow.objects.filter(area__repository=repository, maintainer__state="retired")
    seen = [
        *rot_rules.in_names(directory, list(retired.order_by("pk"))),
        *rot_rules.in_rows(directory, activity, now),
        *rot_rules.in_areas(directory, activity),
        *rot_rules.in_policy(directory, target.approvals),
        *_in_file(directory, target),
    ]
    with locked(SERVICE) as changes:
        _keep_activity(changes, directory, activity)
        counts = findings.record(changes, repository, seen)
    run.commits[repository.name] = target.tip
    if activity.is_truncated:
        run.notes.append(
            f"Of {repository}, only commits since {activity.known_since:%Y-%m-%d} were read."
        )
        counts["cut"] = 1
    return counts


def _in_file(directory: Directory, target: TargetSnapshot) -> list[ObservedRot]:
    file = codeowners_export.read_file(directory, target)
    paths = map(as_utf8, Tree(target.mirror.git, target.tip).files)
    if directory.source.follows_file:
        rules = file.rules if file else ()
    else:
        rules = tuple(rule for rule, _area in directory.rules)
    problems = [*(file.problems if file else ()), *linting.lint(rules, directory.dialect, paths)]
    return [
        *rot_rules.in_rules(directory, problems),
        *rot_rules.in_export(directory, codeowners_export.propose(directory, file)),
    ]


def _date_rows(directory: Directory, target: TargetSnapshot) -> None:
    """Whoever last wrote a line of the file confirmed its owners then."""
    undated = [row for row in directory.all_rows if not row.confirmed_at]
    dates: dict[int, datetime] = {}
    if any(row.area.is_in_file for row in undated):
        source = directory.source
        dates = history.line_dates(target.mirror.git, source.commit, source.path)
    for row in undated:
        row.confirmed_at = dates.get(row.area.line or 0, row.created_at)


def _keep_activity(changes: Changes, directory: Directory, activity: Activity) -> None:
    """Read again under the lock, since the directory is as old as the sweep."""
    read = {row.pk: row for row in directory.all_rows}
    for row in OwnerRow.objects.filter(area__repository=directory.repository, ended_at=None):
        if earlier := read.get(row.pk):
            changes.set(row, last_activity_at=activity.of_row(earlier))
            changes.set(row, confirmed_at=row.confirmed_at or earlier.confirmed_at)
    for maintainer in Maintainer.objects.filter(pk__in=activity.latest):
        latest = activity.latest[maintainer.pk]
        changes.set(maintainer, last_activity_at=max(latest, maintainer.last_activity_at or latest))


def _sweep_maintainers() -> dict[str, int]:
    people = People()
    retired = {
        pk: maintainer for pk, maintainer in people.by_account.items() if maintainer.is_retired
    }
    holdings = queue_backend().held_by(retired)
    seen = [rot_rules.in_holding(holding, retired[holding.account]) for holding in holdings]
    rows = list(OwnerRow.objects.filter(ended_at=None))
    seen += rot_rules.in_maintainers(people, rows, retirement_sweep.gather_facts(people))
    with locked(SERVICE) as changes:
        counts = findings.record(changes, None, seen)
    for account in {holding.account for holding in holdings}:
        with transaction.atomic():
            offboarding.lock_queues(retired[account])
            if (holder := maintainer_states.lock(retired[account])).is_retired:
                offboarding.take_back(SERVICE, holder)
    return counts
