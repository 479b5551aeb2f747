import pytest

from queues.engine.pipeline.layout import detect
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
    paths += ["old/pyproject.toml", "old/poetry.lock", "docs/yarn.lock", "go.sum", "go.mod"]
    paths += ["tools/go.mod", "Cargo.lock", "Cargo.toml", "crates/a/Cargo.toml"]
    paths += ["Gemfile", "Gemfile.lock", "shop.gemspec", "vendor/a/go.sum", "vendor/a/go.mod"]

    found = detect(tree_of(tmp_path, dict.fromkeys(paths, "")))

    assert {one.name: sorted(one.sources.select(paths)) for one in found} == {
        "pnpm-lock.yaml": ["apps/web/package.json", "package.json"],
        "docs/package-lock.json": ["docs/package.json"],
        "api/uv.lock": ["api/pyproject.toml"],
        "old/poetry.lock": ["old/pyproject.toml"],
        "go.sum": ["go.mod"],
        "Cargo.lock": ["Cargo.toml", "crates/a/Cargo.toml"],
        "Gemfile.lock": ["Gemfile", "shop.gemspec"],
    }


@pytest.mark.long
def test_with_a_command_of_the_projects_own_an_upgrade_is_never_dropped_in_silence(world, tmp_path):
    project = Project(tmp_path / "app")
    project.write("package.json", "{}")
    npm(project, "install", "--package-lock-only", "ms@2.1.1")
    project.push()
    command = "npm install --package-lock-only"
    table = {"kind": "generated", "files": ["package-lock.json"], "command": command}
    project.configure(namespaces={"lock": table})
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
