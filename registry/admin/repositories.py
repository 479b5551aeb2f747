from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html, format_html_join

from accounts.models import Role
from accounts.web.acting_admin import actor_of, has_role
from accounts.web.display import link
from accounts.web.service_admin import ServiceAdmin
from registry import connections, forge_links, identities, selectors, services
from registry.models import Repository, Target
from registry.queue_backend import queue_backend
from registry.remotes.forges.kinds import FORGES


class _UrlInput(forms.TextInput):
    """Comes back after an error, but without any secret."""

    def format_value(self, value: str | None) -> str | None:
        if not value or value.startswith("/"):
            return value or None
        scheme, slashes, rest = value.partition("://") if "://" in value else ("", "", value)
        login, at, place = rest.rpartition("@")
        is_only_a_name = ":" not in login and not scheme.lower().startswith("http")
        return scheme + slashes + (login + at) * is_only_a_name + place.partition("?")[0]


class _SecretText(forms.Textarea):
    """Comes back empty after an error."""

    def format_value(self, value: Any) -> None:
        return None


def target_field() -> forms.Field:
    targets = Target.objects.filter(repository__removed_at=None).select_related("repository")
    return forms.ModelChoiceField(targets.order_by("repository__name", "pk"), empty_label=None)


class UrlForm(forms.Form):
    url = forms.CharField(
        label="URL",
        max_length=2000,
        widget=_UrlInput({"size": 60, "autocomplete": "off"}),
        help_text="A path, or an SSH or HTTPS URL. A password in it is stored encrypted, and "
        "must be typed again after an error.",
    )


class RepositoryForm(UrlForm):
    field_order = ["name"]
    name = forms.CharField(max_length=100, help_text="It can never be changed.")
    target = forms.CharField(
        max_length=255, required=False, help_text="By default, the remote's default branch."
    )
    shadow = forms.BooleanField(
        required=False, help_text="Say what would land, and write nothing to the remote."
    )

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if other := Repository.objects.filter(name__iexact=name).exclude(name=name).first():
            message = f"There is a repository {other}, and this differs from it only in case."
            raise forms.ValidationError(message)
        return name


class ForgeForm(forms.Form):
    kind = forms.ChoiceField(choices=[(kind, forge.title) for kind, forge in FORGES.items()])
    secret = forms.CharField(
        max_length=20_000,
        widget=_SecretText({"rows": 3, "cols": 60, "autocomplete": "off"}),
        help_text="A token, or a GitHub App's private key. It is stored encrypted.",
    )
    app_id = forms.RegexField(r"^[\w.]{1,100}$", label="App ID", required=False)
    api_url = forms.CharField(
        label="API URL", max_length=2000, required=False, help_text="If it is not the usual one."
    )
    project = forms.CharField(
        max_length=255, required=False, help_text="As owner/name, if the URL does not end in it."
    )
    label = forms.CharField(max_length=50, required=False, help_text="By default, land.")
    new_webhook_secret = forms.BooleanField(required=False)


class IdentityForm(forms.Form):
    committer = forms.CharField(
        max_length=255,
        required=False,
        widget=forms.TextInput({"size": 60}),
        help_text="As in Merge Queue &lt;queue@example.com&gt;. Leave it empty for the default.",
    )
    signing_key = forms.CharField(
        max_length=1000,
        required=False,
        widget=forms.TextInput({"size": 60}),
        help_text="On the server: the full path of an SSH key, or the id of a GnuPG key.",
    )


class TargetForm(forms.Form):
    repository = forms.ModelChoiceField(Repository.objects.present().order_by("name"))
    branch = forms.CharField(max_length=255)

    def clean(self) -> None:
        if not self.errors and Target.objects.filter(**self.cleaned_data).exists():
            self.add_error("branch", "That is a target already.")


