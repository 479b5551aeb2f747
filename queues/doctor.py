"""What `doctor --repo` asks of the server. It changes nothing on the remote."""

from accounts.actors import Actor
from accounts.errors import TryLater
from accounts.models import Role
from queues.landing import watching
from queues.models import Queue
from queues.pulls import diagnosis
from registry.diagnosis import Check
from registry.remotes.tree import Tree


def examine(actor: Actor, queue: Queue) -> list[Check]:
    actor.require(Role.ADMIN, to="examine a repository", repository=queue.repository_name)
    try:
        with watching.remote_of(queue) as mirror:
            tip = watching.look(queue, mirror)
            target = watching.TargetLayout.at(mirror.git, tip)
            checks = [Check("remote", "ok", f"{queue.target.branch} is at {tip[:10]}.")]
            if target.problem:
                hint = "Submit a change that corrects it."
                return [*checks, Check("config", "error", target.problem, hint)]
            checks.append(
                Check("config", "ok", f"Its lanes: {', '.join(target.layout.all_lanes)}.")
            )
            config = target.layout.config.queue
            return [*checks, *diagnosis.diagnose(queue, config, Tree(mirror.git, tip))]
    except TryLater as outage:
        hint = (
            "Check the URL and the credential, with `factoryops repo set-url` or `forge connect`."
        )
        return [Check("remote", "error", str(outage), hint)]
