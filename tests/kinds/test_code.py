"""The `code` kind by itself: what it detects, and where each tool's order puts a migration."""

import pytest

from queues.engine.config import ConfigError
from queues.engine.findings import Rejected
from queues.engine.pipeline.layout import Layout, detect
from registry.globs import Patterns
from tests.support.staging import staged
from tests.support.trees import tree_of

KNEX = "exports.up = (knex) => {};"
KYSELY = "export async function up(db: Kysely<any>) {}"
PGM = "exports.up = (pgm) => pgm.noop();"
LARAVEL = "<?php\nuse Illuminate\\Database\\Migrations\\Migration;\n%s { function up() {} }"
ANONYMOUS = LARAVEL % "return new class extends Migration"


def folder(code, *names):
    return {f"migrations/{name}": code for name in names}


def test_a_folder_is_detected_with_its_tool(tmp_path):
    files = {
        "a/migrations/1_a.js": KNEX,
        "b/migrations/1-a.cjs": "module.exports = { up: (queryInterface) => {} }",
        "c/migrations/1_a.ts": KYSELY,
        "d/migrations/1_a.mjs": PGM,
        "d/migrations/2_b.sql": "",
        "d/migrations/3_c.sql": "",
        "e/migration/1700000000000-A.ts": "class A1700000000000 { up() {} }",
        "f/database/migrations/2020_01_01_000000_a.php": ANONYMOUS,
        "g/migrations/1_a.js": "exports.up = (db) => {};",
        "g/package.json": '{"dependencies": {"knex": "3"}}',
        "g/store/migrations/1.js": "export default (state) => state;",
        "h/migrations/1_a.js": "exports.up = (db) => {};",
        "i/migrations/1_a.sql": "",
        "i/migrations/2_b.sql": "",
        "i/migrations/3_c.js": KNEX,
        "seeds/1_a.js": KNEX,
        "examples/migrations/1_a.js": KNEX,
        "node_modules/x/migrations/1_a.js": KNEX,
    }

    found = {one.name[0]: one.as_table().get("tool") for one in detect(tree_of(tmp_path, files))}

    tools = ["knex", "sequelize", "kysely", "node-pg-migrate", "typeorm", "laravel", "knex"]
    assert found == dict(zip("abcdefg", tools, strict=True)) | {"i": None}


@pytest.mark.parametrize(
    ("code", "old", "authored", "landed"),
    [
        (KNEX, ["001_a.js", "002_z.js"], ["002_c.js", "003_b.js"], ["003_c.js", "004_b.js"]),
        (KNEX, ["20200101000000_a.js"], ["20210101000000_b.js"], ["20210101000000_b.js"]),
        # As text, the shorter one is the later.
        (
            KNEX,
            ["20990101000000_a.js", "20990101_b.js"],
            ["20990101120000_c.js"],
            ["20990102_c.js"],
        ),
        (KNEX, ["20990101A-a.ts"], ["20990101B-b.ts"], ["20990101B-b.ts"]),
        (KYSELY, ["2099-01-31-a.ts"], ["2099-01-31-b.ts"], ["2099-01-31-b.ts"]),
        (KYSELY, ["2099-01-31-b.ts"], ["2099-01-31-a.ts"], ["2099-02-01-a.ts"]),
        (KYSELY, ["2099.01.31T10.00.59.b.ts"], ["1.a.ts"], ["2099.01.31T10.01.00.a.ts"]),
        (PGM, ["9_a.js"], ["9_b.down.sql", "9_b.up.sql"], ["10_b.down.sql", "10_b.up.sql"]),
        (PGM, ["20990101000000999_a.js"], ["1600000000000_b.js"], ["20990101000001000_b.js"]),
        (PGM, ["20200101000000000_a.js"], ["1600000000000_b.js"], ["1600000000000_b.js"]),
        (
            ANONYMOUS,
            ["0001_01_01_000000_a.php", "2099_12_31_235959_b.php"],
            ["2020_01_01_000000_c.php"],
            ["2100_01_01_000000_c.php"],
        ),
    ],
)
def test_a_migration_lands_where_its_tool_runs_it_last(tmp_path, code, old, authored, landed):
    files, _ = staged(tmp_path, {}, folder(code, *old), folder(code, *authored))

    assert files == folder(code, *old, *landed)


def test_a_number_that_outgrows_its_padding_is_refused_where_text_decides(tmp_path):
    with pytest.raises(Rejected, match="10_b would run before 9_a"):
        staged(tmp_path, {}, folder(KNEX, "9_a.js"), folder(KNEX, "9_b.js"))


