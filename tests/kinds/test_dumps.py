"""The schema dumps of Rails and dbmate. The tools themselves write them, and judge what lands."""

from contextlib import nullcontext

import pytest

from queues.engine.config import ConfigError
from queues.engine.findings import Rejected
from queues.engine.pipeline.layout import Layout
from tests.support.migrators import DbmateProject, RailsProject
from tests.support.projects import codes
from tests.support.staging import staged
from tests.support.trees import tree_of

FIRST, TAKEN, EARLIER = "20200101000000", "20200303000000", "20200202000000"


def versions(project):
    names = (path.rpartition("/")[2] for path in project.files() if "/migrat" in path)
    return {name.partition("_")[2].partition(".")[0]: name.partition("_")[0] for name in names}


def assert_all_land_and_only_the_taken_version_moves(world, project, branches):
    entries = world.land(project, *branches)

    assert world.outcomes(entries) == ["landed"] * 3, [entry["reason"] for entry in entries]
    landed = versions(project)
    assert landed.pop("posts") > TAKEN
    assert landed == {"init": FIRST, "tags": TAKEN, "notes": EARLIER}
    assert "dump_updated" in codes(entries[1]["findings"], "info")
    assert not any("mention_left" in codes(entry["findings"], "warning") for entry in entries)
    assert {proof["status"] for entry in entries for proof in entry["proofs"]} == {"not_run"}
    project.assert_dump_is_the_tools_own()


@pytest.mark.parametrize("dump", ["db/schema.rb", "db/structure.sql"])
def test_rails_would_dump_what_lands(world, tmp_path, postgres, dump):
    shop = RailsProject(tmp_path / "shop", postgres, dump)
    shop.begin(FIRST, "create_table(:users) { |t| t.string :name }")

    def branch(name, version, table):
        create = f"create_table(:{name}) {{ |t| t.references :user, foreign_key: true }}"
        return shop.migration_branch(name, version, create, *table)

    branches = [
        branch("tags", TAKEN, ["add_column :users, :zone, :text", "add_index :users, :zone"]),
        branch("posts", TAKEN, ["add_column :users, :bio, :text", "add_index :users, :bio"]),
        branch("notes", EARLIER, []),
    ]

    assert_all_land_and_only_the_taken_version_moves(world, shop, branches)


@pytest.mark.parametrize("dialect", ["postgresql", pytest.param("sqlite", marks=pytest.mark.long)])
def test_dbmate_would_dump_what_lands(world, tmp_path, shared_folder, postgres, dialect):
    shop = DbmateProject(tmp_path / "shop", shared_folder, dialect == "postgresql" and postgres)
    shop.begin(FIRST, "CREATE TABLE users (id serial PRIMARY KEY, name text)")

    def branch(name, version, column):
        create = f"CREATE TABLE {name} (id serial PRIMARY KEY, user_id int REFERENCES users)"
        more = [
            f"ALTER TABLE users ADD {column} text",
            f"CREATE INDEX {column} ON users ({column})",
        ]
        return shop.migration_branch(name, version, create, *more)

    branches = [
        branch("notes", EARLIER, "city"),
        branch("tags", TAKEN, "zone"),
        branch("posts", TAKEN, "bio"),
    ]

    assert_all_land_and_only_the_taken_version_moves(world, shop, branches)


def schema_rb(version, *tables):
    body = "\n".join(f'  create_table "{t}", force: :cascade do |t|\n  end\n' for t in tables)
    return f"ActiveRecord::Schema[7.1].define(version: {version}) do\n{body}end\n"


def rails(*names, dump="db/schema.rb", folder="db/migrate"):
    """A tree in which those migrations have run, each making the table that it is named for."""
    pairs = [name.split("_") for name in names]
    files = {f"{folder}/{v}_{table}.rb": f"create_table :{table}\n" for v, table in pairs}
    last = max(int(version) for version, _ in pairs)
    return files | {dump: schema_rb(last, *sorted({table for _, table in pairs}))}


ASCENDING = "INSERT INTO public.schema_migrations (version) VALUES\n    ('%s');\n", "'),\n    ('"
ONE_BY_ONE = "INSERT INTO schema_migrations (version) VALUES ('"


@pytest.mark.parametrize(
    ("form", "separator", "order"),
    [
        (*ASCENDING, list),
        ("INSERT INTO \"schema_migrations\" (version) VALUES\n('%s');\n\n", "'),\n('", reversed),
        ("INSERT INTO `versions` (version) VALUES\r\n  ('%s');\r\n", "'),\r\n  ('", list),
        ("\ufeffINSERT INTO schema_migrations (version) VALUES\n ('%s')\n;", "')\n,('", list),
        (f"{ONE_BY_ONE}%s');\n", f"');\n\n{ONE_BY_ONE}", list),
        ("INSERT INTO data (version) VALUES\n('7');\n" + ASCENDING[0], ASCENDING[1], list),
    ],
)
@pytest.mark.parametrize("old", [["01"], ["01", "02"]])
def test_a_list_of_versions_keeps_its_layout(tmp_path, form, separator, order, old):
    def side(*new):
        names = {f"db/migrations/{v}_old.sql": "" for v in old}
        names |= {f"db/migrations/{name}.sql": name for name in new}
        listed = order([*old, *(name[:2] for name in new)])
        return names | {"db/schema.sql": form % separator.join(listed)}

    landed, _ = staged(tmp_path, side(), side("03_a"), side("03_b"))

    assert landed["db/schema.sql"] == side("03_a", "04_b")["db/schema.sql"]


