"""`up`, `demo` and `mcp`: the commands that serve in the foreground."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Annotated, NoReturn

import typer

from factoryops import variables
from factoryops.cli.output import FAULT_FOUND, say
from factoryops.errors import CannotRun
from factoryops.home import Home
from queues.engine.sandbox import confinement

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")]


class _AskedToStop(BaseException):
    pass


def up(
    port: Port = 8000,
    workers: Annotated[int, typer.Option(min=1, max=32, help="Verifications at once.")] = 4,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    logs: Annotated[
        bool, typer.Option("--logs", help="Log to standard error, in place of files.")
    ] = False,
) -> None:
    """Run the database, the web server, the workers and beat, until Ctrl-C or SIGTERM."""
    # Imported late, since other commands would pay for the database driver.
    from factoryops.local.stack import Stack, exclusive_use

    home = Home.from_environment()
    with _until_signalled(), exclusive_use(home):
        say(f"Starting FactoryOps in {home.path}")
        with Stack(home, host, port, workers, tell=say, shares_logs=logs).running() as stack:
            _welcome(home, stack.url)
            if os.environ.get("FACTORYOPS_SANDBOX") == "off":
                say(("The sandbox is off: a branch's code runs with your rights.", "yellow"))
            elif problem := confinement.bubblewrap_problem():
                warning = f"No branch code will run, as the sandbox does not work: {problem}"
                say((warning, "yellow"), " Run `factoryops doctor`.")
            say("Next: `factoryops repo add NAME URL`, then `factoryops submit BRANCH`.")
            _stay()


def demo(
    leave: Annotated[bool, typer.Option("--exit", help="Stop when the demo is over.")] = False,
    port: Port = 0,
) -> None:
    """Land several agents' colliding features, and keep a bad one out, in a sample repository."""
    from factoryops.demo import story
    from factoryops.local.stack import Stack, exclusive_use

    home = Home.from_environment().demo
    with _until_signalled(), exclusive_use(home):
        shop = story.set_the_scene(home)
        with Stack(home, port=port, variables=story.stack_variables(), tell=say).running() as stack:
            if not story.land_everything(home, shop):
                raise typer.Exit(FAULT_FOUND)
            if not leave:
                _welcome(home, stack.url)
                _stay()


def mcp() -> None:
    """Offer an agent its tools over the Model Context Protocol, on standard input and output."""
    if find_spec("mcp") is None:
        hint = "Install FactoryOps with its extra: `uv tool install '.[mcp]'` in its checkout."
        raise CannotRun("The MCP SDK is not installed.", hint)
    from factoryops.mcp_server import server

    server.run()


def _welcome(home: Home, url: str) -> None:
    secrets = home.secrets.read()
    say("\nFactoryOps is ready at ", (f"{url}/admin/", "bold"))
    if variables.switch("BEHIND_PROXY"):
        host = next(iter(variables.names("ALLOWED_HOSTS")), "HOST")
        say(f"That address is for your proxy. In a browser, open https://{host}/admin/")
    if secrets.get("admin_password_shown") is False:
        say(f"Log in as {secrets['admin_name']} with the password {secrets['admin_password']}")
        home.secrets.update(admin_password_shown=True)
    elif "admin_name" in secrets:
        say(f"The first password of {secrets['admin_name']} is in {home.secrets.path}")


def _stay() -> None:
    say("Ctrl-C stops it.")
    threading.Event().wait()


@contextmanager
def _until_signalled() -> Iterator[None]:
    def stop(_signal: int, _frame: object) -> NoReturn:
        # A second signal must not cut the cleaning up short.
        for ending in _ENDINGS:
            signal.signal(ending, signal.SIG_IGN)
        raise _AskedToStop

    for ending in _ENDINGS:
        is_nohup = ending == signal.SIGHUP and signal.getsignal(ending) == signal.SIG_IGN
        if not is_nohup:
            signal.signal(ending, stop)
    with suppress(_AskedToStop):
        yield
