import fcntl
import gc
import hashlib
import os
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import pytest
from django.conf import settings as django_settings
from django.db import connection, transaction
from django.test import TransactionTestCase
from hypothesis import settings as hypothesis_settings

from factoryops.demo.shop import PROJECT
from factoryops.home import Home
from factoryops.local.postgres import running_only_database
from queues.engine.sandbox import confinement

pytest.register_assert_rewrite("tests.support")

from tests.support.projects import Project  # noqa: E402
from tests.support.stack import RunningStack  # noqa: E402
from tests.support.world import World  # noqa: E402

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

# They go first, so that no core idles at the end while one of their tests finishes.
SLOW_FOLDERS = {"stack": 0, "compatibility": 1, "adoption": 2}
GIT_CONFIG = Path(__file__).with_name("support") / "gitconfig"
os.environ |= {"GIT_CONFIG_GLOBAL": str(GIT_CONFIG), "GIT_CONFIG_NOSYSTEM": "1"}
for role in ("AUTHOR", "COMMITTER"):
    os.environ |= {f"GIT_{role}_NAME": "author", f"GIT_{role}_EMAIL": "author@example.invalid"}
SANDBOX_PROBLEM = confinement.bubblewrap_problem()
if SANDBOX_PROBLEM:
    os.environ["FACTORYOPS_SANDBOX"] = "off"


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests that take long")


def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait for a server, a lock or a download."""
    return os.cpu_count() + 1


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: SLOW_FOLDERS.get(item.path.parent.name, len(SLOW_FOLDERS)))
    for item in items:
        if item.get_closest_marker("long") and not config.getoption("--long"):
            item.add_marker(pytest.mark.skip(reason="it runs with --long"))


def pytest_collection_finish():
    # What is loaded by now stays, and searching it for cycles is wasted time.
    gc.freeze()


def pytest_report_header():
    return f"sandbox: {f'off, since {SANDBOX_PROBLEM}' if SANDBOX_PROBLEM else 'bubblewrap'}"


@pytest.fixture
def needs_sandbox():
    if SANDBOX_PROBLEM:
        pytest.skip(f"bubblewrap does not work here: {SANDBOX_PROBLEM}")


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory, worker_id):
    """One folder for all of pytest's processes."""
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


@pytest.fixture(scope="session")
def made_once(shared_folder):
    """Gives the folder of that name, which the first process to ask has filled with `make`."""

    def made_once(name, make):
        folder, done = shared_folder / name, shared_folder / f"{name}.done"
        with (shared_folder / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                make(folder)
                done.touch()
        return folder

    return made_once


@pytest.fixture(scope="session")
def node_modules(made_once):
    def install(folder):
        shutil.copytree(PROJECT, folder, dirs_exist_ok=True)
        subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit"], cwd=folder, check=True)

    return made_once("packages", install) / "node_modules"


@pytest.fixture(scope="session")
def prepared_home(made_once):
    """What a first start of `up` leaves, for `RunningStack.from_home`."""

    def start_once(folder):
        with RunningStack(folder) as first:
            Home(first.home).secrets.update(admin_password_shown=False)
        shutil.rmtree(first.home / "logs")
        first.home.rename(folder / "home")

    return made_once("first-start", start_once) / "home"


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """How to log in to a cluster that is this process's own."""
    home = Home(tmp_path_factory.mktemp("cluster"))
    home.secrets.update(owner_password="owner", factoryops_password="factoryops")
    with running_only_database(home, "--fsync=off") as socket_folder:
        yield {"host": str(socket_folder), "user": "owner", "password": "owner"}


@pytest.fixture(scope="session")
def django_db_modify_db_settings(postgres):
    django_settings.DATABASES["default"] |= {key.upper(): value for key, value in postgres.items()}


@pytest.fixture(scope="session", autouse=True)
def _quick_emptying():
    """Django's way to empty the tables after a test costs more than most of the tests."""

    def empty(_case):
        kept = ("auth_permission", "django_content_type", "django_migrations")
        tables = [name for name in connection.introspection.table_names() if name not in kept]
        deletes = "".join(f'DELETE FROM "{name}";' for name in tables)
        with transaction.atomic(), connection.cursor() as cursor:
            # That silences the triggers, and with them the foreign keys.
            cursor.execute(f"SET LOCAL session_replication_role = replica; {deletes}")

    # A new connection for each test would have to read PostgreSQL's catalogue again.
    with mock.patch.multiple(
        TransactionTestCase, _fixture_teardown=empty, _should_reload_connections=lambda _case: False
    ):
        yield


@pytest.fixture
def plain(tmp_path):
    """A repository with a remote, and no namespace."""
    return Project.plain(tmp_path / "plain")


@pytest.fixture
def drizzle(tmp_path, node_modules, made_once):
    """Makes a Drizzle repository with a remote, and one migration on main."""

    def make(dialect="sqlite", **options):
        def start(folder):
            Project.drizzle(folder, node_modules, dialect, **options)

        name = f"{dialect}-{hashlib.sha256(repr(options).encode()).hexdigest()}"
        return Project.copy_of(made_once(name, start), tmp_path / dialect)

    return make


@pytest.fixture
def world(transactional_db, tmp_path, shared_folder, settings, monkeypatch):
    settings.FACTORYOPS_HOME = tmp_path / "home"
    (shared_folder / "installs").mkdir(exist_ok=True)
    settings.FACTORYOPS_HOME.mkdir()
    (settings.FACTORYOPS_HOME / "installs").symlink_to(shared_folder / "installs")
    world = World(monkeypatch)
    yield world
    world.assert_guarantees()
