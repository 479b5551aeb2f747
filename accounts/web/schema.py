"""What every route says of itself: in the OpenAPI document, and when it is asked for OPTIONS."""

from typing import Any

from rest_framework.metadata import SimpleMetadata

from accounts.codes import explanation

_TEXT = {"type": "string"}
_PROBLEM = {
    "type": "object",
    "description": "RFC 9457 problem details. Branch on `code`.",
    "required": ["type", "title", "status", "detail", "code", "hint", "retryable", "request_id"],
    "properties": {
        **dict.fromkeys(("type", "title", "detail", "code", "hint", "request_id"), _TEXT),
        "explanation": {**_TEXT, "description": "What the code means, whatever the request."},
        "status": {"type": "integer"},
        "retryable": {"type": "boolean"},
    },
    "example": {
        "type": "about:blank",
        "title": "Conflict",
        "status": 409,
        "detail": "The lease with fence 1 has expired.",
        "code": "lease_lost",
        "hint": "Stop work, or claim the item again.",
        "explanation": explanation("lease_lost"),
        "retryable": False,
        "request_id": "6f1c2a905b7e4d1f8c3a9e2b7d405f11",
    },
}
_PROBLEM_BODY = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
_ERRORS = {
    "4XX": {"description": "It was refused.", "content": _PROBLEM_BODY},
    "503": {"description": "The remote or the database did not answer.", "content": _PROBLEM_BODY},
}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat under the same key gets the first answer.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 255},
}


def add_what_routes_share(result: dict[str, Any], **_details: Any) -> dict[str, Any]:
    schemas = result["components"]["schemas"]
    for name in schemas:
        if name.endswith("Input"):
            schemas[name]["additionalProperties"] = False
    schemas["Problem"] = _PROBLEM
    for methods in result["paths"].values():
        for method, operation in methods.items():
            operation["responses"] |= _ERRORS
            if method == "post":
                operation.setdefault("parameters", []).append(_KEY)
    return result


class Options(SimpleMetadata):
    def determine_actions(self, request: Any, view: Any) -> dict[str, Any]:
        # DRF would take the answer's fields for the request's. The OpenAPI document has both.
        return {}
