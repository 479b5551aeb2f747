"""GitLab's pipelines as checks: each job under its name, and the whole under `pipeline`."""

from registry.remotes.forges.gitlab_project import Project
from registry.remotes.forges.rest import NOT_FOUND, Json, ignoring_status
from registry.remotes.forges.types import Outcome, Result

PIPELINE = "pipeline"
_WAITING = ("created", "waiting_for_resource", "preparing", "waiting_for_callback", "scheduled")
_OUTCOMES = {
    "success": Outcome.PASSED,
    "failed": Outcome.FAILED,
    "skipped": Outcome.SKIPPED,
    **dict.fromkeys((*_WAITING, "pending", "running"), Outcome.RUNNING),
}
# By its source, which earlier pipelines one replaces. Others, such as schedules, do not count.
_SERIES = {
    **dict.fromkeys(("push", "web", "api"), "branch"),
    "merge_request_event": "merge request",
    "external": "external",
}


def results(project: Project, commit: str, request: Json | None) -> list[Result]:
    """For a merge request, GitLab takes no other branch's pipeline in place of its own."""
    listed = sorted(project.rows("/pipelines", sha=commit), key=lambda row: row["id"])
    series = {_SERIES[row["source"]]: row for row in listed if row["source"] in _SERIES}
    latest = {row["id"]: row for row in series.values()}
    statuses = project.rows(f"/repository/commits/{commit}/statuses") if latest else ()
    jobs = [job for job in statuses if job["pipeline_id"] in latest]
    # An external pipeline is only the statuses that others have posted so far.
    whole = {number: row for number, row in latest.items() if row["source"] != "external"}
    if request:
        own = request.get("head_pipeline")
        whole = {own["id"]: own} | whole if own and _is_for(project, own, commit) else {}
    return [
        *(Result(PIPELINE, _outcome(row), row["web_url"]) for row in whole.values()),
        *(_of_job(job, jobs, latest[job["pipeline_id"]]) for job in jobs),
    ]


def cancel(project: Project, branch: str) -> None:
    for row in list(project.rows("/pipelines", ref=branch)):
        if _outcome(row) is Outcome.RUNNING:
            project.send("POST", f"/pipelines/{row['id']}/cancel")


def _is_for(project: Project, pipeline: Json, commit: str) -> bool:
    """It may be an earlier commit's, or run on a merge that GitLab has made with the target."""
    if pipeline["sha"] != commit and pipeline["ref"].endswith("/merge"):
        with ignoring_status(NOT_FOUND):
            return commit in project.get(f"/repository/commits/{pipeline['sha']}")["parent_ids"][1:]
    return bool(pipeline["sha"] == commit)


def _of_job(job: Json, jobs: list[Json], pipeline: Json) -> Result:
    outcome = Outcome.SKIPPED if job["status"] == "manual" else _outcome(job)
    # After a failure, GitLab skips the later stages.
    if job["status"] == "skipped" and any(
        other["status"] == "failed" and not other["allow_failure"]
        for other in jobs
        if other["pipeline_id"] == job["pipeline_id"]
    ):
        outcome = Outcome.FAILED
    return Result(job["name"], outcome, job["target_url"] or pipeline["web_url"])


def _outcome(row: Json) -> Outcome:
    return _OUTCOMES.get(row["status"], Outcome.UNDECIDED)
