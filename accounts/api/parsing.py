"""Read requests strictly: a misspelt field is an error, not a default."""

from collections.abc import Mapping
from typing import IO, Any

from rest_framework import serializers
from rest_framework.exceptions import ParseError
from rest_framework.parsers import JSONParser

from accounts.errors import did_you_mean


class Parser(JSONParser):
    def parse(
        self,
        stream: IO[Any],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> Any:
        try:
            return super().parse(stream, media_type, {"encoding": "utf-8-sig"})
        except RecursionError:
            raise ParseError("The JSON is nested too deeply.") from None


class Input(serializers.Serializer[Any]):
    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return super().to_internal_value(data)
        if unknown := [name for name in data if name not in self.fields][:10]:
            raise serializers.ValidationError(
                {
                    name[:100]: ["No such field." + did_you_mean(name, self.fields)]
                    for name in unknown
                }
            )
        # Many clients send null for what they leave out.
        return super().to_internal_value({k: v for k, v in data.items() if v is not None})

    @classmethod
    def read(cls, data: Any) -> dict[str, Any]:
        parsed = cls(data=data)
        parsed.is_valid(raise_exception=True)
        return dict(parsed.validated_data)


class ReasonInput(Input):
    reason = serializers.CharField(max_length=2000, default="", allow_blank=True)
