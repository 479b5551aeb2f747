"""Verify a candidate: each kind's proof, then the repository's own commands."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from queues.engine import gates
from queues.engine.change import Change
from queues.engine.findings import Unavailable
from queues.engine.hints import restack_command
from queues.engine.kinds.base import Proof
from queues.engine.layout import Layout
from queues.engine.merge.repeats import repeats_from_merge
from queues.engine.workbench import Workbench, blame_by
from queues.engine.workspace import failure
from registry.remotes.tree import Tree


def prove(
    change: Change, candidate: Tree, layout: Layout, bench: Workbench, waived: Collection[str] = ()
) -> Iterator[Proof]:
    for namespace in layout.touched(change.paths):
        if (proof := namespace.prove(change, candidate, bench)) is None:
            continue
        # After the proof, whose account of a column added twice is the more exact one.
        repeats = repeats_from_merge(change, candidate, namespace.sources, keys=True)
        yield replace(proof, findings=gates.waive([*proof.findings, *repeats], waived))


def run_verify_commands(change: Change, candidate: Tree, layout: Layout, bench: Workbench) -> None:
    if checks := layout.config.queue.checks:
        raise Unavailable(
            f"The config requires the forge's checks ({', '.join(checks)}), "
            "and this version cannot read them.",
            "Replace `checks` with `verify` commands in .factoryops.toml.",
        )

    def run(tree: Tree, commands: Sequence[str], title: str, started: list[str]) -> None:
        with bench.checkout(tree, writable_install=True) as workspace:
            for command in commands:
                started.append(command)
                result = workspace.shell(command, title=title)
                if not result.ok:
                    hint = (
                        f"Run `git fetch`, `{restack_command(change)}` and `{command}` to see it "
                        "fail. Push what mends it and submit again."
                    )
                    raise failure(result, what=f"`{command}`", code="verify_failed", hint=hint)

    if commands := layout.config.queue.verify:
        reached: list[str] = []
        with blame_by(lambda: run(change.onto, reached, "verify, on the target alone", [])):
            run(candidate, commands, "verify", reached)
