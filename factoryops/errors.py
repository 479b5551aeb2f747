from collections.abc import Mapping


class CannotRun(Exception):
    """Why a command or an API call could not be carried out, and what to do about it."""

    def __init__(
        self,
        message: str,
        hint: str = "",
        code: str = "cannot_run",
        *,
        retryable: bool = False,
        details: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(message)
        self.hint = hint
        self.code = code
        self.retryable = retryable
        # The API's whole answer, where there was one.
        self.details = details or {}


class ServerWarning(UserWarning):
    """The server answered, but ignored or doubted a part of the request."""
