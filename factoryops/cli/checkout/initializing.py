"""`init`: the config, and a section for coding agents."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tomli_w
import typer

from factoryops.cli.checkout.local import Checkout
from factoryops.cli.checkout.proposing import Proposal, propose
from factoryops.cli.output import AsJson, print_findings, print_json, say
from factoryops.errors import CannotRun
from queues.engine.config import CONFIG_FILE, Config
from queues.engine.findings import listing
from queues.engine.pipeline.layout import Layout, detect
from queues.engine.pipeline.uncovered_folders import warn_of_unchecked

_QUEUE_TABLE = """\
# Every key is optional. FactoryOps reads this file from the target branch.

[queue]
# Commands that must pass on each candidate before it lands, such as ["npm test"].
"""
_KEYS_FOR_A_PROOF = {"sql": "`dialect`", "code": "`dialect` and `migrate`"}
_AGENTS_FILE = "AGENTS.md"
_HEADING = "## Landing changes with FactoryOps"
_SECTION = f"""\
{_HEADING}

- Generate migrations with the project's tool, and keep the number that it gives. The queue
  renumbers them as they land.
- Never edit migration metadata (journals, snapshots, checksums) or a migration that has landed.
- Run `factoryops check --base {{target}}`, push your branch, and then run
  `factoryops submit BRANCH --wait`. Do not push to the target yourself.
- If it is rejected, follow the hint. `factoryops logs ENTRY` has the commands' output.
- To take in the target's changes, run `factoryops restack --onto {{target}}`, not `git merge` or
  `git rebase`.
"""


def init(
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    as_json: AsJson = False,
    agents: Annotated[
        bool, typer.Option("--agents", help=f"Also add a section to {_AGENTS_FILE}.")
    ] = False,
) -> None:
    """Write .factoryops.toml, with this checkout's namespaces and its checks as `verify`."""
    checkout = Checkout.here()
    tree, file = checkout.working_tree(), checkout.root / CONFIG_FILE
    is_written = force or not (file.exists() or file.is_symlink())
    layout = Layout(Config(), detect(tree)) if is_written else Layout.read(tree)
    namespaces = layout.namespaces
    proposals = [] if layout.config.queue.verify else propose(tree, namespaces)
    verify = [proposal.command for proposal in proposals if not proposal.needs_setup]
    tables = {namespace.name: namespace.as_table() for namespace in namespaces}
    for one in (namespace for namespace in namespaces if namespace.has_database):
        tables[one.name]["rows"] = "reject" if is_written else layout.rows_policy(one).level
    guide = checkout.root / _AGENTS_FILE
    lacks_section = not (guide.is_file() and _HEADING.encode() in guide.read_bytes())
    if agents and lacks_section:
        _add_section(guide, checkout)
    if is_written:
        listed = "\n" + tomli_w.dumps({"namespaces": tables}) if tables else ""
        file.unlink(missing_ok=True)
        file.write_text(_QUEUE_TABLE + _verify_key(proposals) + listed, encoding="utf-8")
    if as_json:
        found = {"namespaces": tables, "verify": layout.config.queue.verify or verify}
        return print_json({"path": CONFIG_FILE, "written": is_written, **found})
    for one in namespaces:
        sources = listing(text.replace("\\-", "-") for text in one.sources.written) or "none"
        say(f"Found the {one.kind} namespace `{one.name}`. Its sources: {sources}.")
        if is_written and one.kind in _KEYS_FOR_A_PROOF:
            say(f"  To have its migrations proved, set {_KEYS_FOR_A_PROOF[one.kind]}.")
    print_findings(one.as_dict() for one in warn_of_unchecked(tree, layout))
    if not tables:
        say("Found no namespace, so every change will use the lane `general`.")
    if not layout.config.queue.verify:
        _explain(proposals, is_written=is_written)
    if lacks_section and agents:
        say(f"Added a section to {_AGENTS_FILE}.")
    elif lacks_section:
        say(f"`init --agents` adds a short section to {_AGENTS_FILE} on how to land changes.")
    if is_written:
        return say(f"Wrote {CONFIG_FILE}. Run `factoryops check`, then commit it.")
    return say(f"{CONFIG_FILE} exists and was left alone. `--force` replaces it.")


def _verify_key(proposals: Sequence[Proposal]) -> str:
    lines = []
    for proposal in proposals:
        quoted = tomli_w.dumps({"_": proposal.command}).removeprefix("_ = ").strip()
        note = f"# {quoted},  # needs a `setup` that installs its packages"
        lines.append(f"    {note}\n" if proposal.needs_setup else f"    {quoted},\n")
    return f"verify = [\n{''.join(lines)}]\n" if lines else "verify = []\n"


def _explain(proposals: Sequence[Proposal], *, is_written: bool) -> None:
    if not proposals:
        return say("Found no tests or linters, so nothing is verified until you fill in `verify`.")
    say("Each change must pass these, as `verify`:" if is_written else "`verify` is empty. Try:")
    for proposal in proposals:
        caveat = "  (left out until `setup` installs its packages)" * proposal.needs_setup
        say(f"  {proposal.command}", (caveat, "dim"))
    return say("None has been run. Once the config has landed, `doctor --repo NAME` tries them.")


def _add_section(guide: Path, checkout: Checkout) -> None:
    if not guide.resolve().is_relative_to(checkout.root.resolve()):
        raise CannotRun(f"{_AGENTS_FILE} links to a file outside this checkout.")
    old = guide.read_bytes() if guide.exists() else b""
    if b"\0" in old:
        raise CannotRun(f"{_AGENTS_FILE} is not UTF-8 text.", "Save it as UTF-8.")
    gap = "" if not old else "\n" if old.endswith(b"\n") else "\n\n"
    with guide.open("a", encoding="utf-8", newline="\r\n" if b"\r\n" in old else "\n") as file:
        file.write(gap + _SECTION.format(target=shlex.quote(_target(checkout))))


def _target(checkout: Checkout) -> str:
    """By its own name, since not every clone has origin/HEAD."""
    git = checkout.git
    said = git.run("symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD", allow=(0, 1))
    guesses = (said.stdout.decode(errors="replace").strip(), "origin/main", "origin/master")
    return next((name for name in guesses if name and git.resolve(name)), "origin/main")
