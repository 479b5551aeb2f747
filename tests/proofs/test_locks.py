"""Work on a whole table while writes are stopped, as the scratch database shows it."""

import pytest

SCHEMA = """
CREATE TABLE teams (id int PRIMARY KEY);
CREATE TABLE users (id int PRIMARY KEY, name varchar(10), team int);
CREATE INDEX by_name ON users (name);
"""
KEY = "ALTER TABLE users ADD CONSTRAINT k FOREIGN KEY (team) REFERENCES teams"
VALIDATE = "ALTER TABLE users VALIDATE CONSTRAINT k;"


def hazards(prove, *migrations, dialect="postgresql", rows="off"):
    new = {f"db/{number}_new.sql": sql for number, sql in enumerate(migrations, 2)}
    proof = prove(SCHEMA, new, dialect, rows=rows)
    assert proof.status == "passed", proof
    assert all((one.code, one.severity) == ("lock_hazard", "warning") for one in proof.findings)
    return [(one.path, one.message.partition(", under")[0]) for one in proof.findings]


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("ALTER TABLE users ALTER team TYPE bigint;", "rewrites users"),
        ("ALTER TABLE users ADD token uuid DEFAULT gen_random_uuid();", "rewrites users"),
        ("VACUUM FULL users;", "rewrites users"),
        ("CREATE INDEX by_team ON users (team);", "builds the index by_team on users"),
        ("ALTER TABLE users ADD CONSTRAINT u UNIQUE (name);", "builds the index u on users"),
        (f"{KEY};", "checks every row of users against k"),
        (f"{KEY} NOT VALID; {VALIDATE}", "checks every row of users against k"),
        (
            "ALTER TABLE users ADD CONSTRAINT c CHECK (id > 0);",
            "checks every row of users against c",
        ),
        (
            "CREATE ROLE o; ALTER TABLE users OWNER TO o; GRANT ALL ON SCHEMA public TO o;"
            "SET ROLE o; ALTER TABLE users RENAME TO people; CREATE INDEX i ON people (team);",
            "builds the index i on people",
        ),
    ],
)
def test_a_hazard_is_a_warning(prove, sql, said):
    assert hazards(prove, "SELECT 1;", sql) == [("db/3_new.sql", f"It {said}")]


@pytest.mark.parametrize(
    "migrations",
    [
        ["CREATE INDEX CONCURRENTLY by_team ON users (team);", "DROP INDEX CONCURRENTLY by_name;"],
        [f"{KEY} NOT VALID;", VALIDATE],
        ["ALTER TABLE users ALTER name TYPE varchar(20), ADD n int NOT NULL DEFAULT 0;"],
        ["ALTER TABLE users ADD coach int REFERENCES teams;"],
        ["CREATE TABLE t (u int);", "CREATE INDEX ON t (u); ALTER TABLE t ALTER u TYPE bigint;"],
        ["CREATE TABLE t (u int); ALTER TABLE t ADD FOREIGN KEY (u) REFERENCES users;"],
        [
            "CREATE UNIQUE INDEX CONCURRENTLY u ON users (name);",
            "ALTER TABLE users ADD UNIQUE USING INDEX u;",
        ],
    ],
)
def test_the_safe_way_gets_no_warning(prove, migrations):
    assert hazards(prove, *migrations) == []


@pytest.mark.parametrize("dialect", ["mysql", "mariadb"])
def test_mysql_shows_a_table_that_it_copies(prove, dialect):
    online = "ALTER TABLE users ADD n int; CREATE INDEX by_team ON users (team);"
    copy = "ALTER TABLE `users` MODIFY team bigint;"

    found = hazards(prove, online, copy, dialect=dialect, rows="warn")

    assert found == [("db/3_new.sql", "It rewrites users")]
