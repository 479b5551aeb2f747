"""Making rows for the schemas that people really have, and what the proof then says."""

import pytest

from queues.engine.config import ConfigError

USERS = "CREATE TABLE users (id int PRIMARY KEY, name text);"
TENANT = "ALTER TABLE users ADD tenant int NOT NULL;"
TYPES = """
    smallint bigint numeric numeric(3,3) real money boolean date timestamptz(3) time interval uuid
    jsonb json bytea inet macaddr char(2) text[] int[] tsvector point daterange int4range bit(4)
    mood mood[] xml jsonb[]
"""
EVERY_TYPE = ", ".join(f"c{at} {name} NOT NULL" for at, name in enumerate(TYPES.split()))
AWKWARD = {
    "every type": f"CREATE TYPE mood AS ENUM ('so so', 'it''s'); CREATE TABLE t ({EVERY_TYPE});",
    "checks": r"""
        CREATE DOMAIN email AS text NOT NULL CHECK (VALUE ~ '^[^@]+@[^@]+\.\w+$');
        CREATE TABLE t (
            mail email UNIQUE, age int NOT NULL CHECK (age BETWEEN 18 AND 65),
            country text NOT NULL CHECK (country ~ '^[A-Z]{2}$'),
            hash text NOT NULL CHECK (length(hash) = 64), key text NOT NULL CHECK (key LIKE 'sk-%'),
            starts date NOT NULL, ends date NOT NULL, CHECK (ends > starts),
            cat int, dog int, CHECK (num_nonnulls(cat, dog) = 1),
            tags jsonb NOT NULL CHECK (jsonb_typeof(tags) = 'array')
        );""",
    "generated columns": """CREATE TABLE t (
        id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n serial,
        twice int GENERATED ALWAYS AS (n * 2) STORED)""",
    "a circle of keys": """
        CREATE TABLE o (id int PRIMARY KEY, first int);
        CREATE TABLE t (id int PRIMARY KEY, o int NOT NULL REFERENCES o,
            up int NOT NULL REFERENCES t);
        ALTER TABLE o ADD FOREIGN KEY (first) REFERENCES t;""",
    "keys that share a tenant": """
        CREATE TABLE g (id uuid PRIMARY KEY);
        CREATE TABLE a (g uuid REFERENCES g, id int, PRIMARY KEY (g, id));
        CREATE TABLE b (g uuid REFERENCES g, id text, PRIMARY KEY (g, id));
        CREATE TABLE t (g uuid NOT NULL, a int NOT NULL UNIQUE, b text NOT NULL,
            FOREIGN KEY (g, a) REFERENCES a, FOREIGN KEY (g, b) REFERENCES b);""",
    "partitions": """
        CREATE TABLE t (day date NOT NULL) PARTITION BY RANGE (day);
        CREATE TABLE t_2019 PARTITION OF t FOR VALUES FROM ('2019-01-01') TO ('2020-01-01');""",
    "a parent elsewhere": """
        CREATE SCHEMA "Auth"; CREATE TABLE "Auth"."My ""Users"" 100%" ("the id" uuid PRIMARY KEY);
        CREATE TABLE t ("order" uuid PRIMARY KEY REFERENCES "Auth"."My ""Users"" 100%");""",
    "one row that is there": """
        CREATE TABLE t (id int PRIMARY KEY CHECK (id = 1)); INSERT INTO t VALUES (1);""",
    "roles and settings": """
        CREATE ROLE app; CREATE TABLE t (id int); GRANT ALL ON t TO app;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; SET check_function_bodies = false;""",
}


def codes(proof):
    return [finding.code for finding in proof.findings if finding.code != "lock_hazard"]


@pytest.mark.parametrize("name", AWKWARD)
def test_rows_are_made_for(prove, name):
    proof = prove(AWKWARD[name], "CREATE ROLE other; ALTER TABLE t ADD tenant int;")

    assert (proof.status, "with rows in t" in proof.detail) == ("passed", True), proof


