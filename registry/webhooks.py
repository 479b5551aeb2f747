"""Take a forge's webhooks. One only says that the forge is worth asking now."""

import hashlib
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
from registry.remotes.forges.types import Webhook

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
    if link is None or (webhook := _read(request, link)) is None:
        return _answer(403, "The signature is wrong, or no forge is connected under this name.")
    details = {"forge_id": webhook.delivery_id, "event": webhook.event}
    with transaction.atomic():
        digest = hashlib.sha256(request.body).hexdigest()
        _delivery, is_new = link.deliveries.get_or_create(digest=digest, defaults=details)
        if is_new:
            forge_links.poll_soon(link.repository_id)
    return _answer(202, "Taken.") if is_new else _answer(200, "It had been taken before.")


def forget_old_deliveries() -> None:
    Delivery.objects.filter(received_at__lt=Now() - KEPT_FOR).delete()


def _read(request: HttpRequest, link: ForgeLink) -> Webhook | None:
    try:
        secret = encryption.decrypt(link.encrypted_webhook_secret)
    except encryption.Undecryptable:
        return None
    return link.forge_class.read_webhook(request.headers, request.body, secret)


def _answer(status: int, detail: str) -> JsonResponse:
    return JsonResponse({"detail": detail}, status=status)
