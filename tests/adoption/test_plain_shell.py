"""What passes in a plain shell never makes a target broken, nor an author wrong."""

import json
import zipfile

import pytest

from queues.engine.pipeline.layout import detect
from queues.engine.sandbox import obstacles
from queues.engine.sandbox.package_managers import Manager
from queues.engine.sandbox.process import Result
from tests.support.projects import first_schema, kit_config, run_cli
from tests.support.python_tools import DjangoProject
from tests.support.trees import tree_of

DIALECTS = ("mysql", "postgresql", "sqlite")


def import_into_config(shop, code):
    with shop.on_main():
        shop.write("env.ts", code)
        shop.write("drizzle.config.ts", f'import "./env";\n{shop.read("drizzle.config.ts")}')


def test_a_config_that_validates_its_variables_gets_none_that_it_refuses(world, drizzle):
    shop = drizzle()
    import_into_config(
        shop,
        """const { NO_COLOR = "true", DATABASE_URL = "libsql://local" } = process.env;
        if (!["true", "false"].includes(NO_COLOR)) throw new Error("NO_COLOR is no boolean");
        if (!DATABASE_URL.startsWith("libsql:")) throw new Error("That is no libsql address");""",
    )

    (entry,) = world.land(shop, shop.table_branch("posts"))

    assert world.outcome(entry) == "landed", entry["reason"]


def test_env_overrides_the_queues_variables_and_the_shells(world, plain, drizzle, monkeypatch):
    own = {"CI": "no", "TZ": "Asia/Tokyo", "LANG": "C", "HOME": "/nowhere", "NO_COLOR": "true"}
    verify = [f'test "${name}" = {value}' for name, value in own.items()]
    plain.configure(queue={"env": own, "verify": verify})
    assert world.outcomes(world.land(plain, plain.file_branch("work"))) == ["landed"]

    shop = drizzle()
    import_into_config(shop, 'if (process.env.NO_COLOR === "1") throw new Error("no boolean");')
    shop.configure(queue={"env": {"NO_COLOR": "true"}})
    shop.table_branch("posts")
    done = run_cli("restack", "--onto=main", cwd=shop.path, env={"NO_COLOR": "1"})

    assert done.returncode == 0, done.stdout + done.stderr


def test_a_config_that_needs_a_variable_waits_with_its_name(world, drizzle):
    shop = drizzle()
    shop.table_branch("posts")
    import_into_config(shop, 'if (!process.env.SHOP_REGION) throw Error("SHOP_REGION is not set");')

    (entry,) = world.land(shop, "posts")

    assert entry["reason"]["code"] == "unavailable"
    assert 'env = { SHOP_REGION = "placeholder" }' in entry["reason"]["hint"]


def test_configs_that_only_scripts_name_are_detected_and_used(world, drizzle):
    shop = drizzle()
    with shop.on_main():
        shop.git("rm", "-r", "drizzle", "drizzle.config.ts", "src")
        with shop.json("package.json") as manifest:
            manifest["scripts"] = {
                name: f"drizzle-kit generate --config configs/{name}.config.ts" for name in DIALECTS
            }
        for name in DIALECTS:
            shop.write(
                f"configs/{name}.config.ts", kit_config(name, f"./{name}.ts", f"./db/{name}")
            )
            shop.write(f"{name}.ts", first_schema(name))
            shop.generate("init", f"--config=configs/{name}.config.ts")
    for table in ("posts", "tags"):
        with shop.branch(table):
            shop.add_table(table, "sqlite.ts")
            shop.generate(table, "--config=configs/sqlite.config.ts")

    assert world.outcomes(world.land(shop, "posts", "tags")) == ["landed"] * 2
    assert shop.cli_json("check", "--static")[1]["namespaces"][:3] == [f"db/{n}" for n in DIALECTS]
    shop.assert_kit_is_content("--config=configs/sqlite.config.ts")


