"""Migrations that do harm only on populated tables, each beside its safe twin."""

import re

import pytest

from queues.engine.proof.replay.database import Failed

SCHEMA = """
CREATE TABLE teams (id integer PRIMARY KEY, name varchar(40) NOT NULL UNIQUE);
CREATE TABLE users (
    id integer PRIMARY KEY,
    team_id integer NOT NULL,
    email varchar(200) NOT NULL UNIQUE,
    name varchar(200),
    bio text,
    visits bigint NOT NULL,
    balance numeric(10, 2) NOT NULL,
    coach integer,
    role varchar(10) NOT NULL,
    seen timestamp NULL,
    CONSTRAINT known_role CHECK (role IN ('admin', 'member', 'guest')),
    FOREIGN KEY (team_id) REFERENCES teams (id)
);
"""
# Written apart from the generator, as a second opinion on which migrations fail.
PRODUCTION = """
INSERT INTO teams VALUES (1, 'red'), (2, 'blue');
INSERT INTO users VALUES
(1, 1, 'a@example.com', 'sam', 'A long story, part one', 5000000000, 10.25, 7, 'admin', '2024-05-01 10:00:00'),
(2, 1, 'b@example.com', 'sam', 'A long story, part two', 3, 10.30, NULL, 'guest', '2024-05-01 11:00:00'),
(3, 2, 'c@example.com', NULL, NULL, 0, -4.00, 1, 'member', NULL);
"""  # noqa: E501
ALTER = "ALTER TABLE users"
FIRST_OF_EACH = "(SELECT id FROM (SELECT min(id) AS id FROM users GROUP BY name) kept)"
UNIQUE_NAME = "CREATE UNIQUE INDEX one_name ON users (name);"
ORPHANS = "UPDATE users SET coach = NULL WHERE coach NOT IN (SELECT id FROM teams);"
COACH_KEY = f"{ALTER} ADD CONSTRAINT coached FOREIGN KEY (coach) REFERENCES teams (id)"
SOLVENT = f"{ALTER} ADD CONSTRAINT solvent CHECK (balance >= 0)"
TWO_ROLES = f"{ALTER} ADD CONSTRAINT two_roles CHECK (role IN ('admin', 'member'));"
FILL_NAME = "UPDATE users SET name = '' WHERE name IS NULL;"
SLUG = f"{ALTER} ADD slug text; UPDATE users SET slug = {{}}; {ALTER} ALTER slug SET NOT NULL;"
NO_GUESTS = "DELETE FROM users WHERE role = 'guest';"
CUT_BIO = "UPDATE users SET bio = substr(bio, 1, 10);"
CAP_VISITS = "UPDATE users SET visits = 2147483647 WHERE visits > 2147483647;"


def after(cure, harmful):
    return "fails_on_rows", harmful, f"{cure}\n{harmful}"


def rebuild(copied="name", name="name varchar(200)", insert="INSERT"):
    return f"""
        CREATE TABLE new_users (id integer PRIMARY KEY, email text NOT NULL, {name}, bio text);
        {insert} INTO new_users (id, email, name, bio) SELECT id, email, {copied}, bio FROM users;
        DROP TABLE users; ALTER TABLE new_users RENAME TO users;
    """


