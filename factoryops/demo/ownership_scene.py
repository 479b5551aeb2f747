"""The demo's last scene: an owner who has gone quiet, and an agent that is retired."""

from factoryops.cli import ownership_display
from factoryops.cli.output import print_findings, say
from factoryops.demo.shop import QUIET_OWNER, RETIREE, SUCCESSOR
from factoryops.errors import CannotRun
from factoryops.sdk import Api


def sweep_and_retire(admin: Api) -> bool:
    """True if everything came out as it should."""
    admin.maintainers.add(QUIET_OWNER, aliases=[f"{QUIET_OWNER}@example.invalid"])
    admin.sweeps.run("rot")
    stale = admin.owner_rows.all(stale=True)
    print_findings(admin.findings.all(state="open", kind="owner_inactive"))

    say(f"\n{RETIREE} claims a task, holds the migration folder, and is never heard of again.")
    task = {"task_id": "SHOP-7", "intent": "Add gift cards"}
    item = admin.work_items.import_contract("shop", task)["id"]
    admin.work_items.dispatch(item)
    with Api(admin.url, admin.tokens.create(RETIREE, "agent")["token"]) as agent:
        agent.work_items.claim(item)
        agent.reservations.reserve("shop", "drizzle", "hold")
        ownership_display.print_impact(admin.maintainers.impact(RETIREE, successor=SUCCESSOR))
        why = "Its machine is gone."
        retired = admin.maintainers.retire(RETIREE, reason=why, successor=SUCCESSOR, force=True)
        ownership_display.print_maintainer(retired)
        try:
            agent.entries.page()
            is_locked_out = False
        except CannotRun as refusal:
            say(f"{RETIREE} is told: {refusal}")
            is_locked_out = True
    state = admin.work_items.get(item)["state"]
    say(f"{task['task_id']} is {state} again. This patch can be queued:\n")
    say(admin.codeowners.patch("shop")["diff"])
    admin.sweeps.run("rot")
    return (
        QUIET_OWNER in [row["maintainer"] for row in stale] and is_locked_out and state == "ready"
    )
