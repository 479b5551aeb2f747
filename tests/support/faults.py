"""Things that go wrong, done to running stacks and their remote."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

from tests.support.machines import filled
from tests.support.stack import alive, eventually

CLAIM_SECONDS = 5
# A method whose name begins with one of these is a fault.
_VICTIMS = ("worker", "broker", "postgres", "beat", "disk", "remote", "target")
_WORKERS = ("control", "staging", "verifying")
# Runs the first command that waits for a push of this sort: a landing, or a new candidate.
_HOOK = """#!/bin/sh
case $(cat) in
    *refs/heads/main*) ref=heads ;;
    0000000*refs/factoryops*) ref=factoryops ;;
    *) exit 0 ;;
esac
for file in "$0".waiting/*.$ref; do
    if command=$(cat "$file") && rm "$file"; then eval "$command"; exit; fi 2>/dev/null
done
exit 0
"""


class Faults:
    """Each fault has struck when its method returns, or else is `unfired`. None lasts."""

    def __init__(self, stacks, redis, project, chance):
        self._stacks, self._redis, self._project, self._chance = stacks, redis, project, chance
        self._pushes = 0

    def unfired(self):
        return list(self._project.remote.glob("hooks/*.waiting/*"))

    def each_once(self):
        """All that can be had here, in any order."""
        lacking = {"broker_stopped": not self._redis}
        lacking["disk_full"] = not self._stacks[-1].home.is_mount()
        names = [n for n in vars(Faults) if n.startswith(_VICTIMS) and not lacking.get(n)]
        return [getattr(self, name) for name in self._chance.sample(names, len(names))]

    def worker_killed(self):
        self._signal(self._any_stack(), self._chance.choice((*_WORKERS, "beat")), signal.SIGKILL)

    def worker_killed_as_it_stages(self):
        self._hook("post-receive", self._kill_all("staging"), ref="factoryops")

    def worker_killed_as_it_verifies(self):
        for stack in self._stacks:
            self._signal(stack, "verifying", signal.SIGKILL)

    def worker_killed_before_its_push(self):
        self._hook("pre-receive", self._kill_all("staging"))

    def worker_killed_after_its_push(self):
        self._hook("post-receive", self._kill_all("staging"))

    def worker_frozen_past_its_claim(self):
        child = self._chance.choice(("staging", "verifying"))
        pid = self._signal(self._any_stack(), child, signal.SIGSTOP)
        time.sleep(CLAIM_SECONDS + 1)
        self._resume(pid)

    def broker_emptied(self):
        def empty():
            if self._redis:
                return self._redis.client.delete(*_WORKERS)
            return self._for_each_file(os.unlink)

        with self._messages_piling_up():
            eventually(empty)

    def broker_delivers_twice(self):
        def repeat():
            if self._redis:
                message = self._redis.client.lindex("control", 0)
                return message and self._redis.client.lpush("control", message)
            return self._for_each_file(
                lambda path: shutil.copy(path, path.with_name(f"copy{path.name}"))
            )

        with self._messages_piling_up():
            eventually(repeat)

    def broker_stopped(self):
        self._redis.stop()
        time.sleep(2)
        self._redis.start()

    def postgres_restarted(self):
        self._signal(self._stacks[0], "postgres", signal.SIGQUIT)

    def beat_runs_twice(self):
        argv = [sys.executable, "-P", "-m", "celery", "--app=factoryops.celery", "beat"]
        env = self._stacks[0].environment | {"DJANGO_SETTINGS_MODULE": "factoryops.settings"}
        with subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL) as beat:
            time.sleep(5)
            assert beat.poll() is None
            beat.kill()

    def disk_full(self):
        with filled(self._stacks[-1].home, spare=self._chance.choice((0, 20_000, 60_000))):
            time.sleep(3)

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
        eventually(self.push_outside)

    def target_rewound(self):
        """By one commit of someone else's. If an entry lands on that first, by another."""

        def rewind():
            commit = eventually(self.push_outside)
            time.sleep(1)
            return self._try_git("update-ref", "refs/heads/main", f"{commit}^", commit)

        eventually(rewind)

    def push_outside(self, merging=None):
        project, self._pushes = self._project, self._pushes + 1
        project.pull()
        old = project.git("rev-parse", "HEAD")
        if merging:
            project.git("merge", "--no-edit", merging)
        project.write(f"outside/{self._pushes}", "")
        commit = project.commit()
        project.git("push", "origin", f"{commit}:refs/outside/{self._pushes}")
        return self._try_git("update-ref", "refs/heads/main", commit, old) and commit

    def _try_git(self, *arguments):
        argv = ["git", *arguments]
        return subprocess.run(argv, cwd=self._project.remote, capture_output=True).returncode == 0

    def _hook(self, name, command, ref="heads"):
        """Hooks of one name wait in line, so that each fault gets its push."""
        waiting = self._project.remote / "hooks" / f"{name}.waiting"
        if not waiting.exists():
            waiting.mkdir(parents=True)
            waiting.with_suffix("").write_text(_HOOK)
            waiting.with_suffix("").chmod(0o755)
        (waiting / "draft").write_text(command)
        (waiting / "draft").rename(waiting / f"{time.time_ns()}.{ref}")

    def _kill_all(self, child):
        """Whichever runs by then: an earlier fault may have had it started again."""
        script = "import json, os, sys; os.kill(json.load(sys.stdin)['children'][sys.argv[1]], 9)"
        command = shlex.join([sys.executable, "-Sc", script, child])
        facts = (shlex.quote(str(stack.home / "stack.json")) for stack in self._stacks)
        return "\n".join([*(f"{command} < {file}" for file in facts), "true"])

    @contextmanager
    def _messages_piling_up(self):
        """A worker that listens takes each message at once, and would leave none to harm."""
        pids = [self._signal(stack, "control", signal.SIGSTOP) for stack in self._stacks]
        try:
            yield
        finally:
            for pid in pids:
                self._resume(pid)

    def _for_each_file(self, act):
        count = 0
        for path in (self._stacks[0].home / "broker").glob("[0-9]*.msg"):
            with suppress(FileNotFoundError):
                act(path)
                count += 1
        return count

    def _any_stack(self):
        return self._chance.choice(self._stacks)

    def _signal(self, stack, child, number):
        """If an earlier fault has killed that child, its successor gets it. Returns the pid."""

        def send():
            pid = stack.facts["children"].get(child)
            if pid in {process.pid for process in alive(stack.processes())}:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
                    return pid
            return None

        return eventually(send)

    def _resume(self, pid):
        # A hook may have killed it meanwhile.
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
