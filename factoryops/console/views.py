from django.contrib import admin
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse

from accounts.models import Role
from accounts.web.acting_admin import has_role
from factoryops.console import attention
from queues.models import Queue
from queues.services import health
from queues.states import LIVE
from registry.models import Repository

_MOST_QUEUES = 20


def front_page(request: HttpRequest) -> HttpResponse:
    silent = health.silent_parts()
    queues = Queue.objects.filter(target__repository__removed_at=None)
    busy = queues.annotate(live=Count("entries", filter=Q(entries__state__in=LIVE)))
    context = {
        "title": "Does anything need me?",
        "parts": [(name, name not in silent) for name in health.PARTS],
        "silent": silent,
        "matters": attention.items(),
        "queues": busy.select_related("target__repository").order_by("-live", "pk")[:_MOST_QUEUES],
        "can_add": has_role(request, Role.ADMIN),
        "has_repository": Repository.objects.present().exists(),
    }
    return admin.site.index(request, context)
