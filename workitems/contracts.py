"""A task's contract: its fields, and errors that name the field at fault. No Django here."""

import difflib
import json
import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from accounts.jsontext import BadJson, parse_json
from workitems.scope import Scope, rooted

SIZE_LIMIT_BYTES = 256 * 1024
# UTF-16 takes twice the room, and one byte more shows that there is too much.
READ_LIMIT_BYTES = 2 * SIZE_LIMIT_BYTES + 1
THIRD_PARTY = "new_third_party_dependencies"

_TASK_ID = r"[\w#]([\w./#:+-]{0,198}\w)?"
_KNOWN_BUDGETS = (
    *(THIRD_PARTY, "new_cross_module_dependencies", "new_canonical_owners"),
    *("new_privileges", "new_database_owner_roles"),
)


class ContractError(ValueError):
    pass


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank")
    return text


def _refuse_near_misses(given: Any, known: tuple[str, ...]) -> Any:
    """An unknown field is kept, so a misspelt one would be kept too, and never enforced."""

    def plain(name: str) -> str:
        return re.sub(r"[\W_]", "", name[:100].casefold())

    spelt = {plain(name): name for name in known}
    for name in given if isinstance(given, dict) else ():
        if name not in known and (near := difflib.get_close_matches(plain(name), spelt, 1, 0.82)):
            raise ValueError(f"`{name[:100]}` is not known. Did you mean `{spelt[near[0]]}`?")
    return given


def _whole(number: Any) -> Any:
    """To JSON, 1.0 is the integer 1."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


Count = Annotated[int, Field(ge=0, le=2**31 - 1), BeforeValidator(_whole)]
Line = Annotated[str, Field(max_length=10_000), AfterValidator(_not_blank)]
Name = Annotated[str, Field(max_length=200), AfterValidator(_not_blank)]
Names = Annotated[list[Name], Field(max_length=200)]
Budgets = Annotated[
    dict[Name, Count],
    AfterValidator(lambda budgets: _refuse_near_misses(budgets, _KNOWN_BUDGETS)),
]


class _Part(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True, frozen=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _check_names(cls, given: Any) -> Any:
        _refuse_near_misses(given, tuple(cls.model_fields))
        # To many writers, null is the way to leave a field out.
        return (
            {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given
        )


class ChangeScope(_Part):
    paths: Annotated[list[Annotated[str, AfterValidator(rooted)]], Field(max_length=500)] | None = (
        None
    )
    modules: list[str] = []


class Interfaces(_Part):
    consume: Annotated[list[Line], Field(max_length=200)] = Field(
        default=[], description="Each line begins with the id of a task that must land first."
    )
    may_change: Any = None


class Contract(_Part):
    """What a task may change, what must pass before it lands, and how it may be given up."""

    task_id: Annotated[str, Field(pattern=f"^{_TASK_ID}$")]
    intent: Line
    task_revision: Count = 1
    base_repo_revision: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{4,64}$")] | None = None
    allowed_change_scope: ChangeScope = ChangeScope()
    forbidden_change_scope: ChangeScope = ChangeScope()
    allowed_architecture_delta: Budgets = {}
    contracts: Interfaces = Interfaces()
    semantic_owner: Annotated[str, Field(max_length=200)] = ""
    canonical_state: Names = []
    required_tests: Annotated[list[Line], Field(max_length=100)] = []
    terminal_gap_states: Names = []
    risk_tier: Any = None
    # For the reader alone.
    architecture_revision: Any = None
    requirement_ids: Any = None
    state_transitions: Any = None
    side_effects_and_privileges: Any = None
    persistence_and_migrations: Any = None
    failure_retry_restart: Any = None
    assumptions: Any = None
    acceptance_scenarios: Any = None

    @property
    def scope(self) -> Scope:
        return Scope(self.allowed_change_scope.paths, self.forbidden_change_scope.paths or [])

    @property
    def prerequisites(self) -> list[str]:
        starts = (re.match(_TASK_ID, line.strip()) for line in self.contracts.consume)
        return list(dict.fromkeys(start[0] for start in starts if start))


def read_document(content: bytes) -> Any:
    if len(content) >= READ_LIMIT_BYTES:
        raise _too_large()
    try:
        return parse_json(content)
    except BadJson as error:
        raise ContractError(f"The contract cannot be read. {error}") from None


def validate(document: Any) -> Contract:
    if not isinstance(document, dict):
        raise ContractError("A contract is a JSON object.")
    if len(json.dumps(document, ensure_ascii=False).encode()) > SIZE_LIMIT_BYTES:
        raise _too_large()
    try:
        return Contract.model_validate(document)
    except ValidationError as error:
        problems = (
            (".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, "))
            for problem in error.errors()[:5]
        )
        sentences = (f"`{field}`: {why}" if field else why for field, why in problems)
        raise ContractError(
            " ".join(re.sub(r"(?<![.?])$", ".", sentence) for sentence in sentences)
        ) from None


def json_schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **Contract.model_json_schema(),
    }


def _too_large() -> ContractError:
    return ContractError(f"The contract is larger than {SIZE_LIMIT_BYTES // 1024} KiB.")
