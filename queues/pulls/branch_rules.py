"""Whether the forge's branch rules let a commit land. A bypass skips them, so this does not."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from queues.engine.config import QueueConfig
from queues.engine.findings import Finding, listing
from queues.pulls import checks
from registry.remotes.forges.protocol import Forge
from registry.remotes.forges.types import Blocker, Outcome, Pull, Result, Review, Rules

NEEDS_PULL = Finding(
    "pull_request_required",
    "The target takes changes only through pull requests, and this branch has none that is open.",
    "Open one, and label it or run `factoryops submit --pr N`.",
)


@dataclass(frozen=True)
class Mergeability:
    rules: Rules = field(default_factory=Rules)
    pull: Pull | None = None
    reviews: Sequence[Review] = ()
    # Those that the rules require of the branch's own commit.
    results: Sequence[Result] = ()
    blockers: Sequence[Blocker] = ()
    # The approvers whom the forge counts in each team that owns some of the change.
    teams: Mapping[str, list[str]] = field(default_factory=dict)

    @classmethod
    def read(
        cls, forge: Forge, rules: Rules, config: QueueConfig, pull: Pull | None, head: str
    ) -> "Mergeability":
        """`head` is the commit whose checks count."""
        reviews = forge.reviews(pull.number) if pull else []
        for number in forge.pulls_of_same_commit(pull) if pull else ():
            reviews += (review for review in forge.reviews(number) if not review.approves)
        on_head = forge.results(head, pull) if rules.checks else []
        return cls(
            rules,
            pull,
            [review for review in reviews if pull and review.login != pull.author],
            checks.judge(
                rules.checks, on_head, config.skippable_checks, passes_skipped=rules.passes_skipped
            ),
            forge.blockers(pull.number) if pull else (),
        )

    def lacks_pull(self, config: QueueConfig) -> bool:
        return self.pull is None and (self.rules.needs_pull or config.merges_on_forge)

    def rejection(self, config: QueueConfig) -> Finding | None:
        if self.lacks_pull(config):
            return NEEDS_PULL
        failed = checks.having(Outcome.FAILED, self.results)
        return checks.failure(failed[0], "the branch") if failed else None

    def wait(
        self, config: QueueConfig, heads: Collection[str], *, is_vouched_for: bool
    ) -> Finding | None:
        """`heads` are the entry's commit, and those that FactoryOps has put on top of it."""
        rules, pull, approvers = self.rules, self.pull, self.approvers(heads)
        if rules.bar:
            return Finding("unavailable", rules.bar, "An administrator lifts that on the forge.")
        if ban := _method_ban(rules, config.method):
            return ban
        if pull and pull.is_draft:
            return Finding("draft", "The pull request is a draft.", "Mark it as ready for review.")
        if objectors := [review.login for review in self.reviews if not review.approves]:
            message = f"Changes are requested by {listing(objectors)}."
            return Finding(
                "changes_requested", message, "They approve, or the review is dismissed."
            )
        if pull and pull.is_fork and not (approvers or is_vouched_for):
            message = (
                "It comes from a fork, so someone who may write must approve this very commit."
            )
            return Finding("needs_approval", message, "Approve it in a review.")
        given = len(approvers if rules.needs_fresh_approvals else self.reviews)
        if given < rules.approvals:
            of = " of this commit" * rules.needs_fresh_approvals
            message = f"It has {given} of the {rules.approvals} required approvals{of}."
            return Finding("needs_approval", message, "Approve it in a review.")
        if self.blockers:
            first = self.blockers[0]
            return Finding(first.code, first.message, "It goes on once the forge allows that.")
        if unmet := checks.unmet(self.results):
            message = f"The branch's own commit has yet to pass {checks.described(unmet)}."
            return Finding("needs_checks", message, "It goes on once they pass.")
        return None

    def approvers(self, heads: Collection[str]) -> list[str]:
        return sorted(
            review.login for review in self.reviews if review.approves and review.commit in heads
        )

    def review_summary(self, heads: Collection[str]) -> dict[str, Any]:
        if self.pull is None:
            return {}
        summary = {"author": self.pull.author, "approvers": self.approvers(heads)}
        return {**summary, "teams": self.teams, "needs_owners": self.rules.needs_owners}


def _method_ban(rules: Rules, method: str) -> Finding | None:
    banned = {*rules.banned_methods, *["merge"] * rules.needs_linear_history}
    if method not in banned:
        return None
    what, other = ("merge commits", "squash") if method == "merge" else ("squashing", "merge")
    hint = f'Set `method = "{other}"` in .factoryops.toml, with a commit that the rule allows.'
    if other in banned:
        hint = "Allow merge commits or squashing on the forge. FactoryOps does not rebase."
    return Finding("unavailable", f"The target's rules forbid {what}.", hint)
