"""Set the approvals that a commit has been given against those that it needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import Max

from accounts.actors import Actor
from accounts.models import Role, User
from queues.engine.findings import Finding, listing
from queues.landing.approvals.authorship import Authorship, authorship
from queues.landing.approvals.facts import ReviewFacts
from queues.landing.approvals.requirements import Requirement, required
from queues.models import Approval, Entry, Queue
from queues.states import State
from registry.models import Area, Maintainer
from registry.ownership.directory import Approvers, Directory
from registry.ownership.maintainer_selectors import has_gone
from registry.policy import ApprovalPolicy

HOW_TO_CLEAR = (
    "To rule someone out, give their account its email address, or make the commit's address an "
    "alias of whoever wrote it."
)


@dataclass(frozen=True)
class ApprovalStatus:
    requirement: Requirement
    approvers: Approvers
    approved_by: list[str]
    # Of those who could otherwise approve: the accounts that may not, and any doubts about them.
    barred: list[int]
    doubts: list[str]

    @property
    def is_met(self) -> bool:
        return len(self.approved_by) >= self.requirement.needed

    def is_owned_by(self, actor: Actor) -> bool:
        return any(maintainer.account == actor.user for maintainer in self.approvers.owners)

    def may_stand_in(self, actor: Actor) -> bool:
        is_steward = any(maintainer.account == actor.user for maintainer in self.approvers.stewards)
        return is_steward or (self.approvers.administrators and actor.has(Role.ADMIN))

    def as_dict(self) -> dict[str, Any]:
        area = self.requirement.area
        return {
            "area": area and area.pk,
            "name": self.requirement.name,
            "needed": self.requirement.needed,
            "approved_by": self.approved_by,
            "is_met": self.is_met,
            "approvers": self.approvers.available,
            "fallback": self.approvers.fallback,
            "accounts": [
                one.account_id for one in (*self.approvers.owners, *self.approvers.stewards)
            ],
            "barred": self.barred,
            "doubts": self.doubts,
        }


class Judge:
    """Reads the registry once, however many entries of the queue it judges."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.policy = ApprovalPolicy.model_validate(queue.approval_policy or {})
        self.directory = Directory(queue.target.repository)

    def refresh(self, entry: Entry) -> None:
        if (current := [status.as_dict() for status in self.statuses(entry)]) != entry.approvals:
            entry.approvals = current
            entry.save(update_fields=["approvals"])

    def statuses(self, entry: Entry) -> list[ApprovalStatus]:
        reviews = entry.forge_reviews
        if not (self.policy.asks_anything or reviews.get("needs_owners")):
            return []
        directory = self.directory
        needed = required(self.policy, directory, self.queue, entry)
        doubts = self.doubts(entry)
        authors = self.authors(entry) | doubts.keys()
        given = [approval for approval in _given(entry) if approval.approver_id not in authors]

        def status_of(requirement: Requirement) -> ApprovalStatus:
            area = requirement.area
            owners = (
                {maintainer.account_id for maintainer in directory.living_owners(area)}
                if area
                else set()
            )
            counted = {
                approval.approver.username
                for approval in given
                if approval.approver_id in owners or requirement.name in approval.stands_in_for
            }
            approvers = directory.approvers(area, authors)
            counted |= self._on_the_forge(reviews, area, approvers, authors)
            circle = [*directory.stewards] if approvers.fallback else []
            circle += self._administrators if approvers.administrators else []
            barred = sorted(authors & {*owners, *(one.account_id for one in circle)})
            why = [doubts[account] for account in barred if account in doubts]
            return ApprovalStatus(requirement, approvers, sorted(counted), barred, why)

        return list(map(status_of, needed))

    def _on_the_forge(
        self, reviews: Mapping[str, Any], area: Area | None, approvers: Approvers, authors: set[int]
    ) -> set[str]:
        """The reviewers who count, each under the name that an approval here would bear."""
        directory, counted = self.directory, set()
        able = [*(directory.living_owners(area) if area else ()), *approvers.stewards]
        rows = directory.named_approvers(area) if area else []
        # A CODEOWNERS file may name someone whom the registry does not know.
        unknown = {row.handle.lower() for row in rows if row.maintainer is None}
        teams = directory.forge_handles(area) if area else set()
        teams |= directory.forge_handles(None) if approvers.fallback else set()
        members = {login for team in teams for login in reviews.get("teams", {}).get(team, ())}
        for login in reviews.get("approvers", ()):
            known = directory.people.named(f"@{login}")
            if known is None:
                if login in members or f"@{login}".lower() in unknown:
                    counted.add(f"@{login}")
            elif known.account_id not in authors and (
                known in able or (login in members and not has_gone(known))
            ):
                counted.add(known.account.username if known.account else known.handle)
        return counted

    def authors(self, entry: Entry) -> set[int]:
        """The accounts whose own work it is."""
        facts, item = ReviewFacts.of(entry), entry.work_item
        opener = self.directory.people.named(f"@{entry.forge_reviews.get('author', '')}")
        holders = item.leases.values_list("holder", flat=True) if item else ()
        accounts = self._authorship(entry).certain
        accounts |= {opener.account_id} if opener and opener.account_id else set()
        submitters = [] if entry.is_from_forge else [entry.submitter_id]
        return {*submitters, *facts.submitters, *holders, *accounts}

    def doubts(self, entry: Entry) -> dict[int, str]:
        """The accounts whose work it may be, and why."""
        return self._authorship(entry).doubts

    def _authorship(self, entry: Entry) -> Authorship:
        addresses = ReviewFacts.of(entry).author_emails
        return authorship(self.directory.people, self._with_accounts, addresses)

    @cached_property
    def _with_accounts(self) -> list[Maintainer]:
        unlisted = User.objects.filter(maintainer=None)
        stand_ins = [Maintainer(handle=user.username, account=user) for user in unlisted]
        return [*self.directory.people.by_account.values(), *stand_ins]

    @cached_property
    def _administrators(self) -> list[Maintainer]:
        active = (one for one in self._with_accounts if one.account and one.account.is_active)
        return [one for one in active if one.account and one.account.role_now == Role.ADMIN]


