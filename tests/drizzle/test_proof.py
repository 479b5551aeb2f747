"""What only a scratch database can catch."""

import pytest

from tests.support.projects import SCHEMA, codes

ENUM = """
import { pgEnum } from "drizzle-orm/pg-core";
export const mood = pgEnum("mood", [
  "sad",
  "calm",
  "fine",
  "glad",
]);
export const diary = table("diary", { mood: mood("mood") });
"""


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_two_branches_cannot_add_the_same_column(world, drizzle, dialect):
    shop = drizzle(dialect)
    shop.column_branch("first", "bio")
    shop.column_branch("second", "bio")
    shop.column_branch("third", "bio", "integer")

    _, *later = world.land(shop, "first", "second", "third")

    assert world.outcomes(later) == ["rejected: migration_failed"] * 2
    assert all("bio" in entry["reason"]["message"] for entry in later)
    assert [proof["status"] for proof in later[0]["proofs"]] == ["failed"]


@pytest.mark.parametrize("victim", ["column users.bio", "index by_city of users"])
def test_a_sqlite_rebuild_may_not_drop_what_another_branch_added(world, drizzle, victim):
    shop = drizzle()
    if victim.startswith("column"):
        shop.column_branch("first", "bio")
    else:
        with shop.branch("first"):
            shop.custom("index", "CREATE UNIQUE INDEX by_city ON users (city);")
    with shop.branch("rebuild"):
        shop.replace(
            SCHEMA,
            'id: integer("id").primaryKey()',
            'id: integer("id").primaryKey({ autoIncrement: true })',
        )
        assert "DROP TABLE" in shop.read(shop.generate("rebuild"))

    _, rebuild = world.land(shop, "first", "rebuild")

    assert world.outcome(rebuild) == "rejected: data_loss"
    assert victim in rebuild["reason"]["message"]


def test_a_sqlite_rebuild_or_rename_that_harms_nobody_lands(world, drizzle):
    shop = drizzle(schema='\nexport const tags = table("tags", { label: text("label") });\n')
    shop.column_branch("bio")
    with shop.branch("rebuild"):
        shop.replace(SCHEMA, 'text("label")', 'text("label").notNull()')
        assert "DROP TABLE" in shop.read(shop.generate("rebuild"))
    with shop.branch("rename"):
        shop.replace(SCHEMA, 'table("users"', 'table("people"')
        shop.custom("rename", "ALTER TABLE users RENAME TO people;")

    entries = world.land(shop, "bio", "rebuild", "rename")

    assert world.outcomes(entries) == ["landed"] * 3
    assert all(one["code"] != "data_loss" for entry in entries for one in entry["findings"])


def test_an_enum_rewrite_may_not_drop_a_label_that_another_branch_added(world, drizzle):
    shop = drizzle("postgresql", schema=ENUM)
    with shop.branch("adds"):
        shop.replace(SCHEMA, '  "glad",\n', '  "glad",\n  "merry",\n')
        shop.generate("adds")
    with shop.branch("rewrites"):
        shop.replace(SCHEMA, '  "sad",\n', "")
        shop.generate("rewrites")

    _, rewrites = world.land(shop, "adds", "rewrites")

    assert world.outcome(rewrites) == "rejected: data_loss"
    assert "label merry of mood" in rewrites["reason"]["message"]
    assert "sad" not in rewrites["reason"]["message"]


def test_a_schema_change_that_no_sql_makes_is_refused(world, drizzle):
    shop = drizzle()
    unique_city = ('text("city")', 'text("city").unique()')
    with shop.branch("no_migration"):
        shop.add_column("bio")
    with shop.branch("emptied"):
        shop.add_column("bio")
        shop.generate("emptied", sql="SELECT 1;")
    with shop.branch("index_only"):
        shop.replace(SCHEMA, *unique_city)
    shop.table_branch("afterthought")
    shop.replace(SCHEMA, *unique_city)
    shop.push()

    entries = world.land(shop, "no_migration", "emptied", "index_only", "afterthought")

    assert world.outcomes(entries) == ["rejected: missing_migration"] * 4
    assert "no SQL makes column users.bio" in entries[1]["reason"]["message"]
    assert "npx drizzle-kit generate" in entries[1]["reason"]["hint"]


@pytest.mark.parametrize(
    ("is_strict", "outcome"), [(False, "landed"), (True, "rejected: schema_mismatch")]
)
def test_a_default_tuned_by_hand_only_warns_unless_strict(world, drizzle, is_strict, outcome):
    shop = drizzle()
    shop.configure(namespaces={"db": {"kind": "drizzle", "strict_schema": is_strict}})
    with shop.branch("tuned"):
        shop.add_column("bio")
        shop.generate("tuned", sql="ALTER TABLE users ADD bio text DEFAULT '';")

    (entry,) = world.land(shop, "tuned")

    assert world.outcome(entry) == outcome
    assert any("the default of users.bio" in one["message"] for one in entry["findings"])


