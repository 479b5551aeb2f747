import ipaddress

from django.http import HttpRequest


def client_address(request: HttpRequest) -> str | None:
    """The last forwarded address is the one that our proxy saw. The client wrote any others."""
    last = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()
    try:
        return str(ipaddress.ip_address(last))
    except ValueError:
        return request.META.get("REMOTE_ADDR")
