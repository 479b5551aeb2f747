import json
import subprocess

import pytest

from queues.engine.kinds.generated.locks import LOCKS
from queues.engine.pipeline.layout import detect
from queues.engine.sandbox.installing import python_tool
from tests.support.projects import Project, codes
from tests.support.stories import npm
from tests.support.trees import tree_of

COMMAND = "cat parts/* | sort -u > all.lock"
LETTERS = "".join(f"{letter}\n" for letter in "bcdefghijklm")


@pytest.fixture
def project(plain):
    with plain.on_main():
        plain.write("parts/start", LETTERS)
        plain.write("all.lock", LETTERS)
    table = {"kind": "generated", "files": ["all.lock"], "sources": ["parts/*"], "command": COMMAND}
    plain.configure(namespaces={"lock": table})
    return plain


def adding(project, name, line, lock):
    with project.branch(name):
        project.write(f"parts/{name}", line)
        project.write("all.lock", lock)
    return name


def test_the_same_key_at_two_places_is_regenerated_although_git_merges_it(world, project):
    adding(project, "first", "a\n", f"a\n{LETTERS}")
    adding(project, "second", "a\n", f"{LETTERS}a\n")

    entries = world.land(project, "first", "second")

    assert project.show("all.lock").decode() == f"a\n{LETTERS}"
    assert codes(entries[1]["findings"], "info") == ["regenerated"]


def test_output_that_is_behind_its_sources_is_refused_unless_the_targets_is(world, project):
    stale = project.file_branch("stale", "parts/more", "z\n")
    assert world.outcomes(world.land(project, stale)) == ["rejected: stale_output"]
    with project.on_main():
        project.write("parts/old", "y\n")

    (entry,) = world.land(project, stale)

    assert (entry["state"], entry["proofs"][0]["status"]) == ("landed", "not_run")


def test_a_command_whose_second_run_differs_never_shows_as_passed(world, project):
    with project.on_main():
        project.replace(".factoryops.toml", COMMAND, "echo again >> all.lock")

    (entry,) = world.land(project, adding(project, "work", "a\n", "a\n"))

    assert [proof["status"] for proof in entry["proofs"]] == ["not_run"]


def test_a_lock_is_detected_with_the_manifests_of_its_workspace(tmp_path):
    paths = ["pnpm-lock.yaml", "package.json", "apps/web/package.json", "lone/uv.lock"]
    paths += ["docs/package.json", "docs/package-lock.json", "api/pyproject.toml", "api/uv.lock"]
    paths += ["old/pyproject.toml", "old/poetry.lock"]

    found = detect(tree_of(tmp_path, dict.fromkeys(paths, "")))

    assert {one.name: sorted(one.sources.select(paths)) for one in found} == {
        "pnpm-lock.yaml": ["apps/web/package.json", "package.json"],
        "docs/package-lock.json": ["docs/package.json"],
        "api/uv.lock": ["api/pyproject.toml"],
        "old/poetry.lock": ["old/pyproject.toml"],
    }


def test_an_upgrade_in_the_lock_is_never_dropped_in_silence(world, tmp_path):
    project = Project(tmp_path / "app")
    project.write("package.json", "{}")
    npm(project, "install", "--package-lock-only", "ms@2.1.1")
    project.push()
    with project.branch("upgrade"):
        npm(project, "update", "--package-lock-only", "ms")
    with project.branch("adds"):
        npm(project, "install", "--package-lock-only", "wrappy@1.0.2")

    with project.branch("both", "upgrade"), project.json("package.json") as manifest:
        manifest["private"] = True

    entries = world.land(project, "adds", "upgrade", "both")

    assert world.outcomes(entries) == ["landed", "rejected: conflict", "landed"]
    assert codes(entries[2]["findings"], "warning") == ["upgrade_dropped"]
    assert "make the upgrade again" in entries[1]["reason"]["hint"]


_PYPROJECT = """\
[project]
name = "app"
version = "1"
requires-python = ">=3.11"
dependencies = [
    "iniconfig==2.0.0",
{}]

[tool.poetry]
package-mode = false
"""


@pytest.mark.long
@pytest.mark.parametrize("lock", ["uv.lock", "poetry.lock", "pnpm-lock.yaml"])
def test_the_other_lock_files_are_made_by_their_own_tools(world, tmp_path, lock):
    project, is_node = Project(tmp_path / "app"), lock.startswith("pnpm")
    provision = 'pnpm() { npx --yes pnpm@10 "$@"; }' if is_node else python_tool(lock[:-5])

    def require(*names):
        if is_node:
            wanted = dict.fromkeys(["wrappy", *names], "*")
            project.write("package.json", json.dumps({"dependencies": wanted}, indent=2))
        else:
            project.write(
                "pyproject.toml", _PYPROJECT.format("".join(f'    "{n}",\n' for n in names))
            )
        subprocess.run(
            f"{provision} && {LOCKS[lock].command}", shell=True, cwd=project.path, check=True
        )

    project.write(".gitignore", "node_modules\n.factoryops-tools\n")
    require()
    project.push()
    names = ["isarray", "inherits"] if is_node else ["idna", "mdurl"]
    for name in names:
        with project.branch(name):
            require(name)

    entries = world.land(project, *names)

    assert [entry["proofs"][0]["status"] for entry in entries] == ["passed", "passed"]
    assert all(name in project.show(lock).decode() for name in names)


def test_what_only_the_branch_did_to_the_output_stays(world, plain):
    with plain.on_main():
        for path in ("in/old", "out/old"):
            plain.write(path, "old")
    table = {"kind": "generated", "files": ["out"], "sources": ["in"], "command": "cp in/* out/"}
    plain.configure(namespaces={"out": table})
    with plain.branch("adds"):
        for path in ("in/new", "out/new"):
            plain.write(path, "new")
    with plain.branch("removes"):
        plain.git("rm", "in/old", "out/old")
        plain.write("out/NOTES", "By hand")

    world.land(plain, "adds", "removes")

    assert [path for path in plain.files() if path.startswith("out/")] == ["out/NOTES", "out/new"]
