"""Each lock file with its real tool, a registry that moves on, and a worker that has a mirror."""

import re
import shutil
import subprocess

import pytest

from queues.engine.kinds.generated.locks import LOCKS, entries_of
from tests.support.lock_tools import TOOLS, LockedProject, provide, registry_variables
from tests.support.managers import long
from tests.support.projects import codes
from tests.support.registries import Registry

EVERY_TOOL = ["cargo", *long(*sorted(TOOLS.keys() - {"cargo"}))]
EVERYTHING = {"gone": [], "left": ["shared"], "old": [], "right": ["shared"], "shared": []}


@pytest.fixture
def registry():
    registry = Registry()
    registry.publish("1.0.0", **EVERYTHING)
    with registry.served() as registry.url, registry.served() as registry.mirror:
        yield registry


@pytest.fixture
def project_with(registry, tmp_path, shared_folder, monkeypatch):
    def make(tool):
        provide(tool, shared_folder, monkeypatch)
        project = LockedProject(tmp_path / "shop", tool, registry.url)
        for name, value in registry_variables(registry.mirror).items():
            monkeypatch.setenv(name, value)
        project.require("gone", "old")
        project.push()
        return project

    return make


def pins(project):
    if project.tool.lock == "go.sum":
        return set(re.findall(r"/(\w+) v(\S+)", project.show("go.mod").decode()))
    entries = entries_of(project.tool.lock, project.show(project.tool.lock)).values()
    return {(entry.name.removeprefix("shop/"), entry.version) for entry in entries if entry.name}


@pytest.mark.parametrize("tool", EVERY_TOOL)
def test_each_sides_pins_land_with_no_trace_of_the_mirror(world, registry, project_with, tool):
    project = project_with(tool)
    with project.branch("swaps"):
        project.require("left", "old")
    with project.branch("adds"):
        project.require("gone", "old", "right")
    registry.publish("1.1.0", old=[])
    with project.branch("upgrades"):
        project.run(project.tool.upgrade)
        project.run(project.tool.relock)
    registry.publish("1.2.0", **EVERYTHING)

    entries = world.land(project, "swaps", "adds", "upgrades")

    assert [entry["reason"] for entry in entries] == [None] * 3
    assert [codes(entry["findings"], "warning") for entry in entries] == [[]] * 3
    assert all("regenerated" in codes(entry["findings"], "info") for entry in entries[1:])
    assert [entry["proofs"][0]["status"] for entry in entries] == ["passed"] * 3
    kept = dict.fromkeys(["left", "right", "shared"], "1.0.0") | {"old": "1.1.0"}
    assert pins(project) == set(kept.items())
    assert registry.mirror.encode() not in project.show(project.tool.lock)
    project.pull()
    project.run(project.tool.check)
    assert project.git("diff") == ""
    assert b'"name": "workspace"' not in project.show(project.tool.lock)


@pytest.mark.parametrize("tool", EVERY_TOOL)
def test_a_lock_file_that_lacks_a_package_is_stale(world, project_with, tool):
    project = project_with(tool)
    with project.branch("forgets"):
        project.require("gone", "left", "old")
        project.git("checkout", project.tool.lock)

    assert world.outcomes(world.land(project, "forgets")) == ["rejected: stale_output"]


@pytest.mark.parametrize("tool", long("npm", "pnpm", "yarn", "bun", "cargo"))
def test_a_new_package_keeps_the_major_version_that_the_other_side_has_left(
    world, registry, project_with, tool
):
    project = project_with(tool)
    registry.publish("1.0.0", right=["old"])
    with project.branch("adds"):
        project.require("gone", "old", "right")
    registry.publish("2.0.0", old=[])
    with project.branch("raises"):
        manifest = "Cargo.toml" if tool == "cargo" else "package.json"
        project.write(manifest, re.sub(r'(old"?\s?[:=] "\^?)1', r"\g<1>2", project.read(manifest)))
        project.run(project.tool.relock)

    entries = world.land(project, "raises", "adds")

    assert world.outcomes(entries) == ["landed", "landed"]
    assert {version for name, version in pins(project) if name == "old"} == {"1.0.0", "2.0.0"}
    project.pull()
    project.run(project.tool.check)
    assert project.git("diff") == ""


