"""Take a forge's webhooks. One only says that the forge is worth asking now."""

import hashlib
import hmac
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models.functions import Now
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from accounts import encryption
from registry import forge_links
from registry.models import Delivery, ForgeLink

KEPT_FOR = timedelta(days=30)


@csrf_exempt
@require_POST
def receive(request: HttpRequest, name: str) -> JsonResponse:
    length, most = request.headers.get("Content-Length", ""), settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    if not (length.isascii() and length.isdigit()):
        return _answer(411, "Send the body with a Content-Length.")
    if len(length) > 10 or int(length) > most:
        return _answer(413, f"A body may have at most {most} bytes. Polling makes up for this one.")
    link = ForgeLink.objects.filter(repository__name=name).first()
    # One answer for both, so that it tells nobody which repositories there are.
    if link is None or not _is_signed(request, link):
        return _answer(403, "The signature is wrong, or no forge is connected under this name.")
    told = {
        "forge_id": _header(request, "X-GitHub-Delivery"),
        "event": _header(request, "X-GitHub-Event"),
    }
    with transaction.atomic():
        digest = hashlib.sha256(request.body).hexdigest()
        _delivery, is_new = link.deliveries.get_or_create(digest=digest, defaults=told)
        if is_new:
            forge_links.poll_soon(link.repository_id)
    return _answer(202, "Taken.") if is_new else _answer(200, "It had been taken before.")


def forget_old_deliveries() -> None:
    Delivery.objects.filter(received_at__lt=Now() - KEPT_FOR).delete()


def _is_signed(request: HttpRequest, link: ForgeLink) -> bool:
    """Gitea sends GitHub's headers too."""
    try:
        key = encryption.decrypt(link.encrypted_webhook_secret).encode()
    except encryption.Undecryptable:
        return False
    expected = f"sha256={hmac.digest(key, request.body, 'sha256').hex()}"
    return hmac.compare_digest(expected, _header(request, "X-Hub-Signature-256"))


def _header(request: HttpRequest, name: str) -> str:
    return "".join(c for c in request.headers.get(name, "")[:100] if " " <= c <= "~")


def _answer(status: int, detail: str) -> JsonResponse:
    return JsonResponse({"detail": detail}, status=status)