EVERYWHERE = {
    "unique index": after(f"DELETE FROM users WHERE id NOT IN {FIRST_OF_EACH};", UNIQUE_NAME),
    "column emptied": (
        "data_loss",
        "UPDATE users SET bio = NULL;",
        "UPDATE users SET bio = NULL WHERE bio = '';",
    ),
    "rows deleted": ("data_loss", "DELETE FROM users;", "DELETE FROM users WHERE role = 'guest';"),
    "dropped and added": (
        "data_loss",
        f"{ALTER} DROP COLUMN bio; {ALTER} ADD COLUMN bio text;",
        f"{ALTER} RENAME COLUMN bio TO old_bio; {ALTER} ADD COLUMN bio text;",
    ),
}
REQUIRED_COLUMN = {
    "required column": (
        "fails_on_rows",
        f"{ALTER} ADD COLUMN tenant integer NOT NULL;",
        f"{ALTER} ADD COLUMN tenant integer NOT NULL DEFAULT 0;",
    )
}
CONSTRAINTS = {
    "check": after("UPDATE users SET balance = 0 WHERE balance < 0;", f"{SOLVENT};"),
    "fewer labels": after("UPDATE users SET role = 'member' WHERE role = 'guest';", TWO_ROLES),
    "foreign key": after(ORPHANS, f"{COACH_KEY};"),
}
POSTGRESQL = {
    "not null": after(FILL_NAME, f"{ALTER} ALTER name SET NOT NULL;"),
    "shorter text": after(CUT_BIO, f"{ALTER} ALTER bio TYPE varchar(10);"),
    "smaller integer": after(CAP_VISITS, f"{ALTER} ALTER visits TYPE integer;"),
    "text to number": after(
        "UPDATE users SET name = NULL WHERE name !~ '^[0-9]+$';",
        f"{ALTER} ALTER name TYPE integer USING name::integer;",
    ),
    "key not valid": ("fails_on_rows", f"{COACH_KEY};", f"{COACH_KEY} NOT VALID;"),
    "unique default": (
        "fails_on_rows",
        f"{ALTER} ADD token uuid UNIQUE DEFAULT '00000000-0000-4000-8000-000000000000';",
        f"{ALTER} ADD token uuid UNIQUE DEFAULT gen_random_uuid();",
    ),
    "partial backfill": (
        "fails_on_rows",
        SLUG.format("lower(name)"),
        SLUG.format("email"),
    ),
    "silent cut": (
        "data_loss",
        f"{ALTER} ALTER bio TYPE varchar(10) USING bio::varchar(10);",
        f"{ALTER} ALTER name TYPE text;",
    ),
    "rounding": (
        "data_loss",
        f"{ALTER} ALTER balance TYPE bigint;",
        f"{ALTER} ALTER balance TYPE bigint USING balance * 100;",
    ),
    "cut after a clean-up": (
        "data_loss",
        f"{NO_GUESTS} {ALTER} ALTER bio TYPE char(9) USING bio::char(9);",
        f"{NO_GUESTS} {ALTER} ALTER bio TYPE text USING NULLIF(bio, '');",
    ),
    "order of two columns": after(
        "UPDATE users SET coach = NULL WHERE coach > visits;",
        f"{ALTER} ADD CHECK (coach <= visits);",
    ),
    "time dropped": (
        "data_loss",
        f"{ALTER} ALTER seen TYPE date;",
        f"{ALTER} ALTER seen TYPE timestamptz(3);",
    ),
}
SQLITE = {
    "not null": (
        "fails_on_rows",
        rebuild(name="name text NOT NULL"),
        rebuild("coalesce(name, '')", "name text NOT NULL"),
    ),
    "not copied": ("data_loss", rebuild("NULL"), rebuild()),
    "rows ignored": (
        "data_loss",
        rebuild(name="name text UNIQUE", insert="INSERT OR IGNORE"),
        rebuild(insert="INSERT OR IGNORE"),
    ),
    "no copy after a clean-up": (
        "data_loss",
        "DELETE FROM teams WHERE id < 0;" + re.sub("INSERT.*", "", rebuild()),
        rebuild().replace("FROM users;", "FROM users WHERE role <> 'guest';"),
    ),
    "columns swapped": (
        "data_loss",
        rebuild().replace("name, bio FROM", "bio, name FROM"),
        rebuild(),
    ),
}
MYSQL = {
    "not null": after(FILL_NAME, f"{ALTER} MODIFY name varchar(200) NOT NULL;"),
    "shorter text": after(CUT_BIO, f"{ALTER} MODIFY bio varchar(10);"),
    "smaller integer": after(CAP_VISITS, f"{ALTER} MODIFY visits integer NOT NULL;"),
    "rounding": (
        "data_loss",
        f"{ALTER} MODIFY balance bigint NOT NULL;",
        f"{ALTER} MODIFY balance numeric(14, 4) NOT NULL;",
    ),
}
TWINS = {
    "postgresql": EVERYWHERE | REQUIRED_COLUMN | CONSTRAINTS | POSTGRESQL,
    "sqlite": EVERYWHERE | REQUIRED_COLUMN | SQLITE,
    "mysql": EVERYWHERE | CONSTRAINTS | MYSQL,
    "mariadb": EVERYWHERE | CONSTRAINTS | MYSQL,
}


def errors(proof):
    return [finding.code for finding in proof.findings if finding.is_error]


def fails_in_production(server, migration):
    with server.database() as database:
        database.execute("", SCHEMA + PRODUCTION)
        try:
            database.execute("", migration)
        except Failed:
            return True
    return False


@pytest.mark.parametrize(
    ("dialect", "name"), [(dialect, name) for dialect in TWINS for name in TWINS[dialect]]
)
def test_the_harmful_one_is_caught_and_its_twin_passes(prove, server_for, dialect, name):
    code, harmful, safe = TWINS[dialect][name]

    caught, passed = (prove(SCHEMA, sql, dialect, rows="reject") for sql in (harmful, safe))

    assert (caught.status, errors(caught)) == ("failed", [code])
    assert (passed.status, errors(passed)) == ("passed", []), passed
    assert "with rows in" in passed.detail
    assert fails_in_production(server_for(dialect), harmful) == (code == "fails_on_rows")
    assert not fails_in_production(server_for(dialect), safe)
