"""Verify a broker's certificate and name. kombu checks no name, and for Redis nothing."""

import ssl
from typing import Any
from urllib.parse import parse_qsl, urlencode

from kombu import Connection

from factoryops.errors import CannotRun

_HINT = (
    "Name the certificate of its authority in FACTORYOPS_BROKER_CA_FILE, and give the URL the host "
    "name that its own certificate has."
)


def celery_options(urls: str, ca_file: str) -> dict[str, Any]:
    """`urls` may list several brokers, parted by semicolons."""
    options: dict[str, Any] = {
        "broker_url": ";".join(_verified_redis(url, ca_file) for url in urls.split(";"))
    }
    if urls.lower().startswith("amqps://"):
        # kombu puts the URL's host in place of None.
        verified = {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": None}
        options["broker_use_ssl"] = verified | {"ca_certs": ca_file or None}
    return options


def require_trusted(broker: Connection, ca_file: str) -> None:
    """Workers would try for ever. A broker that is only down is left to them."""
    if not broker.ssl:
        return
    try:
        ssl.create_default_context(cafile=ca_file or None)
    except OSError as error:
        problem = f"FACTORYOPS_BROKER_CA_FILE must name a file of PEM certificates: {error}"
        raise CannotRun(problem) from None
    try:
        broker.ensure_connection(max_retries=0)
    except Exception as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise CannotRun(f"The broker's certificate is not trusted: {error}", _HINT) from None


def _verified_redis(url: str, ca_file: str) -> str:
    """In the URL, because any `ssl_` key there makes kombu drop all of `broker_use_ssl`."""
    if not url.lower().startswith("rediss://"):
        return url
    address, _, query = url.partition("?")
    defaults = {"ssl_cert_reqs": "required"} | ({"ssl_ca_certs": ca_file} if ca_file else {})
    keys = defaults | dict(parse_qsl(query))
    is_waived = keys["ssl_cert_reqs"] in ("none", "CERT_NONE")
    return f"{address}?{urlencode({'ssl_check_hostname': not is_waived} | keys)}"
