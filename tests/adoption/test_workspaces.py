"""Each command gets the packages that it needs, and a tool no more than that."""

import json

import pytest

from queues.engine.pipeline.layout import Layout
from queues.engine.sandbox.confinement import Unconfined
from queues.engine.sandbox.installing import CachedInstaller, folders_entered
from queues.engine.sandbox.workspace import Runner
from queues.models import Log
from registry.remotes.git import Git
from registry.remotes.tree import Tree
from tests.support.managers import NodeProject, UvProject, drizzle_packages, install_uv, long
from tests.support.projects import Project, first_schema, kit_config, run_cli
from tests.support.stories import npm


def monorepo(folder, shared_folder, manager, db):
    shop = NodeProject(folder, shared_folder, manager)
    shop.write_manifest(workspaces=["packages/*"], scripts={"test": "node packages/web/test.js"})
    if shop.program == "pnpm":
        shop.write("pnpm-workspace.yaml", "packages: [packages/*]\n")
    names = {"names": "*" if manager in ("npm", "yarn") else "workspace:*"}
    for name, needs in {
        "db": db | names,
        "names": {"isarray": "2.0.5"},
        "web": {"inherits": "2.0.4"},
    }.items():
        path = f"packages/{name}/package.json"
        shop.write_manifest(path, name=name, version="1.0.0", dependencies=needs)
    shop.write("packages/names/index.js", 'require("isarray");\n')
    shop.write("packages/web/test.js", 'require("inherits");\n')
    shop.manager("install")
    shop.push()
    return shop


@pytest.mark.parametrize("manager", ["npm", "pnpm", *long("pnpm-12", "bun")])
def test_a_tool_gets_its_workspace_and_those_that_it_uses(tmp_path, shared_folder, manager):
    shop = monorepo(tmp_path / "shop", shared_folder, manager, {"ms": "2.1.3"})
    tree = Tree(Git(shop.path), "HEAD")
    bench = Layout.read(tree).workbench(Runner(Unconfined()), CachedInstaller(tmp_path / "cache"))

    with bench.checkout(tree, only="packages/db") as workspace:
        own = workspace.run(["node", "-e", 'require("ms"); require("names")'], cwd="packages/db")
        other = workspace.run(["node", "packages/web/test.js"])

    assert own.ok, own.output
    assert "Cannot find module 'inherits'" in other.output


@pytest.mark.parametrize("manager", ["pnpm", *long("npm", "pnpm-12", "yarn", "yarn-4", "bun")])
@pytest.mark.long
def test_verify_gets_every_workspace_and_the_pinned_manager(
    world, tmp_path, shared_folder, manager
):
    shop = monorepo(tmp_path / "shop", shared_folder, manager, {})
    pinned = shop.manifest.get("packageManager", "").partition("@")[2]
    verify = [f"{shop.program} run test", f"{shop.program} --version | grep '^{pinned}'"]
    shop.configure(queue={"verify": verify})

    (entry,) = world.land(shop, shop.file_branch("work"))

    assert world.outcome(entry) == "landed", entry["reason"]


@pytest.mark.long
def test_a_schema_that_reaches_into_another_workspace_gets_everything(
    world, tmp_path, shared_folder
):
    kit = drizzle_packages()
    shop = monorepo(
        tmp_path / "shop", shared_folder, "npm", kit["dependencies"] | kit["devDependencies"]
    )
    with shop.on_main():
        shop.write("packages/db/drizzle.config.ts", kit_config("sqlite", "./schema.ts"))
        shop.write("packages/db/schema.ts", f'import "../web/test.js";\n{first_schema("sqlite")}')
        shop.generate("init", cwd="packages/db")
    with shop.branch("posts"):
        shop.add_table("posts", "packages/db/schema.ts")
        shop.generate("posts", cwd="packages/db")

    (entry,) = world.land(shop, "posts")

    assert world.outcome(entry) == "landed", entry["reason"]
    installs = Log.objects.filter(title__startswith="setup").order_by("pk")
    assert ["--workspace=./packages/db" in log.title for log in installs] == [True, False]


def test_a_package_that_verify_enters_is_installed_with_its_programs(world, plain):
    with plain.on_main():
        plain.write("lint/package.json", '{"name": "lint", "bin": "main.js"}')
        plain.write("lint/main.js", "#!/usr/bin/env node\n")
        manifest = {"dependencies": {"lint": "file:../lint"}, "scripts": {"lint": "lint"}}
        plain.write("web/package.json", json.dumps(manifest))
        plain.write("web/.npmrc", "install-links=true\n")
    plain.configure(queue={"verify": ["cd web && npm run lint"]})

    (entry,) = world.land(plain, plain.file_branch("work"))

    assert world.outcome(entry) == "landed", entry["reason"]


def test_only_a_folder_that_a_command_enters_counts():
    commands = ["(cd ./web && eslint examples)", "pnpm -C 'apps/a' test", "uv run --project=api x"]
    commands += ["tools/lint/.venv/bin/ruff check docs", ".venv/bin/pytest tests", "cd ../out"]

    assert folders_entered(commands) == ["web", "apps/a", "api", "tools/lint"]


def test_a_uv_workspaces_own_packages_can_be_imported(world, tmp_path, shared_folder, monkeypatch):
    install_uv(shared_folder, monkeypatch)
    shop = UvProject(tmp_path / "shop")
    shop.write("pyproject.toml", '[tool.uv.workspace]\nmembers = ["api"]\n')
    shop.uv("init", "--quiet", "--package", "--vcs=none", "--no-pin-python", "api")
    shop.uv("add", "--no-sync", "--package=api", "six")
    shop.uv("add", "--no-sync", "--package=api", "--group=lint", "idna")
    shop.push()
    shop.configure(queue={"verify": ["cd api && uv run python -c 'import api, six, idna'"]})

    (entry,) = world.land(shop, shop.file_branch("work"))

    assert world.outcome(entry) == "landed", entry["reason"]


def test_restack_installs_a_package_that_the_target_has_gained(tmp_path, node_modules):
    shop = Project.drizzle(tmp_path / "shop", node_modules, "sqlite")
    shop.table_branch("posts")
    with shop.on_main():
        (shop.path / "node_modules").unlink()
        npm(shop, "install", "--package-lock-only", "isarray@2.0.5")
        (shop.path / "node_modules").symlink_to(node_modules)
        shop.write("src/schema.ts", f'import "isarray";\n{shop.read("src/schema.ts")}')
    shop.git("switch", "posts")

    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = run_cli("restack", "--onto=main", cwd=shop.path, env=cache)

    assert done.returncode == 0, done.stdout + done.stderr