@pytest.mark.parametrize(
    "script",
    [
        "drizzle-kit generate --config configs/{}.config.ts",
        "dotenv -- drizzle-kit migrate --config='./configs/{}.config.ts' && echo done",
        "pnpm kit generate --config=configs/{}.config.ts",
        "cd ../api && drizzle-kit generate --config configs/{}.config.ts",
    ],
)
@pytest.mark.parametrize("config", [kit_config("@", out="./db/@"), 'export default shared("@");'])
def test_each_folder_gets_the_config_that_writes_it(tmp_path, script, config):
    scripts = {name: script.format(name) for name in DIALECTS}
    scripts |= {"kit": "drizzle-kit", "test": "vitest --config configs/test.config.ts"}
    files = {"api/package.json": json.dumps({"scripts": scripts}), "api/configs/test.config.ts": ""}
    for name in DIALECTS:
        files[f"api/configs/{name}.config.ts"] = config.replace("@", name)
        files[f"api/db/{name}/meta/_journal.json"] = json.dumps({"dialect": name, "entries": []})

    found = [namespace.as_table() for namespace in detect(tree_of(tmp_path, files))]

    assert [(table["workdir"], table["directory"], table["config"]) for table in found] == [
        ("api", f"db/{name}", f"configs/{name}.config.ts") for name in DIALECTS
    ]


@pytest.mark.parametrize(
    ("queue", "cure"),
    [
        ({"verify": ["true"], "prepare": "git log"}, "does not ask git"),
        ({"verify": ["sleep 60"], "timeout": 1}, "Raise `timeout`"),
        ({"verify": ["python3 -S -c 'import django'"]}, "`uv run`"),
        ({"verify": ["no-such-program || exit 1"]}, "FACTORYOPS_SANDBOX_PATHS"),
        ({"verify": ["python3 -c 'import os; os.environ[\"REGION\"]'"]}, "in `env`"),
    ],
)
def test_what_the_copy_lacks_is_unavailable_with_its_cure(world, plain, queue, cure):
    plain.configure(queue=queue)

    (entry,) = world.land(plain, plain.file_branch("work"))

    assert entry["reason"]["code"] == "unavailable"
    assert cure in entry["reason"]["hint"]


def test_a_skipped_install_script_is_named_and_its_cure_works(world, plain):
    with plain.on_main():
        scripts = {"prepare": "husky", "postinstall": "touch built"}
        plain.write("package.json", json.dumps({"scripts": scripts}))
    plain.configure(queue={"verify": ["test -e built"]})
    (entry,) = world.land(plain, plain.file_branch("work"))
    assert entry["reason"]["code"] == "unavailable"
    assert 'prepare = "npm run postinstall"' in entry["reason"]["hint"]

    plain.configure(queue={"verify": ["test -e built"], "prepare": "npm run postinstall"})
    world.pass_time()

    assert world.outcome(entry["id"]) == "landed"


def test_a_branch_that_fails_alone_is_excused_only_where_the_cause_is_certain(world, plain):
    with plain.on_main():
        plain.write("package.json", "{}")
        plain.write("test.sh", "")
    plain.configure(queue={"verify": ["sh test.sh"]})
    asks_git = plain.file_branch("asks-git", "test.sh", "git fetch origin")
    addon = "echo 'Error: Could not locate the bindings file. Tried:'; false"

    entries = world.land(plain, asks_git, plain.file_branch("addon", "test.sh", addon))

    assert world.outcomes(entries) == ["rejected: verify_failed", "verifying: unavailable"]
    assert "has no remote" in entries[0]["reason"]["hint"]
    assert 'setup = "npm install"' in entries[1]["reason"]["hint"]


@pytest.mark.long
def test_a_branch_that_needs_another_python_than_the_workers_waits(world, tmp_path):
    shop = DjangoProject.start(tmp_path / "shop")
    with shop.branch("newer"):
        shop.add_field("note2")
        shop.write("requirements.txt", "./requirements/future-1-py3-none-any.whl\n")
        (shop.path / "requirements").mkdir()
        with zipfile.ZipFile(shop.path / "requirements/future-1-py3-none-any.whl", "w") as wheel:
            metadata = "Metadata-Version: 2.1\nName: future\nVersion: 1\nRequires-Python: >=99\n"
            wheel.writestr("future-1.dist-info/METADATA", metadata)
            wheel.writestr("future-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")

    (entry,) = world.land(shop, "newer")

    assert entry["reason"]["code"] == "unavailable"
    assert "version that it asks for" in entry["reason"]["hint"]


