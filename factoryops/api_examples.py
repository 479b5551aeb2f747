"""Examples for the OpenAPI document. A test plays the requests, in order, against the API."""

from typing import Any

_CONTRACT = {
    "task_id": "DEV-12",
    "intent": "Add coupons to the checkout",
    "forbidden_change_scope": {"paths": ["src/auth/**"]},
    "terminal_gap_states": ["SPEC_UNCLEAR"],
}
REQUESTS: dict[str, dict[str, Any]] = {
    "repositories/": {"name": "shop", "url": "git@example.invalid:team/shop.git"},
    "tokens/": {"name": "agent-7", "role": "agent", "repositories": ["shop"]},
    "work-items/": {"repository": "shop", "contract": _CONTRACT},
    "work-items/{id}/dispatch/": {"payload": {"notes": "Percentages only"}},
    "work-items/claim/": {"repository": "shop", "ttl": 600},
    "work-items/{id}/renew/": {"fence": 1, "ttl": 600},
    "work-items/{id}/callbacks/": {
        "fence": 1,
        "sequence": 1,
        "kind": "progress",
        "payload": {"branch": "add-coupons"},
    },
    "work-items/{id}/block/": {"fence": 1, "state": "SPEC_UNCLEAR", "detail": "Do coupons stack?"},
    "work-items/{id}/reopen/": {"reason": "They do not"},
    "work-items/{id}/claim/": {"ttl": 600},
    "reservations/": {"repository": "shop", "namespace": "migrations", "type": "number"},
    "entries/": {"repository": "shop", "branch": "add-coupons", "work_item": 1, "fence": 2},
    "entries/{id}/prioritize/": {"priority": 5},
    "repositories/{name}/pause/": {"lane": "migrations", "reason": "The database is being moved"},
    "repositories/{name}/resume/": {"lane": "migrations"},
    "entries/{id}/cancel/": {"reason": "It was the wrong branch"},
    "maintainers/{handle}/retire/": {"reason": "Its run is over"},
    "subscriptions/": {"url": "https://example.invalid/hooks/factoryops"},
}
# By schema and field. Viewers put whole answers together from these.
_FIELDS: dict[str, dict[str, Any]] = {
    "Entry": {
        "id": 12,
        "repository": "shop",
        "target": "main",
        "branch": "add-coupons",
        "lanes": ["drizzle"],
        "position": 2,
        "submitter": "agent-7",
        "priority": 0,
    },
    "Allocation": {"namespace": "drizzle", "old": "0007_coupons", "new": "0009_coupons"},
    "Reason": {"code": "paused", "message": "The database is being moved.", "hint": ""},
    "Proof": {"namespace": "drizzle", "status": "passed"},
    "Claim": {"work_item": 1, "fence": 2, "task_id": "DEV-12", "contract": _CONTRACT},
    "Reservation": {"value": "030", "final": False, "namespace": "migrations"},
    "Event": {"actor": "agent-7", "action": "entry.submitted", "subject": "entry:12"},
}


def add_examples(result: dict[str, Any], **_details: Any) -> dict[str, Any]:
    for route, body in REQUESTS.items():
        operation = result["paths"][f"/api/v1/{route}"]["post"]
        operation["requestBody"]["content"]["application/json"]["example"] = body
    for name, fields in _FIELDS.items():
        for field, value in fields.items():
            result["components"]["schemas"][name]["properties"][field]["example"] = value
    return result
