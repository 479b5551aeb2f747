"""Read requests strictly: a misspelt field is an error, not a default."""

from collections.abc import Mapping
from typing import IO, Any

from rest_framework import serializers
from rest_framework.exceptions import ParseError
from rest_framework.parsers import JSONParser

from accounts import leaks
from accounts.errors import did_you_mean
from accounts.jsontext import BadJson, parse_json

LONGEST_TTL = 86_400


class Parser(JSONParser):
    def parse(
        self,
        stream: IO[Any],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> Any:
        try:
            return parse_json(stream.read())
        except BadJson as error:
            raise ParseError(f"The body cannot be read. {error}") from None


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
        for name, value in parsed.validated_data.items():
            leaks.check_field(name, value)
        return dict(parsed.validated_data)


class ReasonInput(Input):
    reason = serializers.CharField(max_length=2000, default="", allow_blank=True)


class ReasonSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    message = serializers.CharField()
    hint = serializers.CharField()


def ttl_field() -> serializers.FloatField:
    return serializers.FloatField(
        min_value=1, max_value=LONGEST_TTL, required=False, help_text="In seconds."
    )


def names_field(help_text: str) -> serializers.ListField:
    names = serializers.CharField(max_length=255)
    return serializers.ListField(child=names, max_length=500, required=False, help_text=help_text)
