"""Who wrote a change, or may have, going by the addresses on its commits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from registry.models import Maintainer
from registry.ownership.maintainer_selectors import People
from registry.remotes.git import SERVICE


@dataclass(frozen=True)
class Authorship:
    # Accounts.
    certain: set[int]
    # By account, why it cannot be ruled out.
    doubts: dict[int, str]


def authorship(
    people: People, candidates: Iterable[Maintainer], addresses: Sequence[str]
) -> Authorship:
    written = {address.lower() for address in addresses} - {SERVICE.email}
    named = {address: people.with_address(address) for address in sorted(written)}
    # A maintainer who is nothing but that address could be anyone.
    strangers = [
        address
        for address, known in named.items()
        if known is None or (known.account_id is None and known.handle.lower() == address)
    ]
    found = Authorship(
        {known.account_id for known in named.values() if known and known.account_id}, {}
    )
    for one in candidates:
        if one.account_id is None or one.account_id in found.certain:
            continue
        alike = [
            address for address in strangers if address.partition("@")[0] == one.handle.lower()
        ]
        # Two accounts may share an address, which then names only one of them.
        if written & {address.lower() for address in one.emails}:
            found.certain.add(one.account_id)
        elif alike:
            found.doubts[one.account_id] = f"{one} may have written it, as {alike[0]}."
        elif strangers and not one.emails:
            why = f"{one} has no email address, and so may have written it as {strangers[0]}."
            found.doubts[one.account_id] = why
    return found
