"""Secrets at rest, under a key derived from the service's secret key."""

import base64

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.utils.crypto import salted_hmac


class Undecryptable(Exception):
    """It was stored under another secret key."""


def encrypt(text: str) -> str:
    return _cipher().encrypt(text.encode()).decode()


def decrypt(stored: str) -> str:
    try:
        return _cipher().decrypt(stored).decode()
    except InvalidToken:
        raise Undecryptable from None


def _cipher() -> Fernet:
    key = salted_hmac("accounts.encryption", "", settings.SECRET_KEY, algorithm="sha256")
    return Fernet(base64.urlsafe_b64encode(key.digest()))
