"""Pages by id, so that rows added meanwhile shift nothing."""

from typing import Any

from rest_framework import serializers
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

MOST_ROWS = 500
_LARGEST_ID = 2**63 - 1


class _Window(serializers.Serializer[Any]):
    limit = serializers.IntegerField(min_value=1, default=100, help_text=f"Up to {MOST_ROWS}.")
    before = serializers.IntegerField(
        min_value=0, max_value=_LARGEST_ID, required=False, help_text="Rows older than this id."
    )
    after = serializers.IntegerField(
        min_value=0,
        max_value=_LARGEST_ID,
        required=False,
        help_text="Rows newer than this id, oldest first.",
    )


class IdPagination(BasePagination):
    next: str | None = None

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any]:
        window = _Window(data=request.query_params)
        window.is_valid(raise_exception=True)
        asked = window.validated_data
        limit = min(asked["limit"], MOST_ROWS)
        if "before" in asked:
            queryset = queryset.filter(pk__lt=asked["before"])
        if "after" in asked:
            queryset = queryset.filter(pk__gt=asked["after"])
        cursor, order = ("after", "pk") if "after" in asked else ("before", "-pk")
        rows = list(queryset.order_by(order)[: limit + 1])
        if len(rows) > limit:
            self.next = replace_query_param(
                request.build_absolute_uri(), cursor, rows[limit - 1].pk
            )
        return rows[:limit]

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.next})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        properties = {"results": schema, "next": {"type": "string", "nullable": True}}
        return {"type": "object", "required": list(properties), "properties": properties}

    def get_schema_operation_parameters(self, view: Any) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "in": "query",
                "description": field.help_text,
                "schema": {"type": "integer"},
            }
            for name, field in _Window().fields.items()
        ]
