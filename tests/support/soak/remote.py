"""The remote. `git daemon` serves it, so that a push outlives the worker that sent it."""

import shlex
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import tomli_w

# The message, in the target's reflog, of every move that FactoryOps did not make.
OUTSIDE = "outside"
# Each of its authors adds a word to its one line, so any two conflict.
SHARED = "shared.txt"

_PRE_RECEIVE = """
moment=
while read -r old new ref; do
    case $ref,$old in
        refs/heads/main,*) moment=landing commit=$new; echo "pushing $new" >>"$journal" ;;
        refs/factoryops/*,0000000000*) moment=candidate commit=$new ;;
    esac
done
[ -z "$moment" ] || reach $moment $commit
"""
_SEND_PACK = """
kept=
reach download
[ -n "$kept" ] || exec "$@"
pack=$(mktemp) && "$@" >"$pack" && head -c $(($(wc -c <"$pack") * kept / 100)) "$pack"
rm "$pack"
exit 1
"""
# It names a tree by the files that it was given, and takes no word of git's for that.
_VERIFY = """
digest=$(grep -r --exclude-dir=.git '' | LC_ALL=C sort | sha1sum)
reach verify
sleep 0.2
! grep -rqx --exclude-dir=.git bad && echo "passed ${digest%% *} $PWD" >>"$journal"
"""
_RESOLVE = f"""
reach resolve
words=$(grep -v '^[<|=>]' {SHARED} | tr ' ' '\\n' | sort -u) && echo $words >{SHARED}
"""


class Remote:
    def __init__(self, folder, traps):
        self.path, self.journal = folder / "remote.git", folder / "journal"
        self._importing, self._trouble, self._connections = threading.Lock(), [], {}
        self._outside_commits = 0
        self.path.mkdir()
        self.journal.touch()
        self.git("init", "--bare", "--template=", "--initial-branch=main")
        self.git("config", "core.logAllRefUpdates", "true")

        def script(path, body):
            path.parent.mkdir(exist_ok=True)
            journal = f"journal={shlex.quote(str(self.journal))}"
            path.write_text(f"#!/bin/sh\n{journal}\n{traps.shell_function}{body}")
            path.chmod(0o755)
            return f"exec {shlex.quote(str(path))}"

        script(self.path / "hooks/pre-receive", _PRE_RECEIVE)
        self._pack_hook = script(folder / "send-pack", _SEND_PACK)
        config = {
            "queue": {"verify": [script(folder / "verify", _VERIFY)], "window": 4},
            "merge": {"resolver": script(folder / "resolve", _RESOLVE)},
        }
        files = {".factoryops.toml": tomli_w.dumps(config), SHARED: "start"}
        self.start = self.commit("refs/outside/last", files | {"migrations/0000_start.sql": "--"})
        self.move_target("", self.start)

    def git(self, *arguments, stdin=None):
        done = subprocess.run(
            ["git", *arguments], cwd=self.path, input=stdin, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def try_git(self, *arguments):
        return not subprocess.run(
            ["git", *arguments], cwd=self.path, capture_output=True
        ).returncode

    def commit(self, ref, files, *parents):
        lines = [f"commit {ref}", "mark :1", "committer author <author@example.invalid> now"]
        lines += ["data 4", "Work", *map(" ".join, zip(("from", "merge"), parents, strict=False))]
        for path, content in files.items():
            lines += [f"M 644 inline {path}", "data <<END", content.rstrip(), "END"]
        stream = "\n".join([*lines, "", "get-mark :1", ""])
        return self.git("fast-import", "--quiet", "--force", "--date-format=now", stdin=stream)

    def move_target(self, old, new):
        return self.try_git("update-ref", "-m", OUTSIDE, "refs/heads/main", new, old)

    def push_outside(self, files=None, *merged):
        """Returns the old tip and the new one, or None if someone else was quicker."""
        with self._importing:
            self._outside_commits += 1
            files = {"outside.txt": str(self._outside_commits), **(files or {})}
            old = self.git("rev-parse", "main")
            new = self.commit("refs/outside/last", files, old, *merged)
        return (old, new) if self.move_target(old, new) else None

    @contextmanager
    def serving(self):
        remote = self

        class Handler(BaseRequestHandler):
            def handle(self):
                remote._serve(self.request)

        class Server(ThreadingTCPServer):
            request_queue_size = 128

        with Server(("127.0.0.1", 0), Handler) as server:
            self.url = f"git://127.0.0.1:{server.server_address[1]}/{self.path.name}"
            threading.Thread(target=server.serve_forever).start()
            try:
                yield self
            finally:
                server.shutdown()

    @contextmanager
    def troubled(self, *, hangs):
        """New connections hang, or else are closed. Yields an event that the first one sets."""
        met, over = threading.Event(), threading.Event()
        self._trouble.append(trouble := (met, over if hangs else None))
        try:
            yield met
        finally:
            self._trouble.remove(trouble)
            over.set()

    def cut(self, among=None):
        """Cut the connections that those processes serve, or all. Returns whether there was any."""
        has_cut = False
        for pid, connection in self._connections.copy().items():
            if among is None or pid in among:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
                    has_cut = True
        return has_cut

    def _serve(self, connection):
        for met, over in list(self._trouble):
            met.set()
            if over is None:
                return
            over.wait()
        argv = ["git", "-c", f"uploadpack.packObjectsHook={self._pack_hook}"]
        argv += ["daemon", "--inetd", "--export-all", "--enable=receive-pack"]
        argv += ["--log-destination=none", f"--base-path={self.path.parent}"]
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with subprocess.Popen(argv, stdin=connection, stdout=connection) as daemon:
            self._connections[daemon.pid] = connection
        del self._connections[daemon.pid]
