"""A contract's required tests: which are commands, and which only words."""

import json
import re
from dataclasses import dataclass

from queues.engine.config import CONFIG_FILE, Config
from queues.engine.contract.verdicts import UNRUNNABLE, Status, Verdict
from queues.engine.findings import Finding
from registry.remotes.tree import Tree

# On a clean checkout it would look at nothing, and so could never fail.
_BUILT_IN = {"git diff --check": 'git diff --check "$FACTORYOPS_BASE_SHA" HEAD'}
# Plain words are a command only after one of these. To a shell, "test coverage" is one that passes.
_RUNNERS = re.compile(
    r"bash|bazel|bun|bundle|cargo|cmake|composer|deno|dotnet|echo|git|go|gradle|hatch|just|make|mix"
    r"|mvn|mypy|node|nox|npm|npx|pnpm|poetry|pytest|python|rake|ruff|sh|swift|tox|uv|yarn"
)
_ONLY_IN_PROSE = frozenset({"are", "is", "must", "passes", "should", "sure", "that", "the"})
_PROGRAM = re.compile(r"""[\s(!]*(?:\w+=(?:"[^"]*"|'[^']*'|\S*)\s+)*([^\s;&|<>()]*)""")


@dataclass(frozen=True)
class RequiredTest:
    field: str
    text: str
    # None if it is prose that nothing maps to a command.
    command: str | None

    @classmethod
    def read(cls, position: int, text: str, config: Config, tree: Tree) -> "RequiredTest":
        text = text.strip()
        command = (_BUILT_IN | config.tests).get(text, None if _is_prose(text, tree) else text)
        return cls(f"required_tests.{position}", text, command if (command or "").strip() else None)

    def unrunnable(self) -> Verdict:
        why = (
            f"`{program_of(self.command)}` is not installed" if self.command else "it is no command"
        )
        message = f"The required test `{self.text}` cannot run, so it never passes: {why}."
        line = f'{json.dumps(self.text, ensure_ascii=False)} = "COMMAND"'
        hint = f"Add `{line}` under [tests] in the target's {CONFIG_FILE}."
        return Verdict(self.field, Status.UNMEASURED, message, Finding(UNRUNNABLE, message, hint))


def program_of(command: str) -> str:
    match = _PROGRAM.match(command)
    return match[1].strip("\"'") if match else ""


def search_for_program(command: str) -> list[str] | None:
    """A command that fails if its program is not installed. None where that cannot be told."""
    program = program_of(command)
    # One that is named by a path may yet be written by the task.
    if not program or "/" in program or "$" in program or "PATH=" in command:
        return None
    return ["/bin/sh", "-c", 'command -v -- "$1"', "sh", program]


def _is_prose(text: str, tree: Tree) -> bool:
    program, words = program_of(text), text.split()
    if program == "test":
        return not any(word.startswith("-") or word in ("=", "!=") for word in words)
    if text.startswith("#"):
        return True
    if "/" in program:
        return not (
            program.startswith(("./", "/", "node_modules/", ".venv/")) or program in tree.files
        )
    are_plain = len(words) > 1 and all(re.fullmatch(r"[^\W\d_][\w,-]*\.?", word) for word in words)
    is_runner = _RUNNERS.fullmatch(program.rstrip("0123456789"))
    return are_plain and (not is_runner or not _ONLY_IN_PROSE.isdisjoint(words))
