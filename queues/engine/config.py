"""`.factoryops.toml`: its keys, and errors that name the key at fault."""

import difflib
import posixpath
import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from queues.engine.findings import Finding
from registry import globs
from registry.policy import ApprovalPolicy, OneLine, OwnersPolicy
from registry.remotes.tree import Tree
from registry.text import decode_text

CONFIG_FILE = ".factoryops.toml"
BASELINE_FILE = ".factoryops-baseline.toml"
SIZE_LIMIT_BYTES = 256 * 1024


class ConfigError(Exception):
    @property
    def finding(self) -> Finding:
        hint = f"Correct {CONFIG_FILE}, then run `factoryops check --static`."
        return Finding("invalid_config", f"{CONFIG_FILE}: {self}", hint, CONFIG_FILE)


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it holds a NUL character")
    return text


def _relative(path: str) -> str:
    if path.startswith("/") or not path.isprintable() or "\\" in path:
        raise ValueError("write a relative path, with / between its parts")
    return path


def _pattern(text: str) -> str:
    # A backslash may quote a bracket or the like, but it never parts folders.
    _relative(re.sub(r"\\[^\w*.]", "", text))
    return globs.checked(text)


def bytes_in(size: str) -> int:
    """As in 4GiB or 500 MB. A bare 4G is what Docker and systemd take it for, 4GiB."""
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)\s?([mgt])(i?b?)", size.strip().lower())
    base = 1000 if found and found[3] == "b" else 1024
    if not found or (total := float(found[1]) * base ** ("mgt".index(found[2]) + 2)) < 10**6:
        raise ValueError('write a size of 1MB or more, such as "512MiB" or "4GiB"')
    return int(total)


def _size(value: object) -> object:
    bytes_in(str(value))
    return value


Size = Annotated[str, BeforeValidator(_size)]
Text = Annotated[str, AfterValidator(_without_nul)]
RelativePath = Annotated[str, Field(min_length=1, max_length=1024), AfterValidator(_relative)]
Pattern = Annotated[Text, Field(min_length=1, max_length=1024), AfterValidator(_pattern)]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
NamespaceName = Annotated[OneLine, Field(max_length=200)]


class Limits(NamedTuple):
    """For one command. The sizes are in bytes."""

    memory: int
    disk: int
    processes: int


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class NamespaceTable(Table):
    """The keys of every kind that has a proof."""

    require_proof: bool = False


class DatabaseTable(NamespaceTable):
    """The keys of every kind whose proof migrates a database."""

    rows: Literal["warn", "reject", "off"] = "warn"
    seed: RelativePath | None = None


class QueueConfig(Table):
    isolation: Literal["verified", "namespace", "strict"] = "verified"
    method: Literal["merge", "squash"] = "merge"
    window: int = Field(default=8, ge=1, le=256)
    batch: int = Field(default=8, ge=1, le=64)
    setup: Text | None = None
    setup_inputs: list[Pattern] = []
    prepare: Text | None = None
    verify: list[Text] = []
    database: Literal["postgresql", "mysql"] | None = None
    retries: int = Field(default=0, ge=0, le=5)
    checks: list[Text] = []
    skippable_checks: list[Text] = []
    checks_appear_within: int = Field(default=600, ge=1, le=86_400)
    checks_timeout: int = Field(default=3600, ge=1, le=86_400)
    check_slots: int = Field(default=4, ge=1, le=256)
    land: Literal["push", "pull-request"] = "push"
    # None detects them only where no namespace is listed, and else warns of what that hides.
    detect_namespaces: bool | None = None
    require_work_item: bool = False
    removed_tests: Literal["warn", "approve", "off"] = "warn"
    lfs: bool = True
    submodules: bool = True
    network: bool = False
    timeout: int = Field(default=1800, ge=1, le=86_400)
    memory: Size = "4GiB"
    disk: Size = "20GiB"
    processes: int = Field(default=8192, ge=16, le=4_000_000)
    env: dict[VariableName, Text] = {}

    @property
    def limits(self) -> Limits:
        return Limits(bytes_in(self.memory), bytes_in(self.disk), self.processes)

    @property
    def merges_on_forge(self) -> bool:
        return self.land == "pull-request"

    @property
    def needs_forge(self) -> bool:
        return bool(self.checks) or self.merges_on_forge

    @property
    def is_strict(self) -> bool:
        """The forge merges a pull request onto whatever is there, so nothing may come between."""
        return self.isolation == "strict" or self.merges_on_forge

    @property
    def carries_untested(self) -> bool:
        """What a forge has checked is one commit, and holds for no other."""
        return self.isolation == "namespace" and not self.needs_forge

    def forge_policy(self) -> dict[str, Any]:
        """The keys that work with the forge needs, which reads no tree."""
        keys = {"checks", "skippable_checks", "checks_appear_within", "checks_timeout"}
        return self.model_dump(include={*keys, "check_slots", "land", "method"})


class MergeConfig(Table):
    level: Literal["syntax", "insertions", "git"] = "syntax"
    never: list[Pattern] = []
    resolver: Annotated[Text, Field(min_length=1)] | None = None
    resolver_network: bool = True
    resolver_timeout: int = Field(default=600, ge=1, le=86_400)


class Scope(Table):
    """A part of a monorepo that a change to another part cannot break."""

    paths: list[Pattern] = Field(min_length=1, max_length=1000)
    verify: list[Text] = []


