"""Write contracts. `prepare` asks the remote, and `import_contract` then only writes."""

from dataclasses import dataclass
from typing import Any

from django.db import transaction

from accounts.actors import Actor
from accounts.errors import Conflict, Malformed
from accounts.jsontext import same_json
from accounts.leaks import refuse_secrets
from accounts.models import Role
from registry.models import Repository
from registry.selectors import find_repository
from workitems import contracts, signals, store
from workitems.assessor import contract_assessor
from workitems.models import FINISHED, ItemState, WorkItem
from workitems.services import states


@dataclass(frozen=True)
class PreparedContract:
    repository: Repository
    document: dict[str, Any]
    contract: contracts.Contract
    assessment: list[dict[str, str]]


def prepare(actor: Actor, *, repository: str, contract: Any) -> PreparedContract:
    actor.require(Role.DISPATCHER, to="write contracts", repository=repository)
    try:
        parsed = contracts.validate(contract)
    except contracts.ContractError as error:
        hint = "`factoryops work schema` prints what a contract may hold."
        raise Malformed(str(error), hint, code="invalid_contract") from None
    refuse_secrets(contract, "contract")
    found = find_repository(actor, repository)
    return PreparedContract(found, contract, parsed, contract_assessor().assess(found, contract))


@transaction.atomic
def import_contract(actor: Actor, prepared: PreparedContract) -> tuple[int, bool]:
    """The item's id, and whether it is new."""
    repository, contract = prepared.repository, prepared.contract
    signals.items_changing.send(None, repository_id=repository.pk)
    states.lock_graph(repository.pk)
    old = repository.work_items.filter(task_id=contract.task_id).first()
    if old and not _is_revision(old, prepared):
        return old.pk, False
    _refuse_cycle(repository, contract)
    refuse_second_owner(repository, contract)
    written, _ = repository.work_items.update_or_create(
        task_id=contract.task_id,
        defaults={
            "revision": contract.task_revision,
            "contract": prepared.document,
            "assessment": prepared.assessment,
            "prerequisites": contract.prerequisites,
            "semantic_owner": contract.semantic_owner,
            "canonical_state": contract.canonical_state,
        },
    )
    item = states.lock(actor, written.pk, Role.DISPATCHER, to="write contracts")
    what = "revised" if old else "imported"
    states.note(item, what, actor, revision=contract.task_revision, contract=prepared.document)
    if old:
        signals.item_withdrawn.send(None, actor=actor, item_id=item.id, is_revised=True)
        store.end_lease(item, "revised")
        item.failed_attempts = 0
        states.move(item, states.resting_state(item), actor)
    else:
        # Until now its id was unresolved, and held nobody back.
        states.reconsider_dependents(item)
    return item.id, old is None


def _is_revision(old: WorkItem, prepared: PreparedContract) -> bool:
    revision = prepared.contract.task_revision
    if revision == old.revision and same_json(old.contract, prepared.document):
        return False
    hint = f"To change it, raise `task_revision` to {old.revision + 1}."
    if revision <= old.revision:
        message = f"{old} is at revision {old.revision}, with other content."
        raise Conflict(message, hint, code="revision_conflict")
    if old.state == ItemState.LANDED:
        raise Conflict(f"{old} has landed.", "Give further work a new id.", code="already_ended")
    return True


def _refuse_cycle(repository: Repository, contract: contracts.Contract) -> None:
    start = contract.task_id
    needed_by = dict.fromkeys(contract.prerequisites, start)
    wave = list(needed_by)
    while wave and start not in needed_by:
        rows = repository.work_items.filter(task_id__in=wave).values_list(
            "task_id", "prerequisites"
        )
        found = {need: task for task, needs in rows for need in needs if need not in needed_by}
        needed_by |= found
        wave = list(found)
    if start in needed_by:
        chain = [start, needed_by[start]]
        while chain[-1] != start:
            chain.append(needed_by[chain[-1]])
        message = f"`contracts.consume` makes a cycle: {' needs '.join(reversed(chain))}."
        raise Conflict(message, code="prerequisite_cycle")


def refuse_second_owner(repository: Repository, contract: contracts.Contract) -> None:
    others = repository.work_items.exclude(state__in=FINISHED).exclude(task_id=contract.task_id)
    rivals = others.filter(canonical_state__overlap=contract.canonical_state)
    for rival in rivals.exclude(semantic_owner=contract.semantic_owner)[:1]:
        shared = ", ".join(sorted({*rival.canonical_state} & {*contract.canonical_state}))
        raise Conflict(
            f"`canonical_state`: {rival} claims {shared} for the owner {rival.semantic_owner!r}.",
            "Give both the same `semantic_owner`, or wait until that item has ended.",
            code="owner_conflict",
        )
