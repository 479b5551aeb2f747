"""Eight features, written at once, that each add something to all the same files."""

import json
import subprocess

import pytest

from tests.support.managers import long
from tests.support.projects import Project, codes
from tests.support.stories import npm

FEATURES = {
    "reviews": "ms@2.1.3",
    "coupons": "wrappy@1.0.2",
    "wishlists": "inherits@2.0.4",
    "invoices": "isarray@2.0.5",
    "returns": "mitt@3.0.1",
    "banners": "klona@2.0.6",
    "stock": "picocolors@1.1.1",
    "gifts": "clsx@2.1.1",
}
ROUTES = """\
import { home } from "./pages/home.js";

export const routes = {
  "/home": home,
};
"""
APP_TEST = """\
import assert from "node:assert";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { routes } from "./src/routes.js";

const words = JSON.parse(readFileSync("locales/en.json"));
for (const file of readdirSync("src/pages")) {
  const name = file.replace(".js", "");
  test(name, () => assert.equal(routes[`/${name}`](words), name.toUpperCase()));
}
"""
CHANGELOG = "# Changelog\n\n## Unreleased\n\n- Add home\n\n## 1.0.0\n\n- Begin\n"


def page(name, start=""):
    return f"{start}export const {name} = (words) => words.titles.{name};\n"


def add_feature(project, name, package):
    npm(project, "install", "--package-lock-only", package)
    project.write(f"src/pages/{name}.js", page(name, f'import "{package.partition("@")[0]}";\n'))
    project.replace(
        "src/routes.js", '.js";\n', f'.js";\nimport {{ {name} }} from "./pages/{name}.js";\n'
    )
    project.replace("src/routes.js", "};", f'  "/{name}": {name},\n}};')
    with project.json("locales/en.json") as words:
        words["titles"][name] = name.upper()
    project.replace("CHANGELOG.md", "- Add home\n", f"- Add home\n- Add {name}\n")


@pytest.mark.parametrize("tool", ["sql", *long("drizzle")])
def test_all_land_unaided_and_the_apps_tests_pass(world, tmp_path, request, tool):
    if tool == "drizzle":
        project = request.getfixturevalue("drizzle")()
    else:
        project = Project(tmp_path / "shop")
        project.write("package.json", '{\n  "name": "shop",\n  "type": "module"\n}\n')
        project.write(".gitignore", "node_modules\n")
        project.write("migrations/0000_init.sql", "CREATE TABLE users (id int);\n")
        npm(project, "install", "--package-lock-only")
    project.write("src/routes.js", ROUTES)
    project.write("src/pages/home.js", page("home"))
    project.write("locales/en.json", json.dumps({"titles": {"home": "HOME"}}, indent=2))
    project.write("CHANGELOG.md", CHANGELOG)
    project.write("app.test.js", APP_TEST)
    project.write(".factoryops.toml", '[queue]\nverify = ["node --test app.test.js"]\n')
    project.push()
    for name, package in FEATURES.items():
        with project.branch(name):
            if tool == "drizzle":
                project.add_table(name)
                project.generate(name)
            else:
                project.write(f"migrations/0001_{name}.sql", f"CREATE TABLE {name} (id int);\n")
            add_feature(project, name, package)

    entries = world.land(project, *FEATURES)

    assert [entry["reason"] for entry in entries] == [None] * 8
    warnings = {code for entry in entries for code in codes(entry["findings"], "warning")}
    assert warnings <= {"duplicate_number"}
    rungs = {each["path"]: each["rung"] for each in entries[-1]["findings"] if "rung" in each}
    assert rungs.items() >= {("locales/en.json", "data"), ("src/routes.js", "insertions")}
    migrations = [path.rpartition("/")[2] for path in project.files() if path.endswith(".sql")]
    assert migrations == [f"{at:04}_{name}.sql" for at, name in enumerate(["init", *FEATURES])]
    bullets = "".join(f"- Add {name}\n" for name in FEATURES)
    assert project.show("CHANGELOG.md").decode() == CHANGELOG.replace("home\n", f"home\n{bullets}")
    project.git("clone", project.remote, fresh := tmp_path / "fresh")
    command = "npm ci --prefer-offline --ignore-scripts && node --test-reporter=tap app.test.js"
    done = subprocess.run(command, shell=True, cwd=fresh, capture_output=True, text=True)
    assert (done.returncode, "# pass 9\n" in done.stdout) == (0, True), done.stdout + done.stderr
