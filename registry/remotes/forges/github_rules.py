"""Rulesets and classic protection as one set of rules, in which the strictest wins."""

from collections.abc import Sequence

from registry.remotes.forges.rest import Json
from registry.remotes.forges.types import RequiredCheck, Rules

# They never stand in the way of a landing.
HARMLESS = {"creation", "deletion", "non_fast_forward", "copilot_code_review"}
_ENFORCED = {"pull_request", "required_status_checks", "required_linear_history", "update"}
_OTHER_REVIEW_RULES = (
    "require_last_push_approval",
    "required_review_thread_resolution",
    "required_reviewers",
)
_BARS = {
    "merge_queue": "GitHub's own merge queue manages the branch.",
    "lock_branch": "The branch is locked.",
}


def combined(ruleset_rules: Sequence[Json], classic: Json) -> Rules:
    def parameters(kind: str) -> list[Json]:
        return [rule.get("parameters", {}) for rule in ruleset_rules if rule["type"] == kind]

    def any_review(*keys: str) -> bool:
        return any(review.get(key) for review in reviews for key in keys)

    reviews, checks = parameters("pull_request"), parameters("required_status_checks")
    if "required_pull_request_reviews" in classic:
        reviews.append(classic["required_pull_request_reviews"])
    old_checks = classic.get("required_status_checks") or {}
    wanted = [
        *(
            RequiredCheck(check["context"], check.get("integration_id"))
            for rule in checks
            for check in rule["required_status_checks"]
        ),
        *(
            RequiredCheck(check["context"], _app(check["app_id"]))
            for check in old_checks.get("checks", ())
        ),
    ]
    switches = ("lock_branch", "required_linear_history", "required_signatures")
    kinds = {rule["type"] for rule in ruleset_rules} | {
        name
        for name in (*switches, "required_conversation_resolution")
        if (classic.get(name) or {}).get("enabled")
    }
    kinds |= set(filter(any_review, _OTHER_REVIEW_RULES))
    return Rules(
        needs_pull=bool(reviews),
        approvals=max(
            (review.get("required_approving_review_count", 0) for review in reviews), default=0
        ),
        needs_fresh_approvals=any_review(
            "dismiss_stale_reviews", "dismiss_stale_reviews_on_push", "require_last_push_approval"
        ),
        needs_owners=any_review("require_code_owner_review", "require_code_owner_reviews"),
        checks=list(dict.fromkeys(wanted)),
        needs_up_to_date=bool(old_checks.get("strict"))
        or any(rule["strict_required_status_checks_policy"] for rule in checks),
        needs_linear_history="required_linear_history" in kinds,
        banned_methods={
            method
            for method in ("merge", "squash")
            for review in reviews
            if method not in review.get("allowed_merge_methods", [method])
        },
        limits_mergers="update" in kinds or bool(classic.get("restrictions")),
        bar=next((why for kind, why in _BARS.items() if kind in kinds), ""),
        others=sorted(kinds - HARMLESS - _ENFORCED - _BARS.keys()),
    )


def _app(app_id: int | None) -> int | None:
    """-1 stands for any."""
    return app_id if app_id and app_id > 0 else None
