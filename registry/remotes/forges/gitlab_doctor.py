"""Whether a token can land on a GitLab project."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta

from registry.diagnosis import Check
from registry.remotes.forges import bypass
from registry.remotes.forges.gitlab_project import MAINTAINER, Project
from registry.remotes.forges.gitlab_rules import allows
from registry.remotes.forges.rest import Json, segment
from registry.remotes.forges.types import Landing

_NOTICE = timedelta(days=14)
_PUSH_RULES = (
    *("commit_committer_check", "commit_committer_name_check", "member_check"),
    *("author_email_regex", "commit_message_regex", "commit_message_negative_regex"),
    *("branch_name_regex", "reject_non_dco_commits"),
)


def diagnose(project: Project, login: str, landing: Landing) -> Iterator[Check]:
    yield _permissions(project, login)
    protections = project.protections(landing.branch)
    if landing.pushes:
        yield _bypass(project, protections, landing)
    elif _may(protections, project.member(login), "merge", "push") is False:
        hint = "Add its account or its role to the branch rule's Allowed to merge."
        yield Check("merging", "error", f"FactoryOps may not merge into {landing.branch}.", hint)
    if landing.pushes and landing.squashes:
        detail = "GitLab shows a merge request that is squashed by a push as closed, not merged."
        yield Check("merging", "warning", detail, 'Set `land = "pull-request"`.')
    yield from _push_rules(project.paid("/push_rule") or {}, landing)


def _permissions(project: Project, login: str) -> Check:
    token = project.api.get("/personal_access_tokens/self")
    hint = "Make one with the role Maintainer and the scope api, and run `forge connect` again."
    if "api" not in token["scopes"]:
        return Check("permissions", "error", "The token lacks the scope api.", hint)
    if project.role_of(login) < MAINTAINER:
        return Check("permissions", "error", "The token's account is no Maintainer.", hint)
    ends = token["expires_at"]
    if ends and date.fromisoformat(ends) - datetime.now(UTC).date() < _NOTICE:
        return Check("permissions", "warning", f"The token expires on {ends}.", hint)
    return Check("permissions", "ok", "The token has the role and the scope that it needs.")


def _bypass(project: Project, protections: list[Json], landing: Landing) -> Check:
    may: bool | None
    if (pusher := landing.pusher) is None:
        may = project.get(f"/repository/branches/{segment(landing.branch)}")["can_push"]
    elif protections and (pusher.is_unknown or _has_deploy_key(project)):
        # GitLab greets a deploy key by the name of whoever added it.
        may = None
    else:
        may = _may(protections, project.member(pusher.login) if protections else {}, "push")
    if may:
        return bypass.allowed(landing)
    fault = bypass.unsure if may is None else bypass.refused
    return fault(landing, "the branch's rule", "Add it to the rule's Allowed to push and merge.")


def _has_deploy_key(project: Project) -> bool:
    return any(key["can_push"] for key in project.rows("/deploy_keys"))


def _may(protections: list[Json], member: Json, *rights: str) -> bool | None:
    """Of several rules, the most permissive decides."""
    verdicts = {allows(rule, right, member) for rule in protections for right in rights}
    return True if True in verdicts or not verdicts else None if None in verdicts else False


def _push_rules(rules: Json, landing: Landing) -> Iterator[Check]:
    """They bind every push, so candidates too, however they land."""
    if rules.get("reject_unsigned_commits") and not landing.signs:
        detail = "A push rule refuses the commits of FactoryOps, which are not signed."
        yield Check("push rules", "error", detail, "Give FactoryOps a signing key.")
    if others := [name for name in _PUSH_RULES if rules.get(name)]:
        detail = f"These may refuse the commits or branches of FactoryOps: {', '.join(others)}."
        hint = "Let them take its address, its merge commits and `factoryops/staging/*`."
        yield Check("push rules", "warning", detail, hint)
