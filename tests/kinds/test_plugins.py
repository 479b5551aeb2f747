"""Kinds from other packages, found by their entry points."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.projects import codes, run_cli
from tests.support.stack import RunningStack

PAGE = Path(__file__).parents[2] / "docs" / "extending.md"


def files_on_the_page():
    return dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE.read_text(), re.DOTALL))


def pretend_installed(folder, package, entry_point, source):
    (metadata := folder / f"{package}-1.0.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[factoryops.kinds]\n{entry_point}\n")
    (folder / f"{package}.py").write_text(source)


def test_the_manuals_package_installs_and_lands_a_collision(plain, tmp_path, prepared_home):
    files, package, installed = files_on_the_page(), tmp_path / "package", tmp_path / "installed"
    config = files.pop(".factoryops.toml")
    assert sum(len(text.splitlines()) for text in files.values()) < 100
    package.mkdir()
    for name, text in files.items():
        (package / name).write_text(text)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", f"--target={installed}", package]
    subprocess.run(pip, check=True)
    variables = {"PYTHONPATH": str(installed)}
    with plain.on_main():
        plain.write(".factoryops.toml", config)
        plain.write("deploy/steps/001_start.sh", "true\n")
    scripts = {"posts": "echo posts\n", "unfinished": "if true; then\n", "likes": "echo likes\n"}
    for name, script in scripts.items():
        plain.file_branch(name, f"deploy/steps/002_{name}.sh", script)

    with RunningStack(tmp_path, **variables).from_home(prepared_home) as stack:
        stack.json("repo", "add", "plain", plain.remote)
        submitted = [stack.json("submit", name)["id"] for name in scripts]
        posts, unfinished, likes = (stack.json("status", entry, "--wait") for entry in submitted)

    assert [posts["state"], likes["state"]] == ["landed", "landed"]
    assert likes["allocations"] == [{"namespace": "deploy", "old": "002_likes", "new": "003_likes"}]
    assert [proof["status"] for proof in likes["proofs"]] == ["passed"]
    assert (unfinished["state"], unfinished["reason"]["code"]) == ("rejected", "migration_failed")
    assert [path for path in plain.files() if path.endswith(".sh")] == [
        f"deploy/steps/{name}.sh" for name in ("001_start", "002_posts", "003_likes")
    ]

    def check():
        done = run_cli("check", "--static", "--json", cwd=plain.path, env=variables)
        return json.loads(done.stdout)["findings"]

    plain.replace(".factoryops.toml", "shell", "shel")
    assert "unknown key `namespaces.deploy.shel`. Did you mean `shell`?" in check()[0]["message"]
    plain.remove(".factoryops.toml")
    plain.write("upgrades/1_a.sh", ""), plain.write("upgrades/1_b.sh", "")
    assert codes(check()) == ["duplicate_number"]


INCOMPLETE = "from factoryops.kinds import *\nclass Kind(SeriesNamespace): kind = 'mine'"


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("mine", "import absent", "No module named 'absent'"),
        ("mine", "Kind = 1", "extra:Kind is not a subclass of Namespace"),
        ("other", INCOMPLETE, 'must set `kind = "other"`'),
        ("mine", INCOMPLETE, "does not define as_table, configure, parse"),
        ("sql", INCOMPLETE, "FactoryOps itself has a kind of that name"),
    ],
    ids=["import", "type", "name", "incomplete", "built in"],
)
def test_a_broken_plugin_is_named_with_its_fault(plain, tmp_path, name, source, cause):
    pretend_installed(tmp_path / "site", "extra", f"{name} = extra:Kind", source)

    done = run_cli("check", "--json", cwd=plain.path, env={"PYTHONPATH": str(tmp_path / "site")})

    error = json.loads(done.stdout)["error"]
    assert (done.returncode, error["code"]) == (2, "broken_plugin")
    assert f"`{name}`, from the package extra," in error["message"]
    assert cause in error["message"]


def test_two_plugins_of_one_name_keep_the_service_from_starting(tmp_path):
    source = files_on_the_page()["factoryops_scripts.py"]
    for package in ("first", "second"):
        pretend_installed(tmp_path / "site", package, f"scripts = {package}:Scripts", source)
    variables = {"PYTHONPATH": str(tmp_path / "site"), "FACTORYOPS_HOME": str(tmp_path / "home")}

    done = run_cli("up", "--port=0", env=variables)

    assert done.returncode == 2
    assert "package second, cannot be used: first has a kind" in " ".join(done.stderr.split())
