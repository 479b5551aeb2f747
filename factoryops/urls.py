from django.contrib import admin
from django.db import Error as DatabaseError
from django.http import HttpRequest, JsonResponse
from django.urls import include, path, re_path
from django.views.generic import RedirectView
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerView
from rest_framework.routers import SimpleRouter

from accounts.admin.accounts import change_own_password
from accounts.api.events import EventViews
from accounts.api.subscriptions import SubscriptionViews
from accounts.api.tokens import TokenViews
from accounts.web import login
from accounts.web.problems import no_such_route
from factoryops.console.views import front_page
from factoryops.metrics import MetricsView
from queues.api.entries import EntryViews
from queues.api.queues import QueueViews, RepositoryQueueViews
from queues.api.reservations import ReservationViews
from queues.services import health
from registry import webhooks
from registry.api.areas import AreaViews
from registry.api.maintainers import MaintainerViews
from registry.api.owner_rows import OwnerRowViews
from registry.api.owners import RepositoryOwnerViews
from registry.api.repositories import RepositoryViews
from registry.api.sweeps import FindingViews, SweepViews
from registry.models import NAME_PATTERN
from workitems import contracts
from workitems.api.views import WorkItemViews

admin.site.site_header = admin.site.site_title = "FactoryOps"
admin.site.index_title = "Home"
admin.site.site_url = None

api = SimpleRouter()
api.register("repositories", RepositoryViews)
api.register("repositories", RepositoryQueueViews, basename="repository-queue")
api.register("repositories", RepositoryOwnerViews, basename="repository-owners")
api.register("queues", QueueViews)
api.register("entries", EntryViews)
api.register("reservations", ReservationViews)
api.register("work-items", WorkItemViews)
api.register("maintainers", MaintainerViews)
api.register("areas", AreaViews)
api.register("owner-rows", OwnerRowViews)
api.register("findings", FindingViews)
api.register("sweeps", SweepViews)
api.register("events", EventViews)
api.register("subscriptions", SubscriptionViews)
api.register("tokens", TokenViews)


def healthz(request: HttpRequest) -> JsonResponse:
    try:
        silent = health.silent_parts()
    except DatabaseError:
        silent = ["database"]
    return JsonResponse({"ok": not silent, "silent": silent}, status=503 if silent else 200)


urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("healthz", healthz),
    path("metrics", MetricsView.as_view()),
    re_path(f"^hooks/(?P<name>{NAME_PATTERN})/?$", webhooks.receive),
    path("admin/", admin.site.admin_view(front_page)),
    path("admin/password_change/", admin.site.admin_view(change_own_password)),
    path("admin/login/", login.login_page),
    path("admin/sign-on/", login.begin_sign_on, name="sign_on"),
    path("admin/sign-on/done/", login.finish_sign_on, name="signed_on"),
    path("admin/", admin.site.urls),
    path("api/v1/schema/", SpectacularJSONAPIView.as_view(), name="schema"),
    path("api/v1/docs/", SpectacularSwaggerView.as_view()),
    path("api/v1/schema/contract/", lambda request: JsonResponse(contracts.json_schema())),
    path("api/v1/", include(api.urls)),
    re_path("^api/", no_such_route),
]
