"""Private packages, each package manager, and what `verify` commands are given."""

import io
import json
import os
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from queues.models import Log
from tests.servers.test_submodules import pin
from tests.support.stories import npm

TOKEN = "npm_only-for-tests"
long = pytest.mark.long


@pytest.fixture
def registry():
    """The port of one that gives the package @acme/private to whoever has the token."""
    packed, manifest = io.BytesIO(), b'{"name": "@acme/private", "version": "1.0.0"}'
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo("package/package.json")
        member.size = len(manifest)
        archive.addfile(member, io.BytesIO(manifest))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.headers["Authorization"] == f"Bearer {TOKEN}" else 401)
            self.end_headers()
            dist = {"tarball": f"http://127.0.0.1:{server.server_port}/private.tgz"}
            versions = {"1.0.0": json.loads(manifest) | {"dist": dist}}
            listing = json.dumps({"name": "@acme/private", "versions": versions}).encode()
            self.wfile.write(packed.getvalue() if self.path.endswith(".tgz") else listing)

        def log_message(self, *_arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server.server_port
        server.shutdown()


def test_a_private_package_is_installed_with_a_secret_that_only_setup_sees(world, plain, registry):
    with plain.on_main():
        plain.write("package.json", '{"dependencies": {"@acme/private": "1.0.0"}}')
        where = f"//127.0.0.1:{registry}/"
        plain.write(".npmrc", f"@acme:registry=http:{where}\n{where}:_authToken=${{NPM_TOKEN}}\n")
    verify = ["test -e node_modules/@acme/private/package.json", 'test -z "$NPM_TOKEN"']
    plain.configure(queue={"verify": verify, "prepare": 'test -z "$NPM_TOKEN"'})
    (entry,) = world.land(plain, plain.file_branch("work"))
    assert world.outcome(entry) == "verifying: unavailable"
    assert "factoryops secret set" in entry["reason"]["hint"]

    answer = world.admin.post("repositories/plain/secrets/", name="NPM_TOKEN", value=TOKEN)
    world.pass_time()

    assert (world.outcome(entry["id"]), answer.json()["secrets"]) == ("landed", ["NPM_TOKEN"])
    assert TOKEN not in answer.text + world.admin.get("events/").text
    (redirect,) = world.land(plain, plain.file_branch("redirect", "sub/.npmrc"))
    assert world.outcome(redirect) == "waiting: needs_approval"


def test_a_lock_file_is_made_with_the_secret_although_env_has_a_stand_in(world, plain, registry):
    with plain.on_main():
        where = f"//127.0.0.1:{registry}/"
        plain.write(".npmrc", f"@acme:registry=http:{where}\n{where}:_authToken=${{NPM_TOKEN}}\n")
        plain.write("package.json", '{\n  "name": "app"\n}\n')
        npm(plain, "install", "--package-lock-only")
    plain.configure(queue={"env": {"NPM_TOKEN": "stand-in"}})
    for name, change in {
        "public": ["wrappy@1.0.2"],
        "private": ["@acme/private", f"--{where}:_authToken={TOKEN}"],
    }.items():
        with plain.branch(name):
            npm(plain, "install", "--package-lock-only", *change)
    world.register(plain)
    world.admin.post("repositories/plain/secrets/", name="NPM_TOKEN", value=TOKEN)

    entries = world.land(plain, "public", "private")

    assert world.outcomes(entries) == ["landed"] * 2, entries[1]["reason"]
    locked = json.loads(plain.show("package-lock.json"))["packages"]
    assert sorted(locked) == ["", "node_modules/@acme/private", "node_modules/wrappy"]


def test_a_secret_shows_in_no_log_and_may_not_stay_in_the_tree(world, plain):
    plain.configure(queue={"setup": "echo is $TOKEN; echo $TOKEN > left", "verify": ["cat left"]})
    world.register(plain)
    world.admin.post("repositories/plain/secrets/", name="TOKEN", value=TOKEN)

    (entry,) = world.land(plain, plain.file_branch("work"))

    assert "./left holds a secret" in entry["reason"]["message"]
    assert list(Log.objects.values_list("output", flat=True)) == ["is ***\n"]


def test_the_operators_proxy_settings_reach_setup_alone(world, plain, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "http://proxy.invalid")
    plain.configure(
        queue={
            "setup": 'echo "$ALL_PROXY" > seen',
            "verify": ['grep -q proxy seen && test -z "$ALL_PROXY"'],
        }
    )

    assert world.outcomes(world.land(plain, plain.file_branch("work"))) == ["landed"]


def test_prepare_runs_afresh_on_each_candidates_own_files(world, plain):
    plain.configure(queue={"prepare": "cat *.txt > built", "verify": ["! grep -qx bad built"]})
    branches = plain.file_branch("good"), plain.file_branch("broken", content="bad\n")

    assert world.outcomes(world.land(plain, *branches)) == ["landed", "rejected: verify_failed"]


@long
@pytest.mark.parametrize(
    ("manager", "package"),
    [("npm", "npm"), ("yarn", "yarn@1"), ("yarn", "@yarnpkg/cli-dist@4"), ("bun", "bun@1")],
)
def test_a_workspace_is_installed_and_built_with_its_own_manager(world, plain, manager, package):
    with plain.on_main():
        plain.write(".gitignore", "node_modules\n.yarn\n")
        plain.write(
            "package.json", '{"name": "all", "private": true, "workspaces": ["packages/*"]}'
        )
        shared = {"name": "shared", "version": "1.0.0", "scripts": {"build": "cp src.js index.js"}}
        plain.write("packages/shared/package.json", json.dumps(shared))
        plain.write("packages/shared/src.js", "module.exports = 1")
        needs = {"shared": "1.0.0", "is-number": "7.0.0"}
        plain.write(
            "packages/app/package.json",
            json.dumps({"name": "app", "version": "1.0.0", "dependencies": needs}),
        )
        if "cli-dist" in package:
            plain.write(".yarnrc.yml", "nodeLinker: node-modules\nenableImmutableInstalls: false\n")
        argv = ["npx", "--yes", f"--package={package}", manager, "install"]
        subprocess.run(argv, cwd=plain.path, check=True)
    verify = "cd packages/app && node -e \"require('is-number')(require('shared'))\""
    plain.configure(
        queue={"prepare": f"cd packages/shared && {manager} run build", "verify": [verify]}
    )

    (entry,) = world.land(plain, plain.file_branch("work"))

    assert world.outcome(entry) == "landed", entry["reason"]


@long
@pytest.mark.parametrize("manager", ["pip", "uv", "poetry"])
def test_a_command_that_asks_for_the_projects_python_gets_its_packages(
    world, plain, manager, tmp_path
):
    with plain.on_main():
        project = "name = 'app'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['six']"
        project += "\noptional-dependencies = { test = ['idna'] }"
        plain.write("requirements-dev.txt", "idna")
        plain.write(
            *(
                ("requirements.txt", "six")
                if manager == "pip"
                else ("pyproject.toml", f"[project]\n{project}\n")
            )
        )
        if manager != "pip":
            tools = tmp_path / "tools"
            subprocess.run(["python3", "-m", "venv", tools], check=True)
            subprocess.run([tools / "bin/pip", "install", "--quiet", manager], check=True)
            env = {"POETRY_VIRTUALENVS_CREATE": "false"}
            subprocess.run(
                [tools / "bin" / manager, "lock"], cwd=plain.path, check=True, env=os.environ | env
            )
    python = ".venv/bin/python" if manager == "pip" else f"{manager} run python"
    plain.configure(queue={"verify": [f"{python} -c 'import six, idna'"]})

    (entry,) = world.land(plain, plain.file_branch("work"))

    assert world.outcome(entry) == "landed", entry["reason"]


def test_what_steers_setup_needs_approval_from_the_first_secret_on(world, plain):
    with plain.on_main():
        plain.write("install.sh", "")
    plain.configure(queue={"setup": "sh install.sh", "verify": ["true"]})
    entry = world.submit(plain, plain.file_branch("work", "install.sh", "echo $TOKEN | rev"))
    world.step(entry, "stage")

    world.admin.post("repositories/plain/secrets/", name="TOKEN", value=TOKEN)
    world.settle()

    assert (world.outcome(entry), Log.objects.count()) == ("waiting: needs_approval", 0)


def test_so_does_the_pin_of_a_submodule_that_may_hold_its_script(world, plain):
    with plain.on_main():
        pin(plain, "tools", None, "../tools.git")
    plain.configure(queue={"setup": "sh tools/install.sh", "verify": ["true"]})
    world.register(plain)
    world.admin.post("repositories/plain/secrets/", name="TOKEN", value=TOKEN)
    with plain.branch("work"):
        pin(plain, "tools", "1" * 40)

    assert world.outcomes(world.land(plain, "work")) == ["waiting: needs_approval"]


def test_an_install_leaves_nothing_for_a_formatter_to_find(world, plain):
    with plain.on_main():
        plain.write("package.json", '{"packageManager": "pnpm@9.15.9"}')
        plain.write("pnpm-lock.yaml", "lockfileVersion: '9.0'\n")
    strays = "find . -name '*.json' ! -path '*/node_modules/*' ! -path ./package.json"
    verify = ["pnpm exec node -e 'require(\"ms\")'", f"! {strays} | grep ."]
    plain.configure(queue={"setup": "pnpm add ms@2.1.3", "verify": verify})

    (entry,) = world.land(plain, plain.file_branch("work"))

    assert world.outcome(entry) == "landed", entry["reason"]
