"""Give a repeated POST its first answer. That answer commits together with the request's effect."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models.functions import Now
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.encoders import JSONEncoder

from accounts import encryption
from accounts.errors import Malformed, Refusal
from accounts.models import Answer, Token

KEPT_FOR = timedelta(days=7)


@dataclass(frozen=True)
class KeyedRequest:
    token: Token
    key: str
    digest: str

    @classmethod
    def of(cls, request: Request, token: Token) -> "KeyedRequest | None":
        key = request.headers.get("Idempotency-Key")
        if key is None:
            return None
        # The standard writes it in quotes, and most clients do not.
        key = key.removeprefix('"').removesuffix('"')
        if not (0 < len(key) <= 255 and key.isprintable()):
            raise Malformed("An Idempotency-Key has 1 to 255 printable characters.")
        # With the token's rights, so that a weaker token cannot read a stronger one's answer.
        asked = [request.path, request.data, token.role_now, token.repositories]
        digest = hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()
        return cls(token, key, digest)

    def earlier_answer(self) -> Response | None:
        answer = Answer.objects.filter(user=self.token.user, key=self.key).first()
        return self._repeat(answer) if answer else None

    @transaction.atomic
    def answer(self, act: Callable[[], Response | Refusal]) -> Response | Refusal:
        # A twin request waits on this row's unique index until the first one commits.
        answer, is_first = Answer.objects.get_or_create(
            user=self.token.user, key=self.key, defaults={"request_digest": self.digest}
        )
        if not is_first:
            return self._repeat(answer)
        if isinstance(response := act(), Refusal):
            answer.delete()
            return response
        answer.status = response.status_code
        answer.body = encryption.encrypt(json.dumps(response.data, cls=JSONEncoder))
        answer.save(update_fields=["status", "body"])
        return response

    def _repeat(self, answer: Answer) -> Response:
        if answer.request_digest != self.digest:
            raise Refusal(
                "This Idempotency-Key was first used for a different request.",
                "Use a new key for each new request.",
                code="idempotency_key_reused",
            )
        body = json.loads(encryption.decrypt(answer.body))
        return Response(body, answer.status, headers={"Idempotent-Replayed": "true"})


def forget_old_answers() -> None:
    Answer.objects.filter(created_at__lt=Now() - KEPT_FOR).delete()
