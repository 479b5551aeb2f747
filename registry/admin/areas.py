from collections.abc import Iterable
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.urls import URLPattern, path

from accounts.actors import Actor
from accounts.web.acting_admin import actor_of
from accounts.web.display import links
from accounts.web.forms import reason_field
from accounts.web.service_admin import ServiceAdmin
from registry.admin.forms import HandleField, WordsField
from registry.admin.path_owners import from_root, show_owners
from registry.admin.pending import pending_notices
from registry.models import Area, OwnerRow, Repository
from registry.ownership import areas, rows
from registry.ownership.directory import Directory

Rows = QuerySet[Area]


class EditForm(forms.Form):
    patterns = forms.CharField(
        required=False,
        max_length=50_000,
        widget=forms.Textarea({"rows": 4}),
        help_text="One on each line, as in a CODEOWNERS file. Only if the registry is the source.",
    )
    namespace = forms.CharField(max_length=1024, required=False, help_text="In place of patterns.")
    approvals = forms.IntegerField(initial=1, min_value=1, max_value=999)
    is_unowned_by_design = forms.BooleanField(required=False, label="Unowned by design")
    reason = reason_field()

    def clean_patterns(self) -> list[str]:
        return list(filter(None, map(str.strip, self.cleaned_data["patterns"].splitlines())))


class AreaForm(EditForm):
    field_order = ["repository", "name", "owners"]
    repository = forms.ModelChoiceField(
        Repository.objects.present().order_by("name"), empty_label=None
    )
    name = forms.CharField(max_length=200)
    owners = WordsField(help_text="Their handles.")


class AssignmentForm(forms.Form):
    maintainer = HandleField()
    role = forms.ChoiceField(choices=OwnerRow.Role.choices)
    reason = reason_field()


@admin.register(Area)
class AreaAdmin(ServiceAdmin):
    when_empty = "Each rule of a repository's CODEOWNERS file becomes an area."
    list_display = ("name", "repository", "owners", "approvals", "line", "ended_at")
    list_filter = ("repository", ("ended_at", admin.EmptyFieldListFilter))
    search_fields = ("name", "namespace")
    search_help_text = "A name, or a path, which finds each area that matches it."
    change_list_template = "admin/registry/area_list.html"
    ordering = ("repository", "position")
    fields = (
        *("repository", "patterns", "namespace", "section", "line", "approvals", "is_optional"),
        *("is_unowned_by_design", "all_rows", "ended_at"),
    )
    actions = ("assign", "edit", "end")
    add_form = AreaForm
    add_title = "Add area"

    def get_queryset(self, request: HttpRequest) -> Rows:
        return areas.visible_areas(actor_of(request)).order_by(*self.ordering)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(partial(show_owners, self))
        return [path("who/", view, name="registry_path_owners"), *super().get_urls()]

    def get_search_results(
        self, request: HttpRequest, queryset: Rows, search_term: str
    ) -> tuple[Rows, bool]:
        if not search_term.strip():
            return queryset, False
        named, _has_duplicates = super().get_search_results(request, queryset, search_term)
        wanted = from_root(search_term)
        repositories = Repository.objects.filter(pk__in=queryset.values("repository"))
        covering = [
            area.pk
            for directory in map(Directory, repositories)
            for file_or_folder in (wanted, f"{wanted.rstrip('/')}/")
            for area in directory.covering(file_or_folder)
        ]
        return queryset.filter(Q(pk__in=named.values("pk")) | Q(pk__in=covering)), False

    def notices(self) -> Iterable[str]:
        return pending_notices()

    def offers(self, actor: Actor, row: Area) -> list[str]:
        if row.ended_at or row.is_exclusion:
            return []
        return ["assign", *["edit", "end"] * (not row.is_in_file)]

    def owners(self, area: Area) -> str:
        return render_to_string("admin/registry/parts/owners.html", {"rows": area.rows.all()})

    @admin.display(description="Owners, past and present")
    def all_rows(self, area: Area) -> str:
        every = OwnerRow.objects.filter(area=area).order_by("-pk")
        return links(
            every.select_related("area", "maintainer__successor", "successor"),
            lambda row: f"{row.owner} ({row.role}, {row.ending or row.under_way or row.state})",
        )

    def add(self, request: HttpRequest, values: dict[str, Any]) -> HttpResponse:
        actor = actor_of(request)
        area = areas.add(actor, areas.prepare(actor, values.pop("repository")), **values)
        return self.done(request, f"Added {area}.", area)

    @admin.action(description="Assign an owner", permissions=["administrator"])
    def assign(self, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        def assign(actor: Actor, area: Area, **values: Any) -> str:
            row = rows.assign(actor, area, **values)
            return f"{row} is {row.state}."

        return self.ask(request, chosen, "Assign", AssignmentForm, assign)

    @admin.action(description="Edit", permissions=["administrator"])
    def edit(self, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        def change(actor: Actor, area: Area, **values: Any) -> str:
            areas.prepare(actor, area.repository)
            return f"{areas.edit(actor, area, **values)} is saved."

        if (area := self.only_one(request, chosen)) is None:
            return None
        initial = {**vars(area), "patterns": "\n".join(area.patterns)}
        return self.ask(request, [area], "Save", EditForm, change, initial=initial)

    @admin.action(description="End", permissions=["administrator"])
    def end(self, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        warning = "Its owner rows end with it. It cannot be brought back."
        return self.apply(request, chosen, "End", areas.end, "has ended", warning=warning)
