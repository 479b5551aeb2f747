"""Things that go wrong, done to a running stack and its remote."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

CLAIM_SECONDS = 5
_WORKERS = ("control", "staging", "verifying")
# Runs once, at the next push to main.
_HOOK = '#!/bin/sh\ngrep -q refs/heads/main || exit 0\nrm "$0"\n{}\n'


class Faults:
    """Each public method is one fault, and leaves nothing broken for good."""

    def __init__(self, stack, project, chance):
        self._stack, self._project, self._chance = stack, project, chance
        self._pushes = 0

    @classmethod
    def names(cls):
        return sorted(name for name in vars(cls) if not name.startswith("_") and name != "names")

    def worker_killed(self):
        self._signal(self._pid(self._chance.choice((*_WORKERS, "beat"))), signal.SIGKILL)

    def worker_killed_before_its_push(self):
        self._hook("pre-receive", f"kill -9 {self._pid('staging')}")

    def worker_killed_after_its_push(self):
        self._hook("post-receive", f"kill -9 {self._pid('staging')}")

    def worker_frozen_past_its_claim(self):
        pid = self._pid(self._chance.choice(("staging", "verifying")))
        self._signal(pid, signal.SIGSTOP)
        time.sleep(CLAIM_SECONDS + 1)
        self._signal(pid, signal.SIGCONT)

    def broker_emptied(self):
        self._for_each_message(os.unlink)

    def broker_delivers_twice(self):
        self._for_each_message(lambda path: shutil.copy(path, path.with_name(f"copy{path.name}")))

    def postgres_restarted(self):
        self._signal(self._pid("postgres"), signal.SIGQUIT)

    def two_beats(self):
        argv = [sys.executable, "-P", "-m", "celery", "--app=factoryops.celery", "beat"]
        env = self._stack.environment | {"DJANGO_SETTINGS_MODULE": "factoryops.settings"}
        with subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL) as beat:
            time.sleep(5)
            assert beat.poll() is None
            beat.kill()

    def remote_down(self):
        remote = self._project.remote
        away = remote.rename(remote.with_suffix(".away"))
        time.sleep(1)
        away.rename(remote)

    def remote_refuses(self):
        self._hook("pre-receive", "exit 1")

    def remote_drops_its_answer(self):
        self._hook("post-receive", "kill -9 $PPID")

    def target_pushed_to(self):
        self._push_outside()

    def target_rewound(self):
        """By one commit of someone else's, unless an entry has landed on that meanwhile."""
        if commit := self._push_outside():
            time.sleep(1)
            self._try_git("update-ref", "refs/heads/main", f"{commit}^", commit)

    def _push_outside(self):
        project, self._pushes = self._project, self._pushes + 1
        project.pull()
        project.write(f"outside/{self._pushes}", "")
        commit = project.commit()
        project.git("push", "origin", f"{commit}:refs/outside/{self._pushes}")
        return self._try_git("update-ref", "refs/heads/main", commit, f"{commit}^") and commit

    def _try_git(self, *arguments):
        argv = ["git", *arguments]
        return subprocess.run(argv, cwd=self._project.remote, capture_output=True).returncode == 0

    def _hook(self, name, command):
        draft = self._project.remote / "hooks" / "draft"
        draft.parent.mkdir(exist_ok=True)
        draft.write_text(_HOOK.format(command))
        draft.chmod(0o755)
        draft.rename(draft.with_name(name))

    def _for_each_message(self, act):
        for _ in range(100):
            for path in (self._stack.home / "broker").glob("[0-9]*.msg"):
                with suppress(FileNotFoundError):
                    act(path)
            time.sleep(0.01)

    def _pid(self, child):
        """Of a process that the stack still has."""
        while True:
            pid = self._stack.facts["children"].get(child)
            if pid in {one.pid for one in self._stack.processes()}:
                return pid
            time.sleep(0.1)

    def _signal(self, pid, number):
        with suppress(ProcessLookupError):
            os.kill(pid, number)
