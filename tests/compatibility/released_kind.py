"""A kind as someone wrote it for the release. Never update it: today's code must accept it."""

import re
from collections.abc import Mapping
from typing import Any

from queues.engine.change import Change
from queues.engine.findings import Finding
from queues.engine.kinds.base import Proof, ProofStatus, Settlement
from queues.engine.kinds.series import Part, SeriesNamespace
from queues.engine.workbench import Workbench
from registry.remotes.tree import Edits, Tree


class Steps(SeriesNamespace):
    kind = "steps"
    folder = "steps"

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    @classmethod
    def configure(cls, name: str, table: Mapping[str, Any], tree: Tree) -> "Steps":
        return cls(name)

    def as_table(self) -> dict[str, Any]:
        return {"kind": self.kind}

    def parse(self, path: str) -> Part | None:
        match = re.fullmatch(r"steps/([0-9]+)(-\w+)\.txt", path)
        return match and Part("steps/", match[1], f"{match[2]}.txt", match[2])

    def inspect(self, tree: Tree) -> list[Finding]:
        return super().inspect(tree)

    def redirect(self, change: Change, settled: Tree, own: Settlement) -> Edits:
        return super().redirect(change, settled, own)

    def prove(self, change: Change, candidate: Tree, bench: Workbench) -> Proof:
        assert super().prove(change, candidate, bench) is None
        with bench.checkout(candidate) as workspace:
            listed = workspace.shell("ls steps", title="count").output
        return Proof(self.name, ProofStatus.PASSED, f"{len(listed.split())} steps.")
