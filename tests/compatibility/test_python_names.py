"""The Python names that docs/extending.md calls public, and kinds written for the release."""

import ast
import builtins
import importlib
import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from factoryops import kinds
from queues.engine.kinds import KINDS
from tests.compatibility.released_kind import Steps

PAGE = Path(__file__).parents[2] / "docs" / "extending.md"


def test_each_public_name_can_be_imported():
    section = PAGE.read_text().partition("## Public Python names")[2]
    rows = re.findall(r"^\| `([\w.]+)` \| (`.*|The module.*) \|$", section, re.MULTILINE)
    public = {
        module: re.findall(r"`(\w+)`", names) if names[0] == "`" else [] for module, names in rows
    }

    assert len(rows) == section.count("\n| `") > 10
    assert set(public["factoryops.kinds"]) == set(kinds.__all__)
    for module, names in public.items():
        imported = importlib.import_module(module)
        assert [name for name in names if not hasattr(imported, name)] == [], module


@pytest.mark.parametrize(("file", "name"), [("base", "Namespace"), ("series", "SeriesNamespace")])
def test_each_released_method_keeps_its_parameters_and_their_types_import_paths(
    released_source, file, name
):
    module = importlib.import_module(f"queues.engine.kinds.{file}")
    released = ast.parse((released_source / f"queues/engine/kinds/{file}.py").read_text())
    imported_from = {
        alias.name: node.module
        for node in released.body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    (old,) = (node for node in released.body if getattr(node, "name", "") == name)
    methods = [n for n in old.body if isinstance(n, ast.FunctionDef) and n.name[0] != "_"]

    assert len(methods) > 10
    for method in methods:
        parameters = [*method.args.args[1:], *method.args.kwonlyargs]
        today = inspect.signature(getattr(getattr(module, name), method.name)).parameters
        assert [key for key in today if key != "self"] == [p.arg for p in parameters]
        for annotation in (method.returns, *(p.annotation for p in parameters)):
            for node in ast.walk(annotation):
                if isinstance(node, ast.Name) and not hasattr(builtins, node.id):
                    home = importlib.import_module(imported_from.get(node.id, module.__name__))
                    assert hasattr(home, node.id), (home, node.id)


def test_a_series_written_for_the_release_lands_a_collision(world, plain, monkeypatch):
    monkeypatch.setitem(KINDS, "steps", Steps)
    with plain.on_main():
        plain.write("steps/01-start.txt", "")
    plain.configure(namespaces={"steps": {"kind": "steps"}})
    branches = [plain.file_branch(name, f"steps/02-{name}.txt", name) for name in ("a", "b")]

    _, second = world.land(plain, *branches)

    assert second["allocations"] == [{"namespace": "steps", "old": "02-b", "new": "03-b"}]
    assert second["proofs"] == [{"namespace": "steps", "status": "passed", "detail": "3 steps."}]
    assert plain.show("steps/03-b.txt") == b"b"


def test_that_series_is_really_one_that_the_release_accepts(released_source):
    script = "import runpy, sys; runpy.run_path(sys.argv[1])['Steps'].configure('steps', {}, None)"
    file = Path(__file__).with_name("released_kind.py")

    subprocess.run([sys.executable, "-c", script, file], cwd=released_source, check=True)


def test_the_releases_own_exclusive_kind_runs_on_todays_engine(
    world, plain, released_source, monkeypatch
):
    released = runpy.run_path(released_source / "queues/engine/kinds/exclusive.py")
    monkeypatch.setitem(KINDS, "exclusive", released["ExclusiveNamespace"])
    table = {"kind": "exclusive", "files": ["notes.txt"], "take": "incoming"}
    plain.configure(namespaces={"notes": table})

    entries = world.land(plain, *(plain.file_branch(name, "notes.txt", name) for name in "ab"))

    assert [entry["state"] for entry in entries] == ["landed", "landed"]
    assert plain.show("notes.txt") == b"b"
