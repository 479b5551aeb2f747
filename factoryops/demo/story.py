"""The demo, scene by scene. Everything that it shows is what git, the tool or the API said."""

import os
import time

from rich.live import Live

from factoryops.cli import display
from factoryops.cli.output import console, print_findings, say
from factoryops.demo.ownership_scene import sweep_and_retire
from factoryops.demo.shop import TASKS, Shop
from factoryops.home import Home
from factoryops.sdk import Api
from factoryops.sdk.entries import Entry
from queues.engine.sandbox import confinement
from queues.engine.sandbox.workspace import remove_folder

_PATIENCE_SECONDS = 600


def set_the_scene(home: Home) -> Shop:
    # The demo has a home of its own, and each run starts afresh.
    for old in home.path.iterdir():
        if old.is_dir() and old.name != "installs":
            remove_folder(old)
    home.secrets.path.unlink(missing_ok=True)

    _heading("1. A Drizzle project, with one migration on main")
    shop = Shop(home.path)
    say(f"Installing drizzle-kit in {shop.clone}")
    shop.create()

    _heading(f"2. {len(TASKS)} agents each branch from main")
    for task in TASKS:
        made = ", ".join(shop.do(task)) or "no migration"
        slip = ", and leaves its snapshot out of the commit" if task.forgets_snapshot else ""
        say(f"{task.agent} pushes {task.branch}: {made}{slip}")

    first, second = (task.branch for task in TASKS[:2])
    _heading(f"3. What plain git does with {second} once {first} has landed")
    for line in shop.conflicts(first, second):
        say((line, "red"))
    _heading("4. The same branches, through FactoryOps")
    say("Starting PostgreSQL, the API, the workers and beat")
    return shop


def stack_variables() -> dict[str, str]:
    """The demo never touches a configured database or broker."""
    variables = dict.fromkeys(("FACTORYOPS_DATABASE_URL", "FACTORYOPS_BROKER_URL"), "")
    if os.environ.get("FACTORYOPS_SANDBOX") != "off" and (
        problem := confinement.bubblewrap_problem()
    ):
        say(f"The demo runs only its own code, so it goes on with no sandbox: {problem}")
        variables["FACTORYOPS_SANDBOX"] = "off"
    return variables


def land_everything(home: Home, shop: Shop) -> bool:
    """True if everything came out as it should."""
    with Api.of_stack(home) as admin:
        admin.repositories.add("shop", str(shop.remote))
        for task in TASKS:
            token = admin.tokens.create(task.agent, "agent", repositories=["shop"])
            with Api(admin.url, token["token"]) as agent:
                agent.entries.submit("shop", task.branch)
        entries = _watch(admin)
        report = admin.queues.report("shop")
    for entry in entries:
        if entry["reason"]:
            say(f"\n{entry['submitter']} is told:")
            print_findings([entry["reason"]])

    _heading("5. The report")
    display.print_report(report)

    _heading("6. What drizzle-kit says of main")
    shop.pull_main()
    say(f"Migrations: {', '.join(shop.migrations())}")
    generated = shop.kit("generate")
    say(f"generate:   {generated}\ncheck:      {shop.kit('check')}")
    expected = ["rejected" if task.forgets_snapshot else "landed" for task in TASKS]
    is_right = [entry["state"] for entry in entries] == expected
    is_right &= "No schema changes" in generated

    _heading("7. Ownership decays")
    with Api.of_stack(home) as admin:
        is_right &= sweep_and_retire(admin)
    if not is_right:
        say((f"That is not how the demo should end. See the logs in {home.path}.", "bold red"))
    return is_right


def _watch(api: Api) -> list[Entry]:
    screen, deadline = console(), time.monotonic() + _PATIENCE_SECONDS
    shown: dict[int, str] = {}
    with Live(console=screen, auto_refresh=False, transient=not screen.is_terminal) as live:
        while True:
            entries = api.entries.all()[::-1]
            live.update(display.entries_table(entries), refresh=True)
            for entry in entries:
                if not screen.is_terminal and shown.get(entry["id"]) != entry["state"]:
                    shown[entry["id"]] = entry["state"]
                    display.print_progress(entry)
            is_over = all(entry["ended_at"] or entry["state"] == "waiting" for entry in entries)
            if is_over or time.monotonic() > deadline:
                return entries
            time.sleep(0.3)


def _heading(text: str) -> None:
    say((f"\n{text}", "bold cyan"))
