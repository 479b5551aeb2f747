"""Stacks that share a database and a broker, each with a disk of its own."""

import subprocess
from contextlib import contextmanager, suppress

import redis

from factoryops.home import Home
from tests.support.stack import eventually


class Redis:
    def __init__(self, folder):
        self.socket = folder / "redis"
        self.url = f"redis+socket://{self.socket}"

    def start(self):
        argv = ["redis-server", "--port", "0", "--unixsocket", self.socket, "--save", ""]
        self._process = subprocess.Popen(argv, stdout=subprocess.DEVNULL)
        eventually(lambda: self.ask("PING"))

    def stop(self):
        self._process.kill()
        self._process.wait()

    def ask(self, *command):
        """None if it is down."""
        with (
            suppress(redis.ConnectionError),
            redis.Redis(unix_socket_path=str(self.socket), retry=None) as client,
        ):
            return client.execute_command(*command)


def joining(stack):
    """The variables with which another machine joins that one."""
    secrets, host = Home(stack.home).secrets.read(), stack.facts["socket_folder"]

    def url(role):
        return f"postgres://{role}:{secrets[f'{role}_password']}@/factoryops?host={host}"

    return {
        **{name: value for name, value in stack.env.items() if name != "FACTORYOPS_HOME"},
        "FACTORYOPS_DATABASE_URL": url("factoryops"),
        "FACTORYOPS_MIGRATION_DATABASE_URL": url("owner"),
        "FACTORYOPS_SECRET_KEY": secrets["secret_key"],
    }


@contextmanager
def small_disk(folder, megabytes):
    """Yields False where this user may not mount one."""
    folder.mkdir(parents=True, exist_ok=True)
    argv = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "none", folder]
    is_mounted = subprocess.run(argv, capture_output=True).returncode == 0
    try:
        yield is_mounted
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(folder, spare=0):
    """The disk has only that many bytes free."""
    assert folder.is_mount()
    with (ballast := folder / "ballast").open("wb", buffering=0) as file:
        with suppress(OSError):
            while file.write(bytes(1 << 20)):
                pass
        file.truncate(max(file.tell() - spare, 0))
    try:
        yield
    finally:
        ballast.unlink()
