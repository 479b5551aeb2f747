import json

import pytest

from queues.engine.contract.dependencies import Uncountable, new_dependencies
from queues.engine.pipeline.layout import detect
from tests.support.projects import kit_config
from tests.support.trees import tree_of
from tests.support.work import contract
from workitems.contracts import validate

META = ["drizzle/meta/_journal.json", "drizzle/meta/0007_snapshot.json"]


@pytest.fixture(scope="module")
def namespaces(tmp_path_factory):
    files = {"drizzle.config.ts": kit_config("sqlite"), "db/migrations/001_a.sql": ""}
    return detect(tree_of(tmp_path_factory.mktemp("tree"), files))


@pytest.mark.parametrize(
    ("allowed", "forbidden", "fine", "breaching"),
    [
        (["src"], [], ["src/a/b.go"], ["lib/src/a.go", "srcs/a.go"]),
        (["*.md", "/docs/", "./x.txt"], [], ["README.md", "docs/.hidden", "x.txt"], ["a/b.md"]),
        (None, ["adapters/continuity*"], ["adapters/x.go"], ["adapters/continuity_v2/deep/x.go"]),
        (["src/**"], ["src/secret/**"], ["src/a.go"], ["src/secret/a.go"]),
        ([], [], [], ["anything"]),
        (["app/[id]/page.tsx"], [], ["app/[id]/page.tsx"], ["app/[slug]/page.tsx"]),
        (["db/migrations/029_x.sql"], [], ["db/migrations/030_x.sql"], ["db/migrations/030_y.sql"]),
        (None, ["app/[id]/**"], ["app/x/page.tsx"], ["app/[id]/page.tsx"]),
        (["app/(shop)/[id]/*.tsx"], [], ["app/(shop)/[id]/p.tsx"], []),
        (["docs/029_x.md"], [], [], ["docs/030_x.md"]),
        (None, ["db/migrations/001_*"], ["db/migrations/002_b.sql"], ["db/migrations/001_a.sql"]),
        (None, ["db/migrations/005_x.sql"], [], ["db/migrations/006_x.sql"]),
        (["drizzle/0005_x.sql"], [], ["drizzle/0007_x.sql", *META], ["drizzle/migrate.ts"]),
        (["src"], [], [], ["drizzle/0007_x.sql", *META]),
    ],
)
def test_scope(namespaces, allowed, forbidden, fine, breaching):
    scopes = {
        "allowed_change_scope": {"paths": allowed},
        "forbidden_change_scope": {"paths": forbidden},
    }

    found = validate(contract(**scopes)).scope.judge([*fine, *breaching], namespaces)

    assert sorted(found.forbidden + found.not_allowed) == sorted(breaching)


def package(name="app", **groups):
    return json.dumps({"name": name, **groups})


@pytest.mark.parametrize(
    ("before", "after", "added"),
    [
        (
            {"package.json": package(dependencies={"a": "1", "b": "1"})},
            {
                "package.json": "\ufeff"
                + package(devDependencies={"a": "2", "b": "npm:@x/c@1", "ui": "*"}),
                "ui/package.json": package("ui", dependencies={"a": "2", "kit": "workspace:*"}),
            },
            ["@x/c (npm)"],
        ),
        (
            {"requirements.txt": "Django==5\n"},
            {
                "requirements/dev.txt": "-r ../x.txt\r\n# no\r\ndjango>=6 # same\r\n"
                "Py_Yaml[c]==1 \\\r\n --hash=x\r\n-e .\r\n"
            },
            ["py-yaml (Python)"],
        ),
        (
            {},
            {
                "pyproject.toml": '[project]\nname="me"\ndependencies=["httpx>1"]\n'
                "[dependency-groups]\n"
                'dev=["me[x]"]\n[tool.poetry.group.t.dependencies]\npython="3"\npytest="8"'
            },
            ["httpx (Python)", "pytest (Python)"],
        ),
        (
            {"go.mod": "module m\nrequire a.io/x v1\n"},
            {
                "go.mod": "module m\nrequire (\n\ta.io/x v2\n\tb.io/y v1\n"
                "\tc.io/z v1 // indirect\n\td.io/own v0\n)\n"
                "replace d.io/own => ./own\n"
            },
            ["b.io/y (Go)"],
        ),
        (
            {},
            {
                "go.mod": "require b.io/pq v1 // indirect\n",
                "main.go": 'import "b.io/pq/oid"',
                "docs/product-requirements.txt": "Users can log in.\n",
            },
            ["b.io/pq (Go)"],
        ),
    ],
)
def test_new_third_party_dependencies(tmp_path, before, after, added):
    assert new_dependencies(tree_of(tmp_path, before), tree_of(tmp_path, after)) == added


def test_a_manifest_that_cannot_be_read_is_not_counted_as_none(tmp_path):
    with pytest.raises(Uncountable):
        new_dependencies(tree_of(tmp_path, {}), tree_of(tmp_path, {"package.json": "{"}))