@pytest.mark.parametrize(
    ("output", "cure"),
    [
        ("Error: getaddrinfo EAI_AGAIN fonts.example.invalid", "network = true"),
        ("Error: connect ECONNREFUSED 127.0.0.1:5432", "`database`"),
        (" ERR_PNPM_UNSUPPORTED_ENGINE  Unsupported environment", "version that it asks for"),
        ("FATAL ERROR: Reached heap limit - JavaScript heap out of memory", "NODE_OPTIONS"),
        ("EROFS: read-only file system, mkdir 'node_modules/.cache'", "`prepare`"),
        ("Invalid environment variables: { CI: [ 'Invalid enum value' ] }", "`env`"),
        ("npm warn EBADENGINE Unsupported engine\nAssertionError: 1 !== 2", None),
        ("ModuleNotFoundError: No module named 'shop.removed'", None),
        ("Error: refresh: token not found", None),
        ("/bin/sh: 1: vite: not found", "FACTORYOPS_SANDBOX_PATHS"),
        (" ✓ throws on a missing required environment variable\nAssertionError: 1 !== 2", None),
        ("error TS2307: Cannot find module './removed'", None),
    ],
)
def test_an_obstacle_is_told_from_a_real_failure(output, cure):
    omissions = {**obstacles.PYTHON_OMISSIONS, **obstacles.node_omissions("npm ci", None)}

    found = obstacles.find(Result(1, output, 0), is_offline=True, omissions=omissions)

    assert cure in found.cure if cure else found is None


def test_a_misspelt_builtin_module_is_the_branchs_fault(world, plain):
    plain.write("check.mjs", "")
    plain.push()
    plain.configure(queue={"verify": ["node check.mjs"]})

    entries = world.land(plain, plain.file_branch("typo", "check.mjs", 'import "node:fs/promise";'))

    assert world.outcomes(entries) == ["rejected: verify_failed"]


@pytest.mark.parametrize(
    ("manifest", "lock", "expected"),
    [
        ({"packageManager": "pnpm@9.1.0+sha512.ab"}, "lockfileVersion: '9.0'", "9.1.0"),
        ({"devEngines": {"packageManager": {"name": "pnpm", "version": "^11.1"}}}, "", "^11.1"),
        ({"engines": {"pnpm": "9.x"}}, "lockfileVersion: '9.0'", "9.x"),
        ({"engines": {"pnpm": ">=8"}}, "lockfileVersion: '6.0'", "8"),
        ({"engines": {"pnpm": "github:someone/pnpm"}}, "lockfileVersion: 5.4", "7"),
        ({}, "lockfileVersion: '9.0'", None),
    ],
)
def test_pnpm_is_fetched_in_the_version_that_the_project_needs(tmp_path, manifest, lock, expected):
    tree = tree_of(tmp_path, {"package.json": json.dumps(manifest), "pnpm-lock.yaml": lock})

    assert Manager.nearest(tree, "src") == Manager("pnpm", ".", expected)


def test_the_named_manager_wins_over_a_lock_file_left_behind(tmp_path):
    files = dict.fromkeys(["package-lock.json", "yarn.lock"], "")
    tree = tree_of(tmp_path, files | {"package.json": '{"packageManager": "yarn@4.1.0"}'})

    assert Manager.nearest(tree, ".") == Manager("yarn", ".", "4.1.0")


def test_a_branch_cannot_put_its_own_program_before_the_machines(world, plain):
    plain.configure(queue={"verify": ["! cat bad.txt"]})
    with plain.branch("bad"):
        plain.write("bad.txt", "")
        plain.write(path := ".factoryops-tools/node_modules/.bin/cat", "#!/bin/sh\nexit 1\n")
        (plain.path / path).chmod(0o755)

    assert world.outcomes(world.land(plain, "bad")) == ["rejected: verify_failed"]
