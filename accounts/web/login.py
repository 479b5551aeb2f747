"""The log-in page, and the two pages of single sign-on."""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps

from django.conf import settings
from django.contrib import admin, auth, messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.timezone import now
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from accounts import sign_on
from accounts.errors import Refusal
from accounts.web.forms import words_of

View = Callable[[HttpRequest], HttpResponse]

# The provider is asked only at a log-in, so this is how long a lost group can go unnoticed.
_SESSION_LASTS = timedelta(hours=12)
_NEXT = "after_sign_on"


def login_page(request: HttpRequest) -> HttpResponse:
    return admin.site.login(request, {"can_sign_on": bool(settings.FACTORYOPS_OIDC)})


def _sign_on_page(view: View) -> View:
    @never_cache
    @wraps(view)
    def guarded(request: HttpRequest) -> HttpResponse:
        if not settings.FACTORYOPS_OIDC:
            raise Http404
        try:
            return view(request)
        except Refusal as refusal:
            messages.error(request, words_of(refusal))
            return redirect("admin:login")

    return guarded


@require_POST
@_sign_on_page
def begin_sign_on(request: HttpRequest) -> HttpResponse:
    from accounts.web import openid

    if url_has_allowed_host_and_scheme(wanted := request.POST.get("next", ""), None):
        request.session[_NEXT] = wanted
    back_to = request.build_absolute_uri(reverse("signed_on"))
    return HttpResponseRedirect(openid.address_to_visit(request, back_to))


@require_GET
@_sign_on_page
def finish_sign_on(request: HttpRequest) -> HttpResponse:
    from accounts.web import openid

    user = sign_on.admit(openid.verified_claims(request))
    wanted = request.session.pop(_NEXT, reverse("admin:index"))
    request.is_signing_on = True  # type: ignore[attr-defined]
    auth.login(request, user, "django.contrib.auth.backends.ModelBackend")
    request.session.set_expiry(now() + _SESSION_LASTS)
    return HttpResponseRedirect(wanted)
