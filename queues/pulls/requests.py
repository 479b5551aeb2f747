"""What a submission needs to know of the forge: which pull request it is, and how that stands."""

from accounts.errors import Conflict, NotFound, Refusal
from queues.engine.config import QueueConfig
from queues.models import Entry, PullRequest, Queue
from queues.pulls import following
from queues.pulls.standing import NEEDS_PULL, Standing
from registry.connections import forge_of, host_of, link_of
from registry.models import Repository
from registry.remotes.forges.rest import NOT_FOUND, unless
from registry.remotes.forges.types import Pull


def numbered(repository: Repository, number: int) -> Pull:
    if (link := link_of(repository)) is None:
        hint = f"An administrator runs `factoryops forge connect {repository} KIND`."
        raise Refusal(f"{repository} is connected to no forge.", hint, code="no_forge")
    with unless(NOT_FOUND):
        pull = forge_of(link).pull(number)
        if pull.state != "open":
            raise Conflict(f"The pull request #{number} is {pull.state}.", code="not_open")
        return pull
    raise NotFound(f"{link.project} has no pull request #{number}.")


def of_branch(queue: Queue, branch: str) -> Pull | None:
    """A branch cannot shed the rules of its pull request by being submitted under its name."""
    pulls = host_of(queue.target.repository).pulls()
    return next((p for p in pulls if (p.branch, p.base) == (branch, queue.target.branch)), None)


def standing_of(queue: Queue, config: QueueConfig, pull: Pull | None, head: str) -> Standing | None:
    if (link := link_of(queue.target.repository)) is None:
        return None
    if pull and pull.head not in following.own_heads(Entry(queue=queue, head_sha=head)):
        message = f"The pull request #{pull.number} is at {pull.head[:10]}, not at {head[:10]}."
        raise Conflict(message, "Submit its newest commit.", code="stale_commit")
    forge = forge_of(link)
    standing = Standing.read(forge, forge.rules(queue.target.branch), config, pull, head)
    if standing.lacks_pull(config):
        raise Refusal(NEEDS_PULL.message, NEEDS_PULL.hint, code=NEEDS_PULL.code)
    return standing


def bind(entry: Entry, standing: Standing) -> None:
    """Tie it to its pull request, and to the forge's rules. The queue must be locked."""
    if (pull := standing.pull) and entry.pull_id is None:
        repository = entry.queue.target.repository
        row, _is_new = PullRequest.objects.get_or_create(repository=repository, number=pull.number)
        following.count_request(row, refusal=None, is_held_by_label=False, cancelled_by="")
        following.remember(row, pull)
        entry.pull = row
        entry.save(update_fields=["pull"])
    following.take_standing(entry, standing)
