"""How a migrated database differs from one made straight from the schema."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from queues.engine.proof.replay.protocol import Item


@dataclass(frozen=True)
class Drift:
    how: Literal["missing", "extra", "differs"]
    kind: str
    owner: str
    name: str
    # Left out of comparisons, so that old drift stays old when a rename changes its text.
    detail: str = field(default="", compare=False)

    def __str__(self) -> str:
        thing = describe(Item(self.kind, self.owner, self.name))
        if self.how == "differs":
            return f"{thing} is {self.detail}"
        return f"no SQL makes {thing}" if self.how == "missing" else f"the schema lacks {thing}"


def describe(item: Item) -> str:
    if item.kind == "column":
        return f"column {item.owner}.{item.name}"
    if item.is_property:
        return f"the {item.kind} of {'.'.join(filter(None, (item.owner, item.name)))}"
    return f"{item.kind} {item.name}" + (f" of {item.owner}" if item.owner else "")


def compare(migrated: Sequence[Item] | None, schema: Sequence[Item] | None) -> list[Drift]:
    """Where either catalog could not be made, nothing is known to differ."""
    if migrated is None or schema is None:
        return []
    actual, wanted = ({item.key: item for item in items} for items in (migrated, schema))
    missing = outermost([item for key, item in wanted.items() if key not in actual])
    extra = outermost([item for key, item in actual.items() if key not in wanted])
    return [
        *(Drift("missing", *item.key) for item in missing),
        *(Drift("extra", *item.key) for item in extra),
        *(
            Drift("differs", *key, f"{actual[key].value} in the SQL and {item.value} in the schema")
            for key, item in wanted.items()
            if key in actual and actual[key].value != item.value
        ),
    ]


def outermost(items: Sequence[Item]) -> list[Item]:
    """Leave out what goes without saying, such as the columns of a table that is itself listed."""
    owners = {item.name for item in items if not item.owner}
    return [item for item in items if not item.is_property and item.owner not in owners]
