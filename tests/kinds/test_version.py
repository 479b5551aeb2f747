import json
import re

import pytest

from queues.engine.kinds.version.versions import find, raised
from tests.support.projects import codes
from tests.support.stories import npm

CHANGELOG = "# Changes\n\n## Unreleased\n\n{}## 1.4.0\n\n- Begin\n"


@pytest.mark.parametrize(
    ("base", "branch", "target", "expected"),
    [
        ("1.4.0", "1.4.1", "1.4.1", "1.4.2"),
        ("1.4.0", "1.4.1", "1.5.0", "1.5.1"),
        ("1.4.0", "1.5.0", "1.5.2", "1.6.0"),
        ("1.4.0", "2.0.0", "1.4.1", "2.0.0"),
        ("1.4.0", "1.7.0", "1.5.0", "1.7.0"),
        ("1.4.8", "1.4.9", "1.4.9", "1.4.10"),
        ("2026.01", "2026.02", "2026.02", "2026.03"),
        ("2.0.0-rc.1", "2.0.0-rc.2", "2.0.0-rc.2", "2.0.0-rc.3"),
        ("2.0.0-rc.1", "2.0.0-rc.2", "2.0.0", None),
        ("1.4.0", "1.3.9", "1.4.1", None),
    ],
)
def test_the_branchs_step_is_taken_from_the_target(base, branch, target, expected):
    assert raised(base, target, branch) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        '{\r\n  "a": {\r\n    "version": "9.9.9"\r\n  },\r\n  "version": "1.4.0"\r\n}',
        '[package]\nrust-version = "1.70"\nversion = "1.4.0"\n[dependencies.a]\nversion = "2.0"\n',
        '<?xml version="1.0"?>\n<Project>\n\t<Version>1.4.0</Version>\n</Project>',
        '__version__: str = "1.4.0"\n',
        "export const VERSION = 'v1.4.0';\n",
        "apiVersion: v2\nversion: 1.4.0\n",
        "1.4.0\r\n",
    ],
)
def test_a_version_is_found_and_every_other_byte_is_kept(text, encoding):
    found = find(text.encode(encoding), None)

    assert found.with_version("1.4.10") == text.replace("1.4.0", "1.4.10").encode(encoding)


def test_a_pattern_changes_each_repeat_of_its_first_match():
    found = find(b"tag 1.0\r\ntag 2.0\r\ntag 1.0\r\n", re.compile(r"^tag (.*)$", re.MULTILINE))

    assert found.with_version("1.1") == b"tag 1.1\r\ntag 2.0\r\ntag 1.1\r\n"


@pytest.fixture
def project(plain):
    with plain.on_main():
        plain.write("Shop.csproj", "<Project>\n  <Version>1.4.0</Version>\n</Project>\n")
        plain.write("CHANGELOG.md", CHANGELOG.format(""))
    plain.configure(namespaces={"release": {"kind": "version", "files": ["Shop.csproj"]}})
    return plain


def releasing(project, name, version):
    with project.branch(name):
        project.replace("Shop.csproj", "1.4.0", version)
        project.write("CHANGELOG.md", CHANGELOG.format(f"## {version}\n\n- Add {name}\n\n"))
    return name


def test_each_branch_lands_with_a_version_and_a_changelog_section_of_its_own(world, project):
    wanted = {"a": "1.4.1", "b": "1.4.1", "c": "1.5.0", "d": "1.4.1-beta"}

    entries = world.land(project, *(releasing(project, *each) for each in wanted.items()))

    assert world.outcomes(entries) == [*["landed"] * 3, "rejected: conflict"]
    assert [entry["allocations"][0]["new"] for entry in entries[:3]] == ["1.4.1", "1.4.2", "1.5.0"]
    assert b"<Version>1.5.0<" in project.show("Shop.csproj")
    sections = "## 1.5.0\n\n- Add c\n\n## 1.4.2\n\n- Add b\n\n## 1.4.1\n\n- Add a\n\n"
    assert project.show("CHANGELOG.md").decode() == CHANGELOG.format(sections)


def test_a_mention_that_is_no_section_of_its_own_is_reported(world, project):
    project.file_branch("first", "Shop.csproj", project.read("Shop.csproj").replace("4.0", "4.1"))
    with project.branch("second"):
        project.replace("Shop.csproj", "1.4.0", "1.4.1")
        project.replace("CHANGELOG.md", "- Begin", "- Begin (mended in 1.4.1)")

    entries = world.land(project, "first", "second")

    assert codes(entries[1]["findings"], "warning") == ["mention_left"]


def test_restack_gives_the_next_version_and_the_lock_file_follows(plain):
    with plain.on_main():
        plain.write("package.json", '{\n  "name": "shop",\n  "version": "1.4.0"\n}\n')
        npm(plain, "install", "--package-lock-only")
    lock = {"kind": "generated", "files": ["package-lock.json"]}
    version = {"kind": "version", "files": ["package.json"]}
    plain.configure(namespaces={"lock": lock, "release": version})
    for name, new in (("minor", "1.5.0"), ("patch", "1.4.1")):
        with plain.branch(name):
            for path in ("package.json", "package-lock.json"):
                plain.write(path, plain.read(path).replace("1.4.0", new))

    status, _answer = plain.cli_json("restack", "--onto", "minor", "--no-proof")

    files = (json.loads(plain.read(path)) for path in ("package.json", "package-lock.json"))
    assert (status, [file["version"] for file in files]) == (0, ["1.5.1", "1.5.1"])