class Config(Table):
    queue: QueueConfig = QueueConfig()
    scopes: dict[NamespaceName, Scope] = Field(default={}, max_length=200)
    merge: MergeConfig = MergeConfig()
    # Each kind checks its own table.
    namespaces: dict[NamespaceName, dict[str, Any]] | None = None
    tests: dict[Text, Text] = {}
    budgets: dict[Text, Text] = {}
    owners: OwnersPolicy = OwnersPolicy()
    approvals: ApprovalPolicy = ApprovalPolicy()

    @property
    def detects_namespaces(self) -> bool:
        asked = self.queue.detect_namespaces
        return self.namespaces is None if asked is None else asked

    @property
    def verify_commands(self) -> list[str]:
        """Of the queue and of every scope."""
        scoped = (command for scope in self.scopes.values() for command in scope.verify)
        return list(dict.fromkeys([*self.queue.verify, *scoped]))

    @property
    def batch(self) -> int:
        """0 where there is nothing to run on a batch."""
        if self.queue.merges_on_forge:
            return 1
        return self.queue.batch if self.verify_commands or self.queue.checks else 0

    @property
    def window(self) -> int:
        # Nothing can stack on a commit that the forge has yet to make.
        if self.queue.merges_on_forge:
            return 1
        # Room for two batches to be verified while the next two are staged.
        is_set = "window" in self.queue.model_fields_set
        return self.queue.window if is_set else max(self.queue.window, 4 * self.batch)


TableType = TypeVar("TableType", bound=Table)


def read_config(tree: Tree) -> Config:
    if CONFIG_FILE not in tree.files:
        return Config()
    if not tree.has_file(CONFIG_FILE):
        raise ConfigError("it must be a regular file, not a link.")
    if tree.size(CONFIG_FILE) > SIZE_LIMIT_BYTES:
        raise ConfigError(f"it is larger than {SIZE_LIMIT_BYTES // 1024} KiB.")
    return parse_config(tree.read(CONFIG_FILE))


def parse_config(content: bytes) -> Config:
    return validate(Config, parse_toml(content))


def parse_toml(content: bytes) -> dict[str, Any]:
    try:
        text = decode_text(content).text
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"line {line} is not UTF-8 text. Save the file as UTF-8.") from None
    except RecursionError:
        raise ConfigError("its values are nested too deeply.") from None
    except ValueError as error:
        unseen = " It holds a no-break space, which is no space to TOML." * ("\xa0" in text)
        raise ConfigError(f"it is not valid TOML: {error}.{unseen}") from None


def validate(table: type[TableType], values: Mapping[str, Any], *where: str) -> TableType:
    try:
        return table.model_validate(values)
    except ValidationError as error:
        problems = []
        for problem in error.errors()[:5]:
            location = [str(part) for part in problem["loc"]]
            key = ".".join([*where, *location])
            if problem["type"] == "extra_forbidden":
                problems.append(f"unknown key `{key}`.{_nearest_key(table, location)}")
            elif problem["type"] == "missing":
                problems.append(f"`{key}` is missing.")
            else:
                wrong = problem["msg"].removeprefix("Value error, ")
                problems.append(f"`{key}` is {problem['input']!r:.80}: {wrong}.")
        raise ConfigError(" ".join(problems)) from None


def inside(namespace: str, key: str, start: str, path: str, holder: Tree | None = None) -> str:
    """A path of a namespace's table, from the repository's root. `holder` must have the file."""
    if not globs.stays_inside(joined := globs.join(start, path)):
        raise ConfigError(f"`namespaces.{namespace}.{key}` leads out of the repository.")
    if holder and not holder.has_file(joined):
        raise ConfigError(f"`namespaces.{namespace}.{key}`: there is no file {joined}.")
    return joined


def directory_in(tree: Tree, namespace: str, workdir: str, directory: str) -> str:
    """The `directory` of a namespace's table, from the repository's root. It must be there."""
    folder = inside(namespace, "directory", workdir, directory)
    if folder != "." and not any(path.startswith(f"{folder}/") for path in tree.files):
        raise ConfigError(f"`namespaces.{namespace}.directory`: there is no folder {folder}.")
    return folder


def relative_to(workdir: str, path: str) -> str:
    """The reverse of `inside`: a path from the repository's root, as it is written in `workdir`."""
    return posixpath.relpath(f"/{path}", f"/{workdir}")


def patterns_at(namespace: str, key: str, workdir: str, patterns: Iterable[str]) -> globs.Patterns:
    return globs.Patterns(
        inside(namespace, key, globs.escape(workdir), pattern) for pattern in patterns
    )


def suggestion(word: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    if nearest := difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.5):
        return f" Did you mean `{nearest[0]}`?"
    return f" Choose from: {', '.join(choices)}."


def _nearest_key(table: type[Table], location: list[str]) -> str:
    if table is Config and len(location) == 1 and location[0] in QueueConfig.model_fields:
        return " It belongs under [queue]."
    if table is Config and location[0] == "queue" and location[-1] in Config.model_fields:
        return " It belongs outside [queue]."
    if table is Config and location[0] == "scopes":
        return suggestion(location[-1], Scope.model_fields)
    owner: Any = table.model_fields[location[0]].annotation if len(location) > 1 else table
    owner = next(iter(get_args(owner)), owner)
    return suggestion(location[-1], owner.model_fields)
