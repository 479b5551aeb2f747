"""What GitLab asks of a merge request: by the project's settings, and of one in particular."""

from collections.abc import Iterator
from datetime import UTC, datetime

from registry.remotes.forges.gitlab_pipelines import PIPELINE
from registry.remotes.forges.gitlab_project import DEVELOPER, Project, matches
from registry.remotes.forges.rest import FORBIDDEN, NOT_FOUND, Json, ignoring_status
from registry.remotes.forges.types import Blocker, RequiredCheck, Rules

_BARS = {
    "archived": "The project is archived.",
    "merge_trains_enabled": "GitLab's own merge trains manage the branch.",
}
_BANNED_METHODS = {"always": ["merge"], "never": ["squash"]}
# Known only from `detailed_merge_status`, which names one reason at a time.
_OTHER_RULES = ("prevent_merge_without_jira_issue", "merge_request_title_regex")
_OTHER_STATUSES = (
    *("jira_association_missing", "title_regex", "security_policy_violations"),
    *("locked_paths", "locked_lfs_files", "merge_request_blocked", "requested_changes"),
)


def of_branch(project: Project, branch: str) -> Rules:
    settings, protections = project.settings, project.protections(branch)
    approvals = max(_approvals_required(project, branch, bool(protections)), default=0)
    # GitLab judges code owners itself, as rules of each merge request.
    has_owners = any(rule.get("code_owner_approval_required") for rule in protections)
    approving = (project.paid("/approvals") or {}) if approvals or has_owners else {}
    mergers = {row["access_level"] for rule in protections for row in _roles(rule, "merge")}
    method = settings["merge_method"]
    return Rules(
        needs_pull=bool(approvals or has_owners),
        approvals=approvals,
        needs_fresh_approvals=bool(approving.get("reset_approvals_on_push")),
        checks=[RequiredCheck(PIPELINE)] * bool(settings["only_allow_merge_if_pipeline_succeeds"]),
        passes_skipped=bool(settings["allow_merge_on_skipped_pipeline"]),
        needs_up_to_date=method != "merge",
        needs_linear_history=method == "ff",
        banned_methods=_BANNED_METHODS.get(settings["squash_option"], []),
        limits_mergers=bool(protections) and DEVELOPER not in mergers,
        bar=next((why for key, why in _BARS.items() if settings.get(key)), ""),
        others=[key for key in _OTHER_RULES if settings.get(key)]
        + ["semi-linear history"] * (method == "rebase_merge"),
    )


def blockers(project: Project, request: Json) -> Iterator[Blocker]:
    path = f"/merge_requests/{request['iid']}"
    rules = (project.paid(f"{path}/approval_state") or {}).get("rules", ())
    if unmet := [rule["name"] for rule in rules if not rule["approved"]]:
        yield Blocker("needs_approval", f"GitLab wants approval for {', '.join(unmet)}.")
    if not request["blocking_discussions_resolved"]:
        yield Blocker("blocked", "It has threads that are not resolved.")
    for row in project.paid(f"{path}/blocks") or ():
        # One in a project that the token cannot see is left out of its row.
        if (row.get("blocking_merge_request") or {}).get("state") != "merged":
            yield Blocker("blocked", "It depends on a merge request that is not merged.")
    if (after := request.get("merge_after")) and datetime.fromisoformat(after) > datetime.now(UTC):
        yield Blocker("blocked", f"It may not be merged before {after}.")
    if project.settings.get("only_allow_merge_if_all_status_checks_passed"):
        for row in project.get(f"{path}/status_checks"):
            if row["status"] != "passed":
                yield Blocker("needs_checks", f"The status check {row['name']} is {row['status']}.")
    if (status := request["detailed_merge_status"]) in _OTHER_STATUSES:
        yield Blocker("blocked", f"GitLab will not merge it: {status}.")


def _roles(protection: Json, right: str) -> list[Json]:
    """The entries that name a role, and not a user, group or deploy key."""
    named = ("user_id", "group_id", "deploy_key_id")
    return [row for row in protection[f"{right}_access_levels"] if not any(map(row.get, named))]


def allows(protection: Json, right: str, member: Json) -> bool | None:
    """None where only a group, whose members are not read, could give the right."""
    rows, role = protection[f"{right}_access_levels"], member.get("access_level", 0)
    if any(0 < row["access_level"] <= role for row in _roles(protection, right)):
        return True
    if member and member["id"] in (row.get("user_id") for row in rows):
        return True
    return None if any(row.get("group_id") for row in rows) else False


def _approvals_required(project: Project, branch: str, is_protected: bool) -> Iterator[int]:
    with ignoring_status(FORBIDDEN, NOT_FOUND):
        for rule in project.rows("/approval_rules"):
            patterns = [row["name"] for row in rule["protected_branches"]]
            if rule.get("applies_to_all_protected_branches"):
                applies = is_protected
            else:
                applies = not patterns or any(matches(pattern, branch) for pattern in patterns)
            # The others apply only when a scan or a report calls for them.
            if applies and rule["rule_type"] in ("regular", "any_approver"):
                yield rule["approvals_required"]
