"""The demo, scene by scene. Everything that it shows is what git, the tool or the API said."""

import os
import time
from collections.abc import Sequence

from rich.live import Live

from factoryops.cli import display
from factoryops.cli.output import console, print_findings, say
from factoryops.demo.features import (
    APP,
    BAD,
    CODE_ONLY,
    FEATURES,
    RENAME,
    WITH_MIGRATIONS,
    Feature,
)
from factoryops.demo.ownership_scene import sweep_and_retire
from factoryops.demo.shop import Shop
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

    _heading("1. A small web shop, with a database, translations, a changelog and tests")
    shop = Shop(home.path)
    say(f"Installing drizzle-kit in {shop.clone}")
    shop.create()

    _heading(f"2. {len(FEATURES)} agents each build a feature, starting from the same main")
    for feature in FEATURES:
        made = ", ".join(shop.build(feature))
        note = f", with {made}" if made else f", and its {shop.test()}" if feature is BAD else ""
        say(f"{feature.agent} pushes {feature.branch}: {feature.summary}{note}")

    first, second = (feature.branch for feature in FEATURES[:2])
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
        say("\nThe two with migrations are submitted together.")
        entries = _land(admin, WITH_MIGRATIONS)
        say("\nThen the other four, which started from the same old main.")
        entries += _land(admin, CODE_ONLY)
        report = admin.queues.report("shop")

    _heading(
        f"5. {BAD.branch} passed alone, but {RENAME.branch} took away a function that it calls"
    )
    for entry in entries:
        if entry["reason"]:
            say(f"{entry['submitter']} is told:")
            print_findings([entry["reason"]])

    _heading("6. What was merged and renumbered")
    # The rejection has just been shown.
    display.print_report({**report, "rejections": []})

    _heading("7. Main, which nobody has had to repair")
    shop.pull_main()
    say((f"{APP}:\n", "bold"), (shop.clone / APP).read_text())
    generated = shop.kit("generate")
    for name, said in (
        ("Migrations", ", ".join(shop.migrations())),
        ("drizzle-kit generate", generated),
        ("drizzle-kit check", shop.kit("check")),
        ("Tests", shop.test()),
    ):
        say((f"{name + ':':22}", "bold"), said)
    expected = ["rejected" if feature is BAD else "landed" for feature in FEATURES]
    is_right = [entry["state"] for entry in entries] == expected
    is_right &= "No schema changes" in generated

    _heading("8. Ownership decays")
    with Api.of_stack(home) as admin:
        is_right &= sweep_and_retire(admin)
    if not is_right:
        say((f"That is not how the demo should end. See the logs in {home.path}.", "bold red"))
    return is_right


def _land(admin: Api, features: Sequence[Feature]) -> list[Entry]:
    for feature in features:
        token = admin.tokens.create(feature.agent, "agent", repositories=["shop"])
        with Api(admin.url, token["token"]) as agent:
            agent.entries.submit("shop", feature.branch)
    return _watch(admin, len(features))


def _watch(api: Api, latest: int) -> list[Entry]:
    screen, deadline = console(), time.monotonic() + _PATIENCE_SECONDS
    shown: dict[int, str] = {}
    with Live(console=screen, auto_refresh=False, transient=not screen.is_terminal) as live:
        while True:
            entries = api.entries.page(limit=latest)["results"][::-1]
            live.update(display.entries_table(entries), refresh=True)
            for entry in entries:
                if not screen.is_terminal and shown.get(entry["id"]) != entry["state"]:
                    shown[entry["id"]] = entry["state"]
                    display.print_progress(entry)
            is_over = all(entry["ended_at"] or entry["state"] == "waiting" for entry in entries)
            if is_over or time.monotonic() > deadline:
                return entries
            time.sleep(0.3 if screen.is_terminal else 1.5)


def _heading(text: str) -> None:
    say((f"\n{text}", "bold cyan"))
