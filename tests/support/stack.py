"""`factoryops up` as a user runs it: its own PostgreSQL, gunicorn, workers and beat."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil

from factoryops.client import trusting_nobody
from tests.support.projects import run_cli


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.2)
    return value


class RunningStack:
    def __init__(self, folder, **variables):
        self.home = folder / ("a long path with spaces, " * 5) / "home"
        self.output = folder / "up.txt"
        self.env = {"FACTORYOPS_HOME": str(self.home), **variables}
        self.process = None

    def from_home(self, prepared):
        """Spares a first start's initdb and migrations. `cp` keeps the cluster's owner."""
        self.home.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cp", "-pR", f"{prepared}/.", self.home], check=True)
        return self

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_details):
        self.stop()

    def start(self):
        argv = [sys.executable, "-P", "-m", "factoryops", "up", "--port=0"]
        with self.output.open("w") as file:
            self.process = subprocess.Popen(argv, env=self.environment, stdout=file, stderr=file)
        eventually(lambda: "Ctrl-C" in self.said or self.process.poll() is not None)
        assert self.process.poll() is None, self.said
        self.url = re.search(r"http://[^/]+", self.said)[0]

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    @property
    def environment(self):
        return os.environ | self.env

    @property
    def said(self):
        return self.output.read_text()

    @property
    def facts(self):
        return json.loads((self.home / "stack.json").read_text())

    def processes(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def is_healthy(self):
        try:
            return httpx.get(
                f"{self.url}/healthz", trust_env=False, verify=trusting_nobody()
            ).is_success
        except httpx.TransportError:
            return False

    def cli(self, *arguments, **variables):
        return run_cli(*arguments, env=self.env | variables)

    def json(self, *arguments, **variables):
        done = self.cli(*arguments, "--json", **variables)
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)


def alive(processes, named=None):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if (
                process.is_running()
                and process.status() != "zombie"
                and named in (None, process.name())
            ):
                found.append(process)
    return found