def test_sql_that_the_migrator_cannot_run_is_refused_but_a_missing_extension_waits(world, drizzle):
    shop = drizzle("postgresql")
    bodies = {
        "concurrent": "CREATE INDEX CONCURRENTLY by_city ON users (city);",
        "marked": "\ufeffSELECT 1;",
        "extension": "CREATE EXTENSION not_on_this_machine;",
    }
    for name, sql in bodies.items():
        with shop.branch(name):
            shop.custom(name, sql)

    concurrent, marked, extension = world.land(shop, *bodies)

    assert world.outcomes([concurrent, marked]) == ["rejected: migration_failed"] * 2
    assert "byte order mark" in marked["reason"]["message"]
    assert extension["ended_at"] is None
    assert extension["reason"]["code"] == "unavailable"
    assert "not_on_this_machine" in extension["reason"]["message"]


def test_a_history_that_cannot_be_replayed_gives_a_weaker_proof_until_bootstrapped(world, drizzle):
    shop = drizzle("postgresql")
    with shop.on_main():
        shop.custom("grant", "GRANT SELECT ON users TO platform_reader;")
        shop.write("roles.sql", "CREATE ROLE platform_reader;")
    shop.table_branch("posts")
    shop.table_branch("likes")

    (weaker,) = world.land(shop, "posts")
    shop.configure(namespaces={"db": {"kind": "drizzle", "bootstrap": "roles.sql"}})
    (full,) = world.land(shop, "likes")

    assert world.outcomes([weaker, full]) == ["landed", "landed"]
    assert [entry["proofs"][0]["status"] for entry in (weaker, full)] == ["weaker", "passed"]
    assert "platform_reader" in weaker["proofs"][0]["detail"]


def test_a_rich_postgres_schema_shows_no_false_difference(world, drizzle):
    rich = """
import * as pg from "drizzle-orm/pg-core";
import { sql } from "drizzle-orm";
export const billing = pg.pgSchema("billing");
export const reader = pg.pgRole("reader");
export const tickets = pg.pgSequence("tickets");
export const plan = billing.enum("plan", ["free", "paid"]);
export const invoices = billing.table("invoices", {
  id: pg.serial("id"),
  line: integer("line").generatedAlwaysAsIdentity(),
  user: integer("user_id").references(() => users.id, { onDelete: "cascade" }),
  plan: plan("plan").default("free").notNull(),
  tags: text("tags").array(),
  at: pg.timestamp("at", { withTimezone: true }).defaultNow(),
}, (t) => [
  pg.primaryKey({ columns: [t.id, t.line] }),
  pg.unique().on(t.user, t.at),
  pg.index("recent").on(t.at.desc()).where(sql`line > 0`),
  pg.check("positive", sql`line >= 0`),
  pg.pgPolicy("own", { to: reader, using: sql`true` }),
]);
export const names = pg.pgView("names").as((q) => q.select({ name: users.name }).from(users));
"""
    shop = drizzle("postgresql", schema=rich)

    entries = world.land(shop, shop.column_branch("bio"), shop.table_branch("posts"))

    assert world.outcomes(entries) == ["landed", "landed"]
    assert [entry["proofs"][0]["status"] for entry in entries] == ["passed", "passed"]
    assert entries[0]["findings"] == []
    assert codes(entries[1]["findings"], "warning") == ["duplicate_number"]


def test_a_branch_may_not_put_back_a_view_or_a_check_that_another_changed(world, drizzle):
    view = """
import { pgView } from "drizzle-orm/pg-core";
export const cards = pgView("cards").as((q) => q.select({
  id: users.id,
}).from(users));
"""
    check = """
import { sql } from "drizzle-orm";
import { check } from "drizzle-orm/sqlite-core";
export const roles = table("roles", {
  note: text("note"),
  role: text("role"),
}, (t) => [check("known", sql`${t.role} in ('a')`)]);
"""
    postgres, sqlite = drizzle("postgresql", schema=view), drizzle(schema=check)
    for project, name, old, new in (
        (postgres, "first", "  id: users.id,\n", "  id: users.id,\n  name: users.name,\n"),
        (postgres, "second", "  id: users.id,\n", "  id: users.id,\n  city: users.city,\n"),
        (sqlite, "first", "('a')", "('a', 'b')"),
        (sqlite, "second", 'text("note")', 'text("note").notNull()'),
    ):
        with project.branch(name):
            project.replace(SCHEMA, old, new)
            project.generate(name)

    for project in (postgres, sqlite):
        first, second = world.land(project, "first", "second")
        assert (first["state"], first["findings"]) == ("landed", [])
        assert world.outcome(second) == "rejected: schema_mismatch"


def test_an_edit_of_the_schema_after_the_last_migration_needs_sql_too(drizzle):
    unique = '\nexport const tags = table("tags", { label: text("label").unique() });\n'
    shop = drizzle("postgresql", schema=unique)
    renamed_key = (".unique()", '.unique("other_name")')
    shop.table_branch("posts")
    for start, edit in (
        ("posts", ('text("city")', 'text("city").notNull()')),
        ("main", renamed_key),
    ):
        with shop.branch("edited", start):
            shop.replace(SCHEMA, *edit)

        assert "missing_migration" in codes(shop.cli_json("check", "--base=main")[1]["findings"])
