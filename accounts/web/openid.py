"""Single sign-on's exchange with the provider, by Authlib. It is imported when first used."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations import base_client
from authlib.integrations.httpx_client import OAuth2Client
from django.conf import settings
from django.http import HttpRequest
from django.utils.crypto import constant_time_compare
from joserfc.errors import JoseError

from accounts.errors import NotAllowed, TryLater

logger = logging.getLogger(__name__)

_TIME_LIMIT_SECONDS = 10
_BEGUN = "sign_on"


class _Client(base_client.OAuth2Mixin[Any], base_client.OpenIDMixin, base_client.BaseApp[Any]):
    """Authlib's own for Django needs `requests`, which DRF would then load into every process."""

    client_cls = OAuth2Client


def address_to_visit(request: HttpRequest, back_to: str) -> str:
    with _as_refusals():
        begun = _client().create_authorization_url(back_to)
    address = str(begun.pop("url"))
    request.session[_BEGUN] = begun | {"redirect_uri": back_to}
    return address


def verified_claims(request: HttpRequest) -> dict[str, Any]:
    """Authlib checks the ID token's signature, issuer, audience, time and nonce."""
    begun, given = request.session.pop(_BEGUN, None), settings.FACTORYOPS_OIDC
    if not (begun and constant_time_compare(begun["state"], request.GET.get("state", ""))):
        raise NotAllowed("That sign-on has been used, or was begun elsewhere.", "Try again.")
    if not (code := request.GET.get("code")):
        raise _failure(request.GET.get("error"))
    with _as_refusals():
        client = _client()
        token = client.fetch_access_token(
            begun["redirect_uri"], code=code, code_verifier=begun["code_verifier"]
        )
        for_us: Any = {"aud": {"essential": True, "values": [given["client_id"]]}}
        if not (claims := client.parse_id_token(token, begun["nonce"], for_us)):
            raise _failure("no_id_token")
        # Many providers keep the ID token small.
        is_whole = {"email", given["name_claim"], given["groups_claim"]} <= claims.keys()
        if is_whole or "userinfo_endpoint" not in client.server_metadata:
            return dict(claims)
        return {**client.userinfo(token={**token, "userinfo": claims}), **claims}


def _client() -> _Client:
    """A new one each time, so that a provider's new keys or addresses need no restart."""
    given = settings.FACTORYOPS_OIDC
    return _Client(
        base_client.FrameworkIntegration("provider"),
        client_id=given["client_id"],
        client_secret=given["client_secret"],
        server_metadata_url=f"{given['issuer']}/.well-known/openid-configuration",
        client_kwargs={
            "scope": " ".join(given["scopes"]),
            "code_challenge_method": "S256",
            "timeout": _TIME_LIMIT_SECONDS,
        },
    )


@contextmanager
def _as_refusals() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError) as error:
        logger.warning("Single sign-on failed: %s", error)
        raise _failure(error.error) from None
    except (httpx2.HTTPError, ValueError) as error:
        logger.warning("The OpenID provider gave no usable answer: %s", error)
        raise TryLater("The provider gave no usable answer.", "Passwords still work.") from None


def _failure(code: str | None) -> NotAllowed:
    # Only what looks like a code is shown, since it may have come in a link.
    why = f" ({code})" if re.fullmatch(r"[a-z_]{1,40}", code or "") else ""
    return NotAllowed(f"Single sign-on did not succeed{why}.", "Try again.")
