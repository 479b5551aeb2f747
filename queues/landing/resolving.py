"""What the queue lends to a repository's resolver: its secrets, the work item, and a memory."""

from collections.abc import Mapping
from dataclasses import dataclass

from queues.engine.change import Change
from queues.engine.contract.judging import judge
from queues.engine.contract.verdicts import enforce
from queues.engine.pipeline.layout import Layout
from queues.engine.pipeline.resolving import Resolution, Resolver
from queues.engine.workbench import Workbench
from queues.landing.job import Job
from registry.connections import secrets_of


@dataclass(frozen=True)
class _EntryMemory:
    """In the database, since another worker may stage the entry next."""

    job: Job

    def get(self, key: str, /) -> Resolution | None:
        row = self.job.entry.resolutions.filter(key=key).first()
        return Resolution(bytes(row.marked), bytes(row.result)) if row else None

    def update(self, resolutions: Mapping[str, Resolution], /) -> None:
        # Not under the claim: work that was called off is what a restage would pay for again.
        for key, resolution in resolutions.items():
            self.job.entry.resolutions.update_or_create(key=key, defaults=resolution._asdict())


def resolver_for(job: Job, layout: Layout, bench: Workbench) -> Resolver | None:
    if layout.config.merge.resolver is None:
        return None

    def judge_contract(merged: Change) -> None:
        if job.contract:
            enforce(list(judge(job.contract, merged, layout)))

    return Resolver(
        bench.runner,
        secrets_of(job.queue.target.repository, for_resolver=True),
        job.contract.intent if job.contract else None,
        _EntryMemory(job),
        judge_contract,
    )
