"""A remote's address and its secret, kept apart so that only git sees both."""

import base64
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote, urlsplit

_SCHEMES = ("file", "git", "http", "https", "ssh")
_SCP_STYLE = re.compile(r"(?:\w[\w.+-]*@)?(?:\w[\w.-]*|\[[0-9a-fA-F:]+\]):(?!:)[^-].*")
_HELPER = (
    '!answer() { test "$1" = get && printf "username=%s\\npassword=%s\\n" '
    '"$REMOTE_USERNAME" "$REMOTE_PASSWORD"; }; answer'
)


class InvalidRemote(ValueError):
    """The text is no address that FactoryOps will hand to git. It never repeats the text."""


@dataclass(frozen=True)
class Remote:
    url: str
    # "user:password" as it stood in the URL, percent-encoded.
    credential: str = field(default="", repr=False)
    # Gives a credential that may be short-lived, and so is asked for at each use.
    borrow: Callable[[], str] | None = field(default=None, repr=False, compare=False)

    def ready(self) -> "Remote":
        return Remote(self.url, self.borrow()) if self.borrow else self

    @classmethod
    def parse(cls, address: str) -> "Remote":
        if not address.isprintable() or not unquote(address).isprintable():
            raise InvalidRemote("The URL holds a control character.")
        if address.startswith("/"):
            return cls(address)
        if "://" not in address:
            if _SCP_STYLE.fullmatch(address) and not re.match(r"[^/@]*:[^/]*@", address):
                return cls(address)
            raise InvalidRemote("Give an https:// or ssh:// URL, user@host:path, or a full path.")
        try:
            parts = urlsplit(address)
            parts.port  # noqa: B018 (reading it validates it)
        except ValueError:
            raise InvalidRemote(
                "The URL's host or port is malformed. Percent-encode any password in it."
            ) from None
        credential, _, host = parts.netloc.rpartition("@")
        if parts.scheme not in _SCHEMES:
            raise InvalidRemote(f"The URL's scheme must be one of: {', '.join(_SCHEMES)}.")
        if parts.query or parts.fragment or parts.netloc.startswith("-") or host.startswith("-"):
            raise InvalidRemote("The URL may not have a query, a fragment or a host like -x.")
        if parts.scheme in ("http", "https"):
            return cls(parts._replace(netloc=host).geturl(), credential)
        if parts.password is not None:
            raise InvalidRemote("Only an HTTP(S) URL can hold a password. For SSH, use a key.")
        return cls(address)

    def environment(self, *settings: tuple[str, str]) -> dict[str, str]:
        """Variables that let git authenticate, with the secret in no argument list or file."""
        variables = {"GIT_ALLOW_PROTOCOL": ":".join(_SCHEMES), "SSH_ASKPASS_REQUIRE": "never"}
        if self.credential:
            username, password = self._login()
            variables |= {"REMOTE_USERNAME": username, "REMOTE_PASSWORD": password}
            # The empty value drops the machine's helpers, which would store the secret.
            settings += (("credential.helper", ""), (f"credential.{self._origin}.helper", _HELPER))
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        for number, (key, value) in enumerate(settings, first):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return variables | {"GIT_CONFIG_COUNT": str(first + len(settings))}

    def beside(self, address: str) -> "Remote":
        """Another that this one's files name. Only one on the same server gets the credential."""
        other = Remote.parse(address)
        if other._is_local and not self._is_local:
            raise InvalidRemote("A repository on a server cannot name a folder of this machine.")
        is_shared = other._origin == self._origin and not other.credential
        return replace(self, url=other.url) if is_shared else other

    def redact(self, text: str) -> str:
        if self.credential:
            username, password = self._login()
            secret = password or username
            header = base64.b64encode(f"{username}:{password}".encode()).decode()
            for spelling in (header, self.credential, quote(secret, safe=""), secret):
                text = text.replace(spelling, "***")
        return re.sub(r"(https?://)[^/@\s]+@", r"\1***@", text)

    @property
    def _is_local(self) -> bool:
        return self.url.lower().startswith(("/", "file://"))

    @property
    def _origin(self) -> str:
        return "/".join(self.url.split("/")[:3])

    def _login(self) -> tuple[str, str]:
        username, _, password = self.credential.partition(":")
        return unquote(username), unquote(password)
