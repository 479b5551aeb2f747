"""Import the application once, and fork each of the stack's Python processes from that.

They start at once and share most of their memory. `up` cannot fork them itself: it has threads, and
its environment is not theirs.
"""

import gc
import json
import os
import runpy
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module

from registry.process_groups import end_with_parent

# In an argument, it stands for the number of the fourth file that was sent.
LISTENER = "{listener}"
MESSAGE_BYTES = 64 * 1024

_SHARED_MODULES = (
    *("celery.apps.beat", "celery.apps.worker", "celery.bin.celery", "celery.worker.consumer"),
    *("factoryops.broker", "factoryops.worker_pool", "queues.tasks", "registry.tasks"),
)


def main() -> None:
    _import_application()
    if argv := _serve():
        sys.argv = argv
        runpy.run_module(argv[0], run_name="__main__", alter_sys=True)


def _import_application() -> None:
    """Nothing here may start a thread or open a connection, which a fork would break."""
    import django

    from queues.engine.kinds import KINDS

    django.setup()
    KINDS.load()
    for name in _SHARED_MODULES:
        import_module(name)
    # Or each child's search for cycles would write to every shared page.
    gc.collect()
    gc.freeze()


def _serve() -> list[str] | None:
    """Returns in each child, with what it is to run, and here once `up` is gone."""
    with socket.socket(fileno=os.dup(0)) as channel:
        while True:
            message, files, _flags, _address = socket.recv_fds(channel, MESSAGE_BYTES, 4)
            if not message:
                return None
            request = json.loads(message)
            # Collected no sooner, so that `up` can always look up the child that it was given.
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            if not (pid := os.fork()):
                _become_child(files)
                return [word.replace(LISTENER, str(files[-1])) for word in request["argv"]]
            for file in files:
                os.close(file)
            answer = os.waitpid(pid, 0)[1] if request["wait"] else pid
            channel.sendall(str(answer).encode())


def _become_child(files: list[int]) -> None:
    os.setsid()
    for standard, file in enumerate(files[:3]):
        os.dup2(file, standard)
        os.close(file)
    end_with_parent(signal.SIGTERM)


if __name__ == "__main__":
    main()
