"""The API's routes."""

from django.test import Client

from tests.support.work import contract

# For each POST: the least role that may use it, and a body that is in order.
POSTS = {
    "entries/": ("agent", {"repository": "plain", "branch": "docs"}),
    "entries/{id}/cancel/": ("agent", {}),
    "entries/{id}/retry/": ("agent", {}),
    "entries/{id}/revert/": ("agent", {"reason": "x"}),
    "entries/{id}/prioritize/": ("dispatcher", {"priority": 1}),
    "entries/{id}/approve/": ("admin", {}),
    "areas/": ("admin", {"repository": "plain", "name": "new"}),
    "areas/{id}/edit/": ("admin", {}),
    "areas/{id}/end/": ("admin", {}),
    "findings/{id}/snooze/": ("admin", {}),
    "maintainers/": ("admin", {"handle": "new"}),
    "maintainers/{handle}/away/": ("admin", {"days": 1}),
    "maintainers/{handle}/edit/": ("admin", {}),
    "maintainers/{handle}/heartbeat/": ("admin", {}),
    "maintainers/{handle}/reinstate/": ("admin", {}),
    "maintainers/{handle}/retire/": ("admin", {"reason": "x"}),
    "maintainers/{handle}/vouch/": ("admin", {}),
    "owner-rows/": ("admin", {"maintainer": "agent"}),
    "owner-rows/{id}/confirm/": ("admin", {}),
    "owner-rows/{id}/end/": ("admin", {}),
    "owner-rows/{id}/reassign/": ("admin", {"successor": "agent"}),
    "subscriptions/": ("admin", {"url": "http://hooks.invalid/"}),
    "subscriptions/{id}/remove/": ("admin", {}),
    "repositories/{name}/repair/": ("admin", {"reason": "x"}),
    "sweeps/": ("admin", {"kind": "rot"}),
    "repositories/{name}/owners-import/": ("admin", {}),
    "repositories/{name}/owners-patch/": ("admin", {}),
    "repositories/": ("admin", {"name": "new", "url": "/remote"}),
    "repositories/{name}/doctor/": ("admin", {}),
    "repositories/{name}/forge/": ("admin", {"kind": "gitea", "secret": "x"}),
    "repositories/{name}/forge-allow/": ("admin", {"bot": "coder"}),
    "repositories/{name}/forge-disallow/": ("admin", {"bot": "coder"}),
    "repositories/{name}/forge-disconnect/": ("admin", {}),
    "repositories/{name}/identity/": ("admin", {"committer": "Queue <q@example.com>"}),
    "repositories/{name}/remove/": ("admin", {}),
    "repositories/{name}/secrets/": ("admin", {"name": "TOKEN", "value": "x" * 8}),
    "repositories/{name}/secrets-remove/": ("admin", {"name": "TOKEN"}),
    "repositories/{name}/shadow/": ("admin", {"shadow": True}),
    "repositories/{name}/pause/": ("admin", {"reason": "x"}),
    "repositories/{name}/resume/": ("admin", {}),
    "repositories/{name}/targets/": ("admin", {"branch": "docs"}),
    "repositories/{name}/url/": ("admin", {"url": "/remote"}),
    "reservations/": (
        "agent",
        {"repository": "plain", "namespace": "migrations", "type": "number"},
    ),
    "reservations/{id}/renew/": ("agent", {}),
    "reservations/{id}/release/": ("agent", {}),
    "tokens/": ("admin", {"name": "me", "role": "admin"}),
    "tokens/{id}/revoke/": ("admin", {}),
    "work-items/": ("dispatcher", {"repository": "plain", "contract": contract("T-2")}),
    "work-items/claim/": ("agent", {"repository": "plain"}),
    "work-items/{id}/dispatch/": ("dispatcher", {}),
    "work-items/{id}/claim/": ("agent", {}),
    "work-items/{id}/renew/": ("agent", {"fence": 1}),
    "work-items/{id}/release/": ("agent", {"fence": 1}),
    "work-items/{id}/block/": ("agent", {"fence": 1, "state": "STUCK"}),
    "work-items/{id}/callbacks/": ("agent", {"fence": 1, "sequence": 1, "kind": "x"}),
    "work-items/{id}/end-lease/": ("admin", {"reason": "x"}),
    "work-items/{id}/reopen/": ("dispatcher", {}),
    "work-items/{id}/cancel/": ("dispatcher", {}),
}


def routes(method):
    paths = Client().get("/api/v1/schema/").json()["paths"]
    return [path.removeprefix("/api/v1/") for path, methods in paths.items() if method in methods]
