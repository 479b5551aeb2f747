"""Real workers and beat, with nothing in this process but the authors."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import psycopg

from factoryops.client import Client
from factoryops.home import Home
from tests.support.projects import MIGRATE
from tests.support.stack import alive, eventually


def test_twelve_colliding_branches_land_and_a_live_database_follows(stack, drizzle, postgres):
    shop = drizzle("postgresql")
    names = [f"work{number}" for number in range(12)]
    for number, name in enumerate(names):
        (shop.column_branch if number % 2 else shop.table_branch)(name)
    start = shop.tip()

    with Client.of_stack(Home(stack.home)) as api, ThreadPoolExecutor(12) as pool:
        api.post("repositories/", name="shop", url=str(shop.remote))
        submitted = list(
            pool.map(lambda name: api.post("entries/", repository="shop", branch=name), names)
        )
        eventually(lambda: not api.get("entries/", live=True)["results"], seconds=600)
        entries = [api.get(f"entries/{entry['id']}/") for entry in submitted]
        report = api.get("repositories/shop/report/")

    assert [(entry["state"], entry["reason"]) for entry in entries] == [("landed", None)] * 12
    assert [tag[:4] for tag in shop.tags()] == [f"{number:04}" for number in range(13)]
    assert [report[name] for name in ("landed", "renumbered", "verifications")] == [12, 11, 12]
    shop.assert_kit_is_content()
    landings = shop.git("rev-list", "--first-parent", "--reverse", f"{start}..main").split()
    assert set(landings) == {entry["landed_sha"] for entry in entries}

    with psycopg.connect(**postgres, dbname="postgres", autocommit=True) as server:
        server.execute("CREATE DATABASE deployed")
    login = json.dumps({**postgres, "database": "deployed"})
    branches = {entry["landed_sha"]: entry["branch"] for entry in entries}
    with psycopg.connect(**postgres, dbname="deployed", autocommit=True) as deployed:
        for commit in (start, *landings):
            shop.git("switch", "--detach", commit)
            subprocess.run(
                ["node", "--input-type=module", "-e", MIGRATE, login], cwd=shop.path, check=True
            )
            if commit == start:
                deployed.execute("INSERT INTO users (id) VALUES (1)")
            elif (name := branches[commit]) in names[1::2]:
                deployed.execute(f"UPDATE users SET {name} = '{name}'")
            else:
                deployed.execute(f"INSERT INTO {name} VALUES (7)")
        columns = deployed.execute(f"SELECT {', '.join(names[1::2])} FROM users").fetchall()
        rows = [deployed.execute(f"SELECT id FROM {name}").fetchall() for name in names[::2]]
    assert columns == [tuple(names[1::2])]
    assert rows == [[(7,)]] * 6


def test_a_change_in_no_namespace_lands_while_a_migration_is_verifying(stack, drizzle):
    shop = drizzle()
    verify = ["test ! -e drizzle/0001_slow.sql || sleep 601"]
    shop.configure(queue={"verify": verify, "isolation": "namespace"})
    stack.json("repo", "add", "shop", shop.remote)
    slow = stack.json("submit", shop.table_branch("slow"))["id"]

    def sleeping():
        return [
            one
            for one in psutil.process_iter(["cmdline"])
            if one.info["cmdline"] == ["sleep", "601"]
        ]

    first = eventually(sleeping)
    docs = stack.json("submit", shop.file_branch("docs"), "--wait", "--timeout=120")

    assert docs["state"] == "landed"
    assert stack.json("status", slow)["ended_at"] is None
    assert alive(first) == first
    with shop.on_main():
        shop.write("src/schema.ts", f"// Its namespace has changed.\n{shop.read('src/schema.ts')}")
    eventually(lambda: not alive(first))
    again = eventually(sleeping)
    stack.json("cancel", slow)
    eventually(lambda: not alive(again))


def test_a_verify_command_finds_no_secret_database_or_mirror(needs_sandbox, stack, plain):
    socket_folder = stack.facts["socket_folder"]
    names = " -o -name ".join(["secrets.json", "PG_VERSION", "'.s.PGSQL*'", "'plain-*.git'"])
    search = (
        f"ls -a '{stack.home}' {socket_folder}; env; cat /proc/*/environ /proc/*/cmdline; "
        f"find / -path /proc -prune -o -path /usr -prune -o \\( -name {names} \\) "
        "-printf 'FOUND\\t%p\\n'; echo searched"
    )
    plain.configure(queue={"verify": [search]})
    stack.json("repo", "add", "plain", plain.remote)

    entry = stack.json("submit", plain.file_branch("docs"), "--wait")

    (log,) = stack.json("logs", entry["id"])["results"]
    secrets = json.loads((stack.home / "secrets.json").read_text())
    assert log["output"].endswith("searched\n")
    assert log["output"].count("No such file or directory") == 2
    assert "FOUND\t" not in log["output"]
    assert set(re.findall(r"FACTORYOPS_\w*", log["output"])) == {"FACTORYOPS_BASE_SHA"}
    assert [
        name for name, value in secrets.items() if len(str(value)) > 9 and value in log["output"]
    ] == []