@pytest.mark.parametrize("dialect", ["sqlite", "mariadb", "mysql"])
def test_rows_are_made_on(prove, dialect):
    own = "CHECK (kind IN ('a', 'b'))" if dialect == "sqlite" else ""
    kind = "text" if dialect == "sqlite" else "enum('a', 'b')"
    schema = f"""
        CREATE TABLE `Teams` (id bigint PRIMARY KEY, doc json NOT NULL, born datetime NOT NULL);
        CREATE TABLE t (
            id char(36) PRIMARY KEY, team bigint NOT NULL, kind {kind} NOT NULL {own},
            flag tinyint(1) NOT NULL, mask bit(1) NOT NULL, bytes blob NOT NULL, up char(36),
            age int NOT NULL CHECK (age >= 18), half int AS (age / 2),
            FOREIGN KEY (team) REFERENCES `Teams` (id), FOREIGN KEY (up) REFERENCES t (id)
        );"""

    proof = prove(schema, "CREATE UNIQUE INDEX one_team ON t (team, kind, age);", dialect)

    assert codes(proof) == ["fails_on_rows"]
    assert "two rows with the same value" in proof.findings[0].message


@pytest.mark.parametrize("expression", ["json_extract(`Data`, '$.a')", "Data ->> 'a'"])
def test_on_sqlite_a_column_that_an_index_reads_as_json_holds_json(prove, expression):
    schema = f"CREATE TABLE t (Data blob NOT NULL); CREATE INDEX i ON t (({expression}));"

    proof = prove(schema, "ALTER TABLE t ADD b int;", "sqlite")

    assert (proof.status, "with rows in t" in proof.detail) == ("passed", True), proof


@pytest.mark.parametrize("dialect", ["mariadb", "mysql"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", "RENAME TABLE p TO q; CREATE TABLE n (id int); INSERT INTO o VALUES (1);"),
        ("", "CREATE VIEW v AS SELECT 1; CREATE USER app;"),
        ("INSERT INTO o VALUES (1);", "DELETE FROM o WHERE id = 1; INSERT INTO o VALUES (2);"),
        ("CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET @a = 1;", "DROP TRIGGER g;"),
    ],
)
def test_on_mysql_the_second_run_starts_where_the_first_did(prove, dialect, old, new):
    schema = """
        CREATE TABLE o (id int PRIMARY KEY); CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE t (p int, FOREIGN KEY (p) REFERENCES p (id));"""

    proof = prove(schema + old, f"{new} ALTER TABLE t ADD b int;", dialect)

    assert (proof.status, "with rows in" in proof.detail) == ("passed", True), proof


def test_the_finding_names_the_statement_the_row_and_the_cure(prove):
    new = {
        "db/2_a.sql": "SELECT 1;",
        "db/3_b.sql": f"SELECT 2;\n/* a */\n-- b\n{TENANT}\nSELECT 3;",
    }

    proof = prove(USERS, new)

    (finding,) = proof.findings
    assert (finding.code, finding.severity, finding.path) == (
        "fails_on_rows",
        "warning",
        "db/3_b.sql",
    )
    assert "not on a row that has no value for that column" in finding.message
    assert finding.message.endswith(f"at `{TENANT}`.")
    assert finding.hint.startswith("Give the column a default")
    assert (proof.status, 'unless rows = "reject"' in proof.detail) == ("failed", True)


def test_every_label_of_an_enum_is_in_some_row(prove):
    labels = [f"'l{number}'" for number in range(20)]
    schema = f"CREATE TYPE e AS ENUM ({', '.join(labels)}); CREATE TABLE t (e e NOT NULL);"
    new = "CREATE TYPE f AS ENUM ({}); ALTER TABLE t ALTER e TYPE f USING e::text::f;"

    assert codes(prove(schema, new.format(", ".join(labels[:-1])))) == ["fails_on_rows"]
    assert codes(prove(schema, new.format(", ".join(reversed(labels))))) == []