@admin.register(Repository)
class RepositoryAdmin(ServiceAdmin):
    when_empty = "Add one here, or run “factoryops repo add NAME URL”."
    list_display = ("name", "url", "branches", "mode", "created_at", "removed_at")
    fields = (
        "name",
        "url",
        "credential",
        "connection",
        "commits",
        "branches",
        "mode",
        "created_at",
    )
    search_fields = ("name",)
    change_form_template = "admin/registry/repository.html"
    add_form = RepositoryForm
    add_title = "Add repository"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Repository]:
        return Repository.objects.prefetch_related("targets__queue")

    def row_page(self, request: HttpRequest, row: Repository) -> HttpResponse:
        can_change = has_role(request, Role.ADMIN) and not row.removed_at
        committer = row.committer_email and f"{row.committer_name} <{row.committer_email}>"
        identity = {"committer": committer, "signing_key": row.signing_key}
        return self.stock_page(request, row, can_change=can_change, identity=urlencode(identity))

    @admin.display(description="Targets")
    def branches(self, repository: Repository) -> str:
        targets = sorted(repository.targets.all(), key=lambda target: target.branch)
        return format_html_join(
            "", "<div>{}: {}</div>", ((t.branch, _pages_of(t)) for t in targets)
        )

    def mode(self, repository: Repository) -> str:
        return "shadow" if repository.is_shadow else "landing"

    def credential(self, repository: Repository) -> str:
        return "Stored, encrypted." if repository.encrypted_credential else "None."

    def commits(self, repository: Repository) -> str:
        return f"By {connections.identity_of(repository)}."

    @admin.display(description="Forge")
    def connection(self, repository: Repository) -> str:
        if (forge := connections.link_of(repository)) is None:
            return "None."
        bots = f"Bots that may land: {', '.join(forge.allowed_bots)}." * bool(forge.allowed_bots)
        return f"{forge}, as {forge.login}. {bots} {forge.problem}"

    def add(self, request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
        actor = actor_of(request)
        repository = services.add_repository(actor, services.verify_remote(actor, **values))
        return _set_up(request, selectors.find_target(repository, None))

    def get_urls(self) -> list[URLPattern]:
        own = [
            path(
                f"<name>/{part}/",
                self.admin_site.admin_view(view),
                name=f"registry_repository_{part}",
            )
            for part, view in (
                ("url", self.url_view),
                ("forge", self.forge_view),
                ("identity", self.identity_view),
            )
        ]
        return [*own, *super().get_urls()]

    def forge_view(self, request: HttpRequest, name: str) -> HttpResponse:
        def connect(request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
            actor = actor_of(request)
            repository = selectors.find_repository(actor, name)
            verified_forge = forge_links.verify_access(actor, repository.url, **values)
            link, secret = forge_links.connect(actor, repository, verified_forge)
            if secret is None:
                return self.done(request, "The forge is connected.", repository)
            url = request.build_absolute_uri(link.webhook_path)
            shown = {"title": "The forge is connected", "url": url, "secret": secret}
            return self.page(request, "admin/registry/webhook.html", **shown)

        _require_administrator(request)
        return self.form_page(request, "Connect a forge", ForgeForm, connect)

    def identity_view(self, request: HttpRequest, name: str) -> HttpResponse:
        def change(request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
            actor = actor_of(request)
            repository = selectors.find_repository(actor, name)
            fields = identities.verify_identity(actor, repository, **values)
            identities.set_identity(actor, repository, **fields)
            return self.done(request, "That holds for entries staged from now on.", repository)

        _require_administrator(request)
        return self.form_page(request, "Change who commits", IdentityForm, change)

    def url_view(self, request: HttpRequest, name: str) -> HttpResponse:
        def change(request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
            actor = actor_of(request)
            repository = selectors.find_repository(actor, name)
            services.set_url(actor, services.verify_new_url(actor, repository, values["url"]))
            return self.done(request, "The URL is changed.", repository)

        _require_administrator(request)
        return self.form_page(request, "Change URL", UrlForm, change)


@admin.register(Target)
class TargetAdmin(ServiceAdmin):
    list_display = ("branch", "repository", "is_default", "pages")
    list_select_related = ("repository", "queue")
    fields = list_display
    add_form = TargetForm
    add_title = "Add target"

    def pages(self, target: Target) -> str:
        return _pages_of(target)

    def add(self, request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
        actor = actor_of(request)
        repository = services.add_target(actor, services.verify_branch(actor, **values))
        return _set_up(request, selectors.find_target(repository, values["branch"]))


def _require_administrator(request: HttpRequest) -> None:
    if not has_role(request, Role.ADMIN):
        raise PermissionDenied


def _set_up(request: HttpRequest, target: Target) -> HttpResponse:
    messages.success(request, f"Added {target}.")
    return HttpResponseRedirect(queue_backend().set_up(actor_of(request), target))


def _pages_of(target: Any) -> str:
    if not hasattr(target, "queue"):
        return "-"
    setup = reverse("admin:queues_queue_setup", args=[target.queue.pk])
    return format_html('{}, <a href="{}">set-up</a>', link(target.queue, "queue"), setup)
