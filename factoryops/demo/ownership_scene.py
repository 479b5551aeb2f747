"""The demo's last scene: an owner who has gone quiet, and an agent that is retired."""

from factoryops.cli import ownership_display
from factoryops.cli.output import print_findings, say
from factoryops.client import Client
from factoryops.demo.shop import QUIET_OWNER, RETIREE, SUCCESSOR
from factoryops.errors import CannotRun


def sweep_and_retire(admin: Client) -> bool:
    """True if everything came out as it should."""
    admin.post("maintainers/", handle=QUIET_OWNER, aliases=[f"{QUIET_OWNER}@example.invalid"])
    admin.post("sweeps/", kind="rot")
    stale = admin.get("owner-rows/", stale=True)["results"]
    print_findings(admin.get("findings/", state="open", kind="owner_inactive")["results"])

    say(f"\n{RETIREE} claims a task, holds the migration folder, and is never heard of again.")
    task = {"task_id": "SHOP-7", "intent": "Add gift cards"}
    item = admin.post("work-items/", repository="shop", contract=task)["id"]
    admin.post(f"work-items/{item}/dispatch/")
    with Client(admin.url, admin.post("tokens/", name=RETIREE, role="agent")["token"]) as agent:
        agent.post(f"work-items/{item}/claim/")
        agent.post("reservations/", repository="shop", namespace="drizzle", type="hold")
        route = f"maintainers/{RETIREE}"
        ownership_display.print_impact(admin.get(f"{route}/impact/", successor=SUCCESSOR))
        why = "Its machine is gone."
        retired = admin.post(f"{route}/retire/", reason=why, successor=SUCCESSOR, force=True)
        ownership_display.print_maintainer(retired)
        try:
            agent.get("entries/")
            is_locked_out = False
        except CannotRun as refusal:
            say(f"{RETIREE} is told: {refusal}")
            is_locked_out = True
    state = admin.get(f"work-items/{item}/")["state"]
    say(f"{task['task_id']} is {state} again. This patch can be queued:\n")
    say(admin.get("repositories/shop/owners-patch/")["diff"])
    admin.post("sweeps/", kind="rot")
    return (
        QUIET_OWNER in [row["maintainer"] for row in stale] and is_locked_out and state == "ready"
    )