@pytest.mark.parametrize("column", ["a", "b", "c", "lower(mail)"])
def test_each_part_of_a_unique_key_repeats(prove, column):
    schema = "CREATE TABLE t (id int PRIMARY KEY, mail text UNIQUE,"
    schema += "a int, b int, c int, UNIQUE (a, b, c));"

    assert codes(prove(schema, f"CREATE UNIQUE INDEX i ON t ({column});")) == ["fails_on_rows"]


@pytest.mark.parametrize(
    "new",
    [
        "CREATE TABLE posts (a int, u int REFERENCES users); ALTER TABLE posts ADD b int NOT NULL;",
        "INSERT INTO users VALUES (1, 'root'), (2, 'guest');",
        "UPDATE users SET name = lower(trim(name));",
        "ALTER TABLE users RENAME TO old; CREATE TABLE users (id int PRIMARY KEY, name text);",
        "ALTER TABLE users DROP name;",
        "ALTER TABLE users ADD at timestamptz NOT NULL DEFAULT now();",
    ],
)
def test_ordinary_migrations_get_no_finding(prove, new):
    proof = prove(USERS, new, rows="reject")

    assert (proof.status, proof.findings) == ("passed", [])


@pytest.mark.parametrize(
    ("columns", "new", "found"),
    [
        ("a int, b int", "CREATE TABLE n (b int, a int); INSERT INTO n SELECT * FROM t;", True),
        (
            "made text DEFAULT (CURRENT_TIMESTAMP) NOT NULL",
            "CREATE TABLE n (made int NOT NULL); INSERT INTO n SELECT strftime('%s', made) FROM t;",
            False,
        ),
        (
            "a int, updated_at int",
            "UPDATE t SET updated_at = 5; CREATE TABLE n AS SELECT * FROM t;",
            False,
        ),
        (
            "email varchar(30) NOT NULL",
            "CREATE TABLE n (email CHECK (email LIKE '_%@_%')); INSERT INTO n SELECT * FROM t;",
            False,
        ),
    ],
)
def test_a_rebuild_on_sqlite(prove, columns, new, found):
    swap = "DROP TABLE t; ALTER TABLE n RENAME TO t;"

    proof = prove(f"CREATE TABLE t ({columns});", new + swap, "sqlite")

    assert codes(proof) == ["data_loss"] * found, proof


@pytest.mark.parametrize(
    ("action", "code"),
    [("CASCADE", "data_loss"), ("SET NULL", "data_loss"), ("NO ACTION", "fails_on_rows")],
)
def test_with_foreign_keys_on_a_rebuild_in_a_transaction_harms_the_children(prove, action, code):
    posts = f"CREATE TABLE posts (title text, u int REFERENCES users ON DELETE {action});"
    rebuild = f"""-- +goose Up
        PRAGMA foreign_keys=OFF; {USERS.replace("users", "n")}
        INSERT INTO n SELECT * FROM users; DROP TABLE users; ALTER TABLE n RENAME TO users;"""

    def proof_with(keys):
        landed = {"db/1_a.sql": USERS + posts, "on.sql": f"PRAGMA foreign_keys = {keys};"}
        return prove(landed, rebuild, "sqlite", bootstrap="on.sql")

    (finding,) = proof_with("ON").findings
    assert (finding.code, "SQLite ignores" in finding.hint) == (code, True)
    assert proof_with("OFF").findings == []


def test_a_trigger_that_stamps_a_backfill_loses_nothing(prove):
    schema = """
        CREATE TABLE t (a int, changed timestamptz);
        CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN NEW.changed = now(); RETURN NEW; END $$;
        CREATE TRIGGER s BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION stamp();"""

    assert prove(schema, "ALTER TABLE t ADD b int; UPDATE t SET b = a;").findings == []