def test_with_out_of_order_only_a_taken_version_moves(tmp_path):
    table = '[namespaces.db]\nkind = "code"\ndirectory = "migrations"\nout_of_order = true\n'
    target = folder(KNEX, "5_a.js") | {".factoryops.toml": table}

    files, _ = staged(tmp_path, {}, target, folder(KNEX, "3_b.js", "5_c.js"))

    assert files == target | folder(KNEX, "3_b.js", "6_c.js")


def test_a_test_moves_along_and_stays_free_to_edit_but_a_migration_does_not(tmp_path):
    base = folder(KNEX, "1_a.js", "1_a.test.js")
    branch = base | folder(KNEX, "2_c.js") | folder('require("./2_c");', "2_c.test.js")
    branch |= folder("edited", "1_a.test.js")

    files, _ = staged(tmp_path, base, base | folder(KNEX, "2_b.js"), branch)

    assert files["migrations/3_c.test.js"] == 'require("./3_c");'
    assert files["migrations/1_a.test.js"] == "edited"
    with pytest.raises(Rejected, match="which has landed"):
        staged(tmp_path, base, base, base | folder("edited", "1_a.js"))


STAMP, NEXT = "4070908800000", "4070908800001"


def typeorm(name, stamp, *, in_file=None):
    code = (
        f"\ufeffexport class {name}{stamp} implements MigrationInterface {{\r\n"
        f"  name = '{name}{stamp}';\r\n  up(q) {{ q.query('CREATE INDEX ix{STAMP}'); }}\r\n}}\r\n"
    )
    return folder(code, f"{in_file or stamp}-{name}.ts")


def listed(*migrations):
    imports = "".join(f'import {{ {n}{s} }} from "./migrations/{s}-{n}";\n' for n, s in migrations)
    names = "".join(f"  {name}{stamp},\n" for name, stamp in migrations)
    return {"source.ts": f"{imports}\nexport const migrations = [\n{names}];\n"}


def test_typeorm_moves_in_the_file_the_class_its_name_and_the_list(tmp_path):
    def side(*new):
        migrations = [("Init", "1500000000007"), *new]
        files = (typeorm(*migration) for migration in migrations)
        return {path: code for one in files for path, code in one.items()} | listed(*migrations)

    files, findings = staged(tmp_path, side(), side(("Posts", STAMP)), side(("Tags", STAMP)))

    assert files == side(("Posts", STAMP), ("Tags", NEXT))
    assert "mention_left" not in findings


def test_typeorm_goes_by_the_class_where_the_file_says_otherwise(tmp_path):
    target = typeorm("Posts", STAMP, in_file="1500000000000")

    files, _ = staged(tmp_path, {}, target, typeorm("Tags", "1600000000000"))

    assert files == target | typeorm("Tags", NEXT)


def test_a_typeorm_migration_that_has_landed_under_another_timestamp_is_left_out(tmp_path):
    target = typeorm("Posts", STAMP) | typeorm("Tags", NEXT)

    files, findings = staged(tmp_path, {}, target, typeorm("Tags", STAMP))

    assert (files, "already_landed" in findings) == (target, True)


def test_laravel_takes_one_name_twice_only_for_anonymous_classes(tmp_path):
    def sides(code):
        return {}, folder(code, "2020_01_01_000000_a.php"), folder(f"{code}\n", LATER)

    assert f"migrations/{LATER}" in staged(tmp_path, *sides(ANONYMOUS))[0]
    with pytest.raises(Rejected, match="one class name"):
        staged(tmp_path, *sides(LARAVEL % "class A extends Migration"))


LATER = "2021_01_01_000000_a.php"


def test_only_a_migration_with_no_version_is_warned_of(tmp_path):
    files = folder(KNEX, "1_a.js", "1_b.js", "users.js") | folder("export {}", "index.js")
    tree = tree_of(tmp_path, files)

    (namespace,) = detect(tree)

    assert [finding.path for finding in namespace.inspect(tree)] == ["migrations/users.js"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("", "needs a `tool`"),
        ('tool = "knexx"', "'knex'"),
        ('tool = "knex"\nmigrate = "true"', "needs a `dialect`"),
    ],
)
def test_a_table_that_cannot_work_says_why(tmp_path, keys, cause):
    table = f'[namespaces.db]\nkind = "code"\ndirectory = "migrations"\n{keys}\n'

    with pytest.raises(ConfigError, match=cause):
        Layout.read(tree_of(tmp_path, folder("", "1_a.js") | {".factoryops.toml": table}))


def test_a_contracts_scope_leaves_a_spelled_time_open(tmp_path):
    (namespace,) = detect(tree_of(tmp_path, folder(ANONYMOUS, LATER)))

    opened = Patterns([namespace.with_any_number("migrations/2020_01_01_000000_b.php")])

    assert "migrations/2026_12_31_235959_b.php" in opened
    assert f"migrations/{LATER}" not in opened