@pytest.mark.parametrize(
    "where", [{}, {"dump": "db/animals_schema.rb", "folder": "db/animals_migrate"}]
)
def test_the_version_follows_a_move_where_git_sees_no_conflict(tmp_path, where):
    other = {"db/schema.rb": schema_rb(9)}
    sides = (other | rails("001_m", *new, **where) for new in ([], ["002_a"], ["002_z"]))

    landed, _ = staged(tmp_path, *sides)

    assert landed["db/schema.rb"] == (schema_rb(9) if where else schema_rb(3, *"amz"))
    assert landed[where.get("dump", "db/schema.rb")] == schema_rb(3, *"amz")


def test_a_migration_for_after_the_deploy_shares_the_versions_and_the_dump(tmp_path):
    base = rails("1_a", folder="db/post_migrate") | rails("2_b")
    branch = base | rails("3_d", folder="db/post_migrate")

    landed, _ = staged(tmp_path, base, base | {"db/migrate/3_c.rb": ""}, branch)

    assert "db/post_migrate/4_d.rb" in landed
    assert landed["db/schema.rb"] == schema_rb(4, "d")


def test_a_copy_of_a_landed_migration_is_listed_as_it_landed(tmp_path):
    target = rails("1_a", "2_b", "3_c")

    landed, findings = staged(tmp_path, rails("1_a"), target, rails("1_a", "9_c"))

    assert landed == target
    assert "already_landed" in findings


def test_a_dump_that_lacks_a_new_migration_is_warned_of_and_does_not_gain_it(tmp_path):
    branch = rails("1_a") | {"db/migrate/2_c.rb": ""}

    landed, findings = staged(tmp_path, rails("1_a"), rails("1_a", "2_b"), branch)

    assert "stale_dump" in findings
    assert (landed["db/schema.rb"], "db/migrate/3_c.rb" in landed) == (schema_rb(2, *"ab"), True)


def with_column(name, code, definition='t.text "bio"'):
    dump = schema_rb(name[0], "users").replace("|t|\n", f"|t|\n    {definition}\n")
    return rails("1_users") | {f"db/migrate/{name}.rb": code, "db/schema.rb": dump}


@pytest.mark.parametrize(
    ("branch", "refusal"),
    [
        (with_column("3_b", "add_column :users, :bio, :text"), "adds users.bio"),
        (with_column("3_b", "change_table(:users) { |t| t.text :bio }"), "adds users.bio"),
        (with_column("3_b", "", 't.integer "bio"'), "both change the definition of users.bio"),
        (with_column("3_a", "add_index :users, :bio"), "one class name"),
        (with_column("3_b", "add_index :users, :bio"), None),
        (with_column("3_b", "add_column :users, :bio, :text, if_not_exists: true"), None),
    ],
)
def test_what_would_stop_rails_is_rejected_although_the_dumps_merge(tmp_path, branch, refusal):
    target = with_column("2_a", 'add_column "users", "bio", :text')

    with pytest.raises(Rejected, match=refusal) if refusal else nullcontext():
        landed, _ = staged(tmp_path, rails("1_users"), target, branch)
        assert landed["db/schema.rb"] == branch["db/schema.rb"]


def test_a_dump_elsewhere_is_named_in_the_config(tmp_path):
    table = '[namespaces.db]\nkind = "sql"\ndirectory = "db/migrate"\ndump = "%s"\n'
    config = {".factoryops.toml": table % "shop.rb"}
    sides = (config | rails("1_m", *new, dump="shop.rb") for new in ([], ["2_a"], ["2_z"]))

    assert staged(tmp_path, *sides)[0]["shop.rb"] == schema_rb(3, *"amz")
    with pytest.raises(ConfigError, match="lists no migration's version"):
        Layout.read(tree_of(tmp_path, rails("1_m") | config | {"shop.rb": ""}))


def mysql_dump(**tables):
    blocks = (
        f"--\n-- Table structure for table `{name}`\n--\n\n"
        "/*!40101 SET @saved_cs_client     = @@character_set_client */;\n"
        "/*!50503 SET character_set_client = utf8mb4 */;\n"
        f"CREATE TABLE `{name}` (\n  `id` int NOT NULL COMMENT 'a, b; (c',\n"
        + "".join(f"  `{column}` decimal(8,2),\n" for column in columns)
        + "  PRIMARY KEY (`id`)\n) ENGINE=InnoDB;\n"
        "/*!40101 SET character_set_client = @saved_cs_client */;\n\n"
        for name, columns in sorted(tables.items())
    )
    return {"db/schema.sql": f"/*!40103 SET TIME_ZONE='+00:00' */;\n\n{''.join(blocks)}-- End\n"}


def test_mysqls_tables_merge_with_the_lines_around_them(tmp_path):
    sides = mysql_dump(u=""), mysql_dump(u="x", c=""), mysql_dump(u="y", b="")

    assert staged(tmp_path, *sides)[0] == mysql_dump(u="xy", b="", c="")


def test_rails_8_1_keeps_its_columns_sorted_and_a_view_stays_whole(tmp_path):
    def side(*columns):
        lines = "".join(f'    t.text "{name}"\n' for name in sorted(columns))
        view = '  create_view "v", sql_definition: <<-SQL\n SELECT 1\nFROM x;\n  SQL\nend\n'
        dump = schema_rb(1, "a").replace("7.1", "8.1").replace("|t|\n", f"|t|\n{lines}")
        return {"db/schema.rb": dump.removesuffix("end\n") + f"\n{view}"}

    assert staged(tmp_path, side("a"), side("a", "z"), side("a", "b"))[0] == side("a", "b", "z")
