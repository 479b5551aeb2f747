"""Why a request was refused. The API, the admin and the command line all show these."""

import difflib
from collections.abc import Iterable


class Refusal(Exception):
    status = 422
    code = "invalid"
    retryable = False

    def __init__(
        self,
        message: str,
        hint: str = "",
        *,
        code: str = "",
        retryable: bool = False,
        **more: object,
    ) -> None:
        super().__init__(message)
        self.hint = hint
        self.code = code or self.code
        self.retryable = retryable or self.retryable
        # Further members of the API's answer.
        self.more = more


class Malformed(Refusal):
    status = 400


class NotAllowed(Refusal):
    status = 403
    code = "forbidden"


class NotFound(Refusal):
    status = 404
    code = "not_found"


class Conflict(Refusal):
    status = 409
    code = "conflict"


class LengthRequired(Refusal):
    status = 411
    code = "length_required"


class TryLater(Refusal):
    status = 503
    code = "unavailable"
    retryable = True


def did_you_mean(word: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word[:200], list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