def test_a_table_that_only_dynamic_sql_changes_gets_rows_too(prove):
    new = "DO $$ BEGIN EXECUTE 'ALTER TABLE us' || 'ers ADD b int NOT NULL'; END $$;"

    assert codes(prove(USERS, new)) == ["fails_on_rows"]


def test_what_works_only_on_rows_still_fails(prove):
    schema = f"{USERS} CREATE TABLE posts (author int NOT NULL);"

    proof = prove(schema, "INSERT INTO posts VALUES ((SELECT min(id) FROM users));")

    assert codes(proof) == ["migration_failed"]


def test_where_rows_cannot_be_made_the_proof_is_weaker_and_a_seed_cures_that(prove):
    schema = "CREATE TABLE codes (id text PRIMARY KEY CHECK (id ~ '^Q[0-9]Z$'));"
    schema += "CREATE TABLE users (code text NOT NULL REFERENCES codes);"
    seed = "\ufeffINSERT INTO codes VALUES ('Q1Z');\r\nINSERT INTO users VALUES ('Q1Z');\r\n"

    weak = prove(schema, TENANT)
    seeded = prove({"db/1_a.sql": schema, "db/seed.sql": seed}, TENANT, seed="db/seed.sql")

    assert (weak.status, weak.findings) == ("weaker", [])
    assert '"codes_id_check". users: its parent codes has none.' in weak.detail
    assert "no value for that column in db/seed.sql" in seeded.findings[0].message


def test_a_seed_replaces_generated_rows_and_the_targets_copy_counts(prove):
    landed = {"db/1_a.sql": USERS, "seed.sql": "INSERT INTO users VALUES (1, 'long enough');"}
    not_null = {"db/2_b.sql": "ALTER TABLE users ALTER name SET NOT NULL;"}
    cut = {"db/2_b.sql": "ALTER TABLE users ALTER name TYPE varchar(4) USING left(name, 4);"}

    assert prove(landed, not_null, seed="seed.sql").findings == []
    assert codes(prove(landed, cut | {"seed.sql": ""}, seed="seed.sql")) == ["data_loss"]


@pytest.mark.parametrize(
    ("seed", "status", "said"),
    [
        (
            "INSERT INTO gone VALUES (1);",
            "weaker",
            'seed.sql fails: relation "gone" does not exist',
        ),
        ("COPY users FROM stdin;\n", "weaker", "Use INSERT"),
        ("", "weaker", "The seed leaves users empty."),
    ],
)
def test_a_seed_that_gives_no_rows_is_named(prove, seed, status, said):
    proof = prove({"db/1_a.sql": USERS, "seed.sql": seed}, TENANT, seed="seed.sql")

    assert (proof.status, said in proof.detail) == (status, True), proof.detail


@pytest.mark.parametrize(("rows", "status"), [("warn", "weaker"), ("reject", "failed")])
def test_a_warning_does_not_hide_that_a_table_had_no_rows(prove, rows, status):
    seed = "INSERT INTO users VALUES (1);"
    landed = {"db/1_a.sql": f"{USERS} CREATE TABLE t ();", "seed.sql": seed}

    proof = prove(landed, f"ALTER TABLE t ADD a int; {TENANT}", seed="seed.sql", rows=rows)

    assert (proof.status, codes(proof)) == (status, ["fails_on_rows"])


def test_rows_can_be_turned_off(prove):
    assert prove(USERS, TENANT, rows="off").findings == []


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ({"rows": "error"}, "'warn', 'reject' or 'off'"),
        ({"seed": "seed.sql"}, "`namespaces.db.seed`: there is no file seed.sql"),
        ({"seed": "../seed.sql"}, "leads out of the repository"),
    ],
)
def test_a_bad_key_is_named(prove, table, said):
    with pytest.raises(ConfigError, match=said):
        prove(USERS, TENANT, **table)
