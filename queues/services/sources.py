"""Which commit a submission means, and for which queue: by its branch, or by its pull request."""

import re

from accounts import clock
from accounts.errors import Conflict, Malformed, NotFound, Refusal, TryLater, did_you_mean
from queues.engine.findings import printable
from queues.landing.tracking import Listing
from queues.models import Queue, queue_for
from registry.connections import forge_of, host_of, link_of
from registry.models import Repository
from registry.remotes.forges.rest import NOT_FOUND, ignoring_status
from registry.remotes.forges.types import Pull
from registry.remotes.mirror import Mirror, RemoteUnavailable, SlowDownload
from registry.selectors import find_target, require_branch_name

# A submission waits this long for its commit. A larger download comes after the answer.
FETCH_PATIENCE_SECONDS = 3.0


def find(
    repository: Repository, branch: str | None, target: str | None, number: int | None
) -> tuple[Queue, str, Pull | None]:
    if (branch is None) == (number is None):
        raise Malformed("Give either `branch` or `pull_request`.")
    pull = None
    if number is not None:
        try:
            pull = pull_numbered(repository, number)
        except RemoteUnavailable as error:
            raise TryLater(printable(str(error)), "Nothing was changed. Try again.") from None
        if target not in (None, pull.base):
            raise Refusal(f"The pull request goes to {pull.base}.", code="unknown_target")
        branch, target = printable(pull.branch)[:255], pull.base
    else:
        require_branch_name(branch := branch or "")
    queue = queue_for(find_target(repository, target))
    if branch == queue.target.branch:
        raise Refusal(
            f"{branch} is the target itself.", "Submit another branch.", code="invalid_branch"
        )
    return queue, branch, pull


def list_with_target(queue: Queue, mirror: Mirror, branch: str, pull: Pull | None) -> Listing:
    """One question to the remote, for the target and for the branch."""
    asked_at, own = clock.now(), [] if pull else [f"refs/heads/{branch}"]
    refs = mirror.list_refs(queue.target.ref, *own)
    if own and own[0] not in refs:
        raise _unknown_branch(mirror, branch)
    return Listing(refs, asked_at)


def fetch(mirror: Mirror, commit: str, ref: str, *, may_put_off: bool) -> bool:
    """False if it takes long, and is left to a worker."""
    patience = FETCH_PATIENCE_SECONDS if may_put_off else None
    try:
        if not mirror.fetch_and_pin(commit, ref=ref, patience=patience):
            raise RemoteUnavailable(f"It does not have the commit {commit[:10]} yet.")
    except SlowDownload:
        if may_put_off:
            return False
        raise
    return True


def commit_on_branch(mirror: Mirror, named: str, tip: str, branch: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{7,64}", named):
        raise Malformed("head_sha must be a commit's id, of 7 or more hexadecimal digits.")
    commit = mirror.git.resolve(named)
    if commit is None or not mirror.git.is_ancestor(commit, of=tip):
        message = f"The commit {named} is not on {branch}, which is at {tip[:10]}."
        raise Refusal(message, "Push it first.", code="unknown_commit")
    return commit


def _unknown_branch(mirror: Mirror, branch: str) -> Refusal:
    names = [ref.removeprefix("refs/heads/") for ref in mirror.list_refs("refs/heads/*")]
    message = f"The remote has no branch {branch!r}.{did_you_mean(branch, names)}"
    return Refusal(message, "Push it first, with `git push origin HEAD`.", code="unknown_branch")


def pull_numbered(repository: Repository, number: int) -> Pull:
    if (link := link_of(repository)) is None:
        hint = f"An administrator runs `factoryops forge connect {repository} KIND`."
        raise Refusal(f"{repository} is connected to no forge.", hint, code="no_forge")
    with ignoring_status(NOT_FOUND):
        pull = forge_of(link).pull(number)
        if pull.state != "open":
            raise Conflict(f"The pull request #{number} is {pull.state}.", code="not_open")
        return pull
    raise NotFound(f"{link.project} has no pull request #{number}.")


def pull_of_branch(queue: Queue, branch: str) -> Pull | None:
    """A branch cannot shed the rules of its pull request by being submitted under its name."""
    pulls = host_of(queue.target.repository).pulls()
    return next((p for p in pulls if (p.branch, p.base) == (branch, queue.target.branch)), None)
