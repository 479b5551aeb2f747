"""Proofs of numbered SQL on servers that all tests share, which spares starting one for each."""

import secrets
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import tomli_w

from queues.engine.pipeline.layout import Layout
from queues.engine.proof import binaries, replaying, trials
from queues.engine.proof.replay import trial as trial_program
from queues.engine.proof.replay.cluster import Home
from queues.engine.proof.replay.mysql_server import running_mysql
from queues.engine.proof.replay.postgres_server import running_postgres
from queues.engine.proof.replay.protocol import Programs
from queues.engine.proof.replay.sqlite import SqliteServer
from queues.engine.sandbox.workspace import remove_folder
from queues.engine.workbench import Workbench
from tests.support.conda import conda_program
from tests.support.trees import tree_of


@pytest.fixture(scope="session")
def mysql_programs():
    """The folder of MySQL 8's own programs."""
    return binaries.mysql_folder() or conda_program("mysqld", "mysql-server=8.4").parent


@pytest.fixture(scope="package")
def server_for(request):
    running = {"sqlite": SqliteServer()}

    def server(product):
        if product not in running:
            folder = {
                "postgresql": lambda: binaries.postgres_folders()[0],
                "mysql": lambda: request.getfixturevalue("mysql_programs"),
                "mariadb": binaries.mariadb_folder,
            }[product]()
            if folder is None:
                pytest.skip("MariaDB is not installed")
            place = Path(f"/tmp/factoryops-tests-{secrets.token_hex(8)}")
            cleanup.callback(remove_folder, place)
            home = Home(Programs(product, str(folder)), place)
            home.fill()
            start = running_postgres if product == "postgresql" else running_mysql
            running[product] = cleanup.enter_context(start(home, is_open=True))
        return running[product]

    with ExitStack() as cleanup:
        yield server


@pytest.fixture
def prove(server_for, tmp_path, monkeypatch):
    """Takes the landed files and the new ones. Plain text stands for one migration."""

    def run_trial(trial, *_rest):
        return trial_program.carry_out(trial, server_for(trial.engine))

    for module in (replaying, trials):
        monkeypatch.setattr(module, "run_trial", run_trial)
    monkeypatch.setattr(replaying, "lacks_server", lambda *_: None)

    def proof_of(landed, new, dialect="postgresql", **table):
        landed = {"db/1_start.sql": landed} if isinstance(landed, str) else landed
        new = {"db/2_new.sql": new} if isinstance(new, str) else new
        table = {"kind": "sql", "directory": "db", "dialect": dialect, **table}
        config = {".factoryops.toml": tomli_w.dumps({"namespaces": {"db": table}})}
        start = tree_of(tmp_path, landed | config)
        end = start.edit({path: start.store(text.encode()) for path, text in new.items()})
        layout = Layout.read(start)
        (namespace,) = layout.namespaces
        bench = replace(Workbench(None, None, None), rows=layout.rows_policy(namespace))
        return namespace.prove(SimpleNamespace(onto=start), end, bench)

    return proof_of
