import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.checkouts import Laptop
from tests.support.stack import RunningStack

ROOT = Path(__file__).parents[2]


def test_check_starts_without_django(plain):
    argv = [sys.executable, "-P", "-X", "importtime", "-m", "factoryops", "check"]
    done = subprocess.run(argv, cwd=plain.path, capture_output=True, text=True, check=True)

    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert loaded & {"typer", "django", "celery", "psycopg", "mcp"} == {"typer"}


@pytest.fixture
def run(tmp_path):
    def run(*argv, cwd=tmp_path):
        variables = os.environ | {"FACTORYOPS_HOME": str(tmp_path / "home"), "PIP_COMPILE": "no"}
        done = subprocess.run(argv, cwd=cwd, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def colliding(folder):
    shop = Laptop.shop(folder)
    shop.feature("coupons")
    shop.feature("reviews")
    return shop


def test_the_readmes_first_commands_land_branches_from_a_fresh_clone(tmp_path, run):
    shop = colliding(tmp_path / "shop")
    shop.repriced("cheap", 0)
    shop.repriced("dear", 9)
    run("git", "clone", ROOT, "fresh")
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    commands, shown = "".join(block for block in blocks if "~/shop" in block), blocks[1]

    said = run("sh", "-ec", commands.replace("~/shop", str(shop.path)), cwd=tmp_path / "fresh")

    for line in shown.splitlines():
        assert re.sub(r"\b[0-9a-f]{10}\b", "", line) in re.sub(r"\b[0-9a-f]{10}\b", "", said)
    assert "\nThe history of main" in said
    assert re.search(r"cheap +dear +conflict +routes.py", said)
    assert shop.listed("migrations")[2:] == ["003_coupons.sql", "004_reviews.sql"]
    assert not (tmp_path / "home").exists()


def test_a_git_install_and_the_wheel_each_run_outside_the_checkout(tmp_path, monkeypatch, run):
    python, source = tmp_path / "own/bin/python", f"git+{ROOT.as_uri()}"
    pip, program = (sys.executable, "-m", "pip"), python.with_name("factoryops")

    def install_and_land(name, wanted):
        run(*pip, "--python", python, "install", *wanted)
        shop = colliding(tmp_path / name)
        run(program, "land", "coupons", "reviews", cwd=shop.path)
        assert shop.listed("migrations")[2:] == ["003_coupons.sql", "004_reviews.sql"]
        assert "- Add coupons\n- Add reviews\n" in shop.read("CHANGELOG.md")
        assert "Commit or stash" in run(program, "explain", "uncommitted_changes")
        (record,) = tmp_path.glob("own/lib/*/site-packages/factoryops-*/RECORD")
        return {line for line in record.read_text().splitlines() if "direct_url" not in line}

    def run_demo():
        said = run(program, "demo", "--exit")
        for words in (
            *("conflict in src/app.js", "conflict in locales/en.json", "5 landed, 1 rejected"),
            *("clashes with entry 5 (rename)", "0003_seed_coupons", "No schema changes"),
            *("5 tests pass", "owner_inactive", "agent-5 (agent) is retired"),
            "+/drizzle/ @agent-1",
        ):
            assert words in said

    run(sys.executable, "-m", "venv", "--without-pip", "own")
    from_git = install_and_land("git", [source])
    run_demo()
    run(*pip, "wheel", "--no-deps", source)
    wheel = ["--force-reinstall", "--no-deps", *tmp_path.glob("factoryops-*.whl")]
    assert install_and_land("wheel", wheel) == from_git
    run_demo()

    assert [path.name for path in (tmp_path / "home").iterdir()] == ["demo"]
    monkeypatch.setattr(sys, "executable", str(python))
    with RunningStack(tmp_path) as stack, httpx.Client(base_url=stack.url, trust_env=False) as web:
        pages = ("/admin/login/", "/api/v1/docs/", "/static/accounts/live.js")
        assert [web.get(page).status_code for page in pages] == [200] * 3
        assert "SDK is not installed" in stack.cli("mcp").stderr
