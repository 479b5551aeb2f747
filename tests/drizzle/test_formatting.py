"""What the queue writes passes the project's formatter, and if not, the author is told why."""

import json
import shutil
import subprocess

import pytest

from factoryops.demo.shop import PROJECT
from queues.engine.kinds.drizzle.formatting import laid_out_like
from tests.support.folder_tools import Drizzle1Project
from tests.support.projects import SCHEMA, Project

FORMATTERS = ("@biomejs/biome@2.6.11", "prettier@3.10.3")
SNAPSHOT = "drizzle/meta/0002_snapshot.json"
# Its snapshot has a list that is folded only in lines of more than 80 characters.
LIKES = """
import { primaryKey } from "drizzle-orm/sqlite-core";
export const likes = table("likes", {
  a: integer("the_person_who_has_liked_the_thing"),
  b: integer("the_thing_that_has_been_liked"),
}, (row) => [primaryKey({ columns: [row.a, row.b] })]);
"""


@pytest.fixture(scope="module")
def formatters(tmp_path_factory):
    folder = shutil.copytree(PROJECT, tmp_path_factory.mktemp("formatters"), dirs_exist_ok=True)
    install = ["npm", "install", "--ignore-scripts", "--no-audit", "--save-dev", *FORMATTERS]
    subprocess.run(install, cwd=folder, check=True)
    return folder


@pytest.mark.parametrize(
    ("config", "options", "write", "check"),
    [
        pytest.param(
            *("biome.json", {"formatter": {"lineWidth": 120}}),
            *("biome format --write", "biome check"),
            marks=pytest.mark.long,
        ),
        (".prettierrc", {"tabWidth": 4, "printWidth": 120}, "prettier -w", "prettier --check"),
    ],
    ids=["biome", "prettier"],
)
def test_two_formatted_branches_pass_the_formatters_check(
    world, tmp_path, formatters, config, options, write, check
):
    shop = Project.drizzle(
        tmp_path / "shop", formatters / "node_modules", "sqlite", kit='driver: "expo"'
    )

    def reformat():
        command = f"node_modules/.bin/{write} drizzle"
        subprocess.run(command, shell=True, cwd=shop.path, check=True)

    with shop.on_main():
        for name in ("package.json", "package-lock.json"):
            shutil.copy(formatters / name, shop.path)
        # Biome's check would also sort the imports of Expo's bundle, which is no matter of layout.
        more = {"assist": {"enabled": False}} if config == "biome.json" else {}
        shop.write(config, json.dumps(options | more))
        reformat()
    shop.configure(queue={"verify": [f"node_modules/.bin/{check} drizzle"]})
    with shop.branch("posts"):
        shop.add_table("posts")
        shop.generate("posts")
        reformat()
    with shop.branch("likes"):
        shop.write(SCHEMA, shop.read(SCHEMA) + LIKES)
        shop.generate("likes")
        reformat()

    entries = world.land(shop, "posts", "likes")

    assert world.outcomes(entries) == ["landed", "landed"]
    assert b'"columns": ["the_person_who' in shop.show(SNAPSHOT)
    assert b'"./0002_likes.sql"' in shop.show("drizzle/migrations.js")
    shop.assert_kit_is_content()


def with_tabs(project, pattern):
    for file in project.path.glob(pattern):
        file.write_text(json.dumps(json.loads(file.read_text()), indent="\t") + "\n")


@pytest.mark.long
def test_new_snapshots_of_version_1_are_laid_out_like_the_old(tmp_path, shared_folder):
    shop = Drizzle1Project.start(tmp_path / "shop", shared_folder, "sqlite")
    with_tabs(shop, "drizzle/*/snapshot.json")
    shop.add_table("posts")
    snapshot = shop.generate("posts").replace("migration.sql", "snapshot.json")
    shop.remove(snapshot)

    assert shop.cli("repair").returncode == 0

    written = shop.read(snapshot)
    assert written == json.dumps(json.loads(written), indent="\t") + "\n"


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        ('{\n  "a": 1\n}', '{\n  "a": [\n    "[x], y",\n    2\n  ],\n  "b": []\n}'),
        ('{"a":1}', '{\n  "a": [\n    "[x], y",\n    2\n  ],\n  "b": []\n}'),
        ('{\n\t"a": 1\n}\n', '{\n\t"a": [\n\t\t"[x], y",\n\t\t2\n\t],\n\t"b": []\n}\n'),
        (
            '\ufeff{\r\n    "a": ["id"]\r\n}\r\n',
            '{\r\n    "a": ["[x], y", 2],\r\n    "b": []\r\n}\r\n',
        ),
    ],
)
def test_with_no_formatter_at_hand_the_layout_is_copied(example, expected):
    written = json.dumps({"a": ["[x], y", 2], "b": []}, indent=2).encode()

    assert laid_out_like(written, [example.encode()]).decode() == expected


def test_a_list_that_is_too_long_for_a_line_stays_open():
    written = json.dumps({"a": ["x" * 40, "y" * 40]}, indent=2).encode()

    assert laid_out_like(written, [b'{\n  "a": ["id"]\n}']) == written


def test_a_failure_that_names_only_our_files_says_so(world, drizzle):
    shop = drizzle()
    shop.write("lint.sh", "! ls $PWD/drizzle/meta/0002_* $(cat also.txt) 2>/dev/null | grep .")
    shop.push()
    shop.configure(queue={"verify": ["sh lint.sh"]})
    with shop.branch("mixed"):
        shop.add_table("mixed")
        shop.generate("mixed")
        shop.write("also.txt", SCHEMA)

    entries = world.land(shop, shop.table_branch("posts"), shop.table_branch("likes"), "mixed")

    assert world.outcomes(entries) == ["landed", *["rejected: verify_failed"] * 2]
    ours, mixed = (entry["reason"] for entry in entries[1:])
    assert (
        f"only files that the queue wrote as it settled the branch: {SNAPSHOT}." in ours["message"]
    )
    assert "`format`" in ours["hint"]
    assert "the queue wrote" not in mixed["message"]
    assert "`format`" not in mixed["hint"]