@pytest.fixture
def crates(plain):
    """Two branches whose Cargo.lock git merges cleanly, and wrongly."""

    def crate(name):
        plain.write(f"crates/{name}/src/lib.rs", "")
        manifest = f'[package]\nname = "{name}"\nversion.workspace = true\nedition = "2021"\n'
        plain.write(f"crates/{name}/Cargo.toml", manifest)

    def relock():
        subprocess.run(["cargo", "update", "-qw", "--offline"], cwd=plain.path, check=True)

    if not shutil.which("cargo"):
        pytest.skip("cargo is not installed")
    with plain.on_main():
        root = '[workspace]\nresolver = "2"\nmembers = ["crates/*"]\npackage.version = "0.1.0"\n'
        plain.write("Cargo.toml", root)
        crate("middle")
        relock()
    with plain.branch("raises"):
        plain.replace("Cargo.toml", "0.1.0", "0.2.0")
        relock()
    with plain.branch("adds"):
        crate("first")
        relock()
    return plain


def test_a_cargo_lock_that_git_merges_wrongly_is_regenerated(world, crates):
    entries = world.land(crates, "raises", "adds")

    assert codes(entries[1]["findings"], "info") == ["regenerated"]
    assert re.findall(rb'version = "(.*)"', crates.show("Cargo.lock")) == [b"0.2.0"] * 2


def test_a_worker_without_the_tool_takes_only_what_git_can_merge(world, crates):
    with crates.branch("clashes"):
        crates.replace("Cargo.lock", "0.1.0", "0.1.0+local")
        crates.write("crates/middle/Cargo.toml", crates.read("crates/middle/Cargo.toml") + "\n")
    crates.configure(queue={"env": {"PATH": "/nowhere"}})

    entries = world.land(crates, "raises", "adds", "clashes")

    assert world.outcomes(entries) == ["landed", "landed", "rejected: conflict"]
    assert codes(entries[1]["findings"], "warning") == ["not_regenerated"]
    assert [entry["proofs"][0]["status"] for entry in entries[:2]] == ["not_run"] * 2
    assert "does not work here" in entries[2]["reason"]["message"]


def test_an_address_that_cannot_be_restored_has_the_command_run_without_the_mirror(
    world, plain, monkeypatch
):
    command = 'echo "${UV_DEFAULT_INDEX:-public}/" $(cat pyproject.toml) > uv.lock'
    with plain.on_main():
        plain.write("pyproject.toml", "a = 1\n")
        plain.write("uv.lock", "public/ a = 1\n")
    table = {"kind": "generated", "files": ["uv.lock"], "command": command}
    plain.configure(namespaces={"lock": table})
    for name in "bc":
        with plain.branch(name):
            plain.write("pyproject.toml", f"a = 1\n{name} = 1\n")
            plain.write("uv.lock", f"public/ a = 1 {name} = 1\n")
    monkeypatch.setenv("UV_DEFAULT_INDEX", "https://mirror.invalid/simple")

    world.land(plain, "b", "c")

    assert plain.show("uv.lock") == b"public/ a = 1 b = 1 c = 1\n"


@pytest.mark.long
def test_a_package_that_neither_side_locked_comes_from_the_projects_own_index(
    world, registry, project_with
):
    project = project_with("uv")
    with project.branch("adds"):
        project.require("gone", "old", "right")
    with project.branch("forgets"):
        project.require("gone", "left", "old")
        project.git("checkout", "uv.lock")

    world.land(project, "adds", "forgets")

    assert f'"{registry.url}/wheels/left-1.0.0'.encode() in project.show("uv.lock")
    assert registry.mirror.encode() not in project.show("uv.lock")


@pytest.mark.parametrize("tool", long("cargo", "npm", "uv"))
def test_a_dependency_that_both_raise_is_locked_at_the_higher_version(
    world, registry, project_with, tool
):
    project = project_with(tool)
    manifest = LOCKS[project.tool.lock].manifest
    for version in ("1.1.0", "1.2.0"):
        registry.publish(version, old=[])
        with project.branch(f"to-{version}"):
            raised = re.sub(r"(old\D*)[\d.]+", rf"\g<1>{version}", project.read(manifest))
            project.write(manifest, raised)
            project.run(project.tool.relock)
    registry.publish("1.3.0", old=[])

    entries = world.land(project, "to-1.1.0", "to-1.2.0")

    assert world.outcomes(entries) == ["landed", "landed"]
    assert project.show(manifest).decode() == raised
    assert (pins(project), codes(entries[1]["findings"], "warning")) == (
        {("gone", "1.0.0"), ("old", "1.2.0")},
        [],
    )
