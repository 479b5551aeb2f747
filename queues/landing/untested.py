"""Under `isolation = "namespace"`: record landings that were carried with no test of the result."""

from queues.engine.findings import Finding, Severity, listing
from queues.landing import arrivals
from queues.models import Entry, Queue, Verification
from registry.remotes.git import Git

CARRIED = "carried"


def warning(queue: Queue, git: Git, run: Verification, tip: str) -> Finding:
    over = "what has landed since"
    if git.present([run.sha]):
        commits = git.text("rev-list", "--first-parent", f"{run.sha}..{tip}").split()
        over = listing(arrivals.names_of(queue, commits)) or over
    message = f"It passed as {run.sha[:10]}, and was carried untested over {over}."
    hint = "The target is verified afterwards. The default `isolation` tests before it lands."
    return Finding(CARRIED, message, hint, severity=Severity.WARNING)


def note_landing(queue: Queue, entry: Entry) -> None:
    """The queue must be locked."""
    if not entry.is_in_train:
        return
    if any(finding["code"] == CARRIED for finding in entry.findings):
        queue.carried.append(entry.pk)
        queue.save(update_fields=["carried"])
    elif queue.target_problem:
        # It passed on top of all that is there.
        queue.target_problem = ""
        queue.save(update_fields=["target_problem"])
