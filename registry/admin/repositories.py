from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html

from accounts.web.acting_admin import actor_of
from accounts.web.service_admin import ServiceAdmin
from registry import connections, forge_links, selectors, services
from registry.models import Repository, Target
from registry.remotes.forges.kinds import FORGES


class _Unrepeated(forms.Widget):
    """Comes back empty after an error, since it may hold a secret."""

    def format_value(self, value: Any) -> None:
        return None


class _UnrepeatedInput(_Unrepeated, forms.TextInput):
    pass


class _UnrepeatedText(_Unrepeated, forms.Textarea):
    pass


def target_field() -> forms.Field:
    targets = Target.objects.filter(repository__removed_at=None).select_related("repository")
    return forms.ModelChoiceField(targets.order_by("repository__name", "pk"), empty_label=None)


class UrlForm(forms.Form):
    url = forms.CharField(
        label="URL",
        max_length=2000,
        widget=_UnrepeatedInput({"size": 60, "autocomplete": "off"}),
        help_text="A path, or an SSH or HTTPS URL. A password in it is stored encrypted.",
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


class ForgeForm(forms.Form):
    kind = forms.ChoiceField(choices=[(kind, forge.title) for kind, forge in FORGES.items()])
    secret = forms.CharField(
        max_length=20_000,
        widget=_UnrepeatedText({"rows": 3, "cols": 60, "autocomplete": "off"}),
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


class TargetForm(forms.Form):
    repository = forms.ModelChoiceField(Repository.objects.present().order_by("name"))
    branch = forms.CharField(max_length=255)


@admin.register(Repository)
class RepositoryAdmin(ServiceAdmin):
    when_empty = "Add one here, or run “factoryops repo add NAME URL”."
    list_display = ("name", "url", "branches", "mode", "created_at", "removed_at")
    fields = ("name", "url", "credential", "connection", "branches", "mode", "created_at")
    search_fields = ("name",)
    add_form = RepositoryForm
    add_title = "Add repository"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Repository]:
        return Repository.objects.prefetch_related("targets")

    @admin.display(description="Targets")
    def branches(self, repository: Repository) -> str:
        return ", ".join(sorted(target.branch for target in repository.targets.all()))

    def mode(self, repository: Repository) -> str:
        return "shadow" if repository.is_shadow else "landing"

    def credential(self, repository: Repository) -> str:
        state = "Stored, encrypted." if repository.encrypted_credential else "None."
        page = reverse("admin:registry_repository_url", args=[repository.name])
        return format_html('{} <a href="{}">Change the URL or credential</a>', state, page)

    @admin.display(description="Forge")
    def connection(self, repository: Repository) -> str:
        link = connections.link_of(repository)
        state = f"{link}, as {link.login}. {link.problem}" if link else "None."
        page = reverse("admin:registry_repository_forge", args=[repository.name])
        return format_html('{} <a href="{}">Connect, or replace the secret</a>', state, page)

    def add(self, request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
        actor = actor_of(request)
        repository = services.add_repository(actor, services.verify_remote(actor, **values))
        return self.done(request, f"Added {repository}.", repository)

    def get_urls(self) -> list[URLPattern]:
        own = [
            path(
                f"<name>/{part}/",
                self.admin_site.admin_view(view),
                name=f"registry_repository_{part}",
            )
            for part, view in (("url", self.url_view), ("forge", self.forge_view))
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

        return self.form_page(request, "Connect a forge", ForgeForm, connect)

    def url_view(self, request: HttpRequest, name: str) -> HttpResponse:
        def change(request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
            actor = actor_of(request)
            repository = selectors.find_repository(actor, name)
            services.set_url(actor, services.verify_new_url(actor, repository, values["url"]))
            return self.done(request, "The URL is changed.", repository)

        return self.form_page(request, "Change URL", UrlForm, change)


@admin.register(Target)
class TargetAdmin(ServiceAdmin):
    list_display = ("branch", "repository", "is_default")
    add_form = TargetForm
    add_title = "Add target"

    def add(self, request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
        actor = actor_of(request)
        repository = services.add_target(actor, services.verify_branch(actor, **values))
        return self.done(request, f"{values['branch']} is a target.", repository)