def refresh_waiting(queue: Queue) -> None:
    """The registry changes without the queue's lock, so those that wait are judged again."""
    judge = Judge(queue)
    for entry in queue.entries.live().filter(approvals__contains=[{"is_met": False}]):
        judge.refresh(entry)


def why_it_waits(entry: Entry) -> Finding:
    lacking = [status for status in entry.approvals if not status["is_met"]]
    sentences = [f"It needs approval for {listing(map(_describe, lacking), 4)}."] * bool(lacking)
    if entry.needs_administrator:
        tests = ReviewFacts.of(entry).removed_tests
        others = [path for path in entry.protected_paths if path not in tests]
        acts = {"changes": others, "deletes or skips tests in": tests}
        what = " and ".join(f"{act} {listing(paths)}" for act, paths in acts.items() if paths)
        sentences.insert(0, f"It {what}, which an administrator must approve.")
    hint = f"An administrator runs `factoryops approve {entry.pk}`."
    if lacking:
        review = "approve the pull request, or " * bool(entry.pull)
        hint = f"They {review}run `factoryops approve {entry.pk}`. Nobody approves their own work."
    if doubts := list(dict.fromkeys(why for status in lacking for why in status.get("doubts", ()))):
        sentences += [*doubts[:4], "Their approval does not count."]
        hint += f" {HOW_TO_CLEAR}"
    return Finding("needs_approval", " ".join(sentences), hint)


def _describe(lacking: dict[str, Any]) -> str:
    who = [*lacking["approvers"], *["an administrator"] * (lacking["fallback"] == "administrators")]
    who = [name for name in who if name not in lacking["approved_by"]]
    count = f"{lacking['needed'] - len(lacking['approved_by'])} of " * (lacking["needed"] > 1)
    return f"{lacking['name']} (from {count or 'one of ' * (len(who) > 1)}{listing(who, 4)})"


def _given(entry: Entry) -> Sequence[Approval]:
    """For this commit, under any entry. Cancelling one takes back all that came before."""
    same = entry.queue.entries.filter(head_sha=entry.head_sha)
    last_cancelled = same.filter(state=State.CANCELLED).aggregate(last=Max("pk"))["last"] or 0
    given = Approval.objects.filter(entry__in=same.filter(pk__gt=last_cancelled))
    # Retiring someone deactivates their account.
    return list(given.filter(approver__is_active=True).select_related("approver"))
