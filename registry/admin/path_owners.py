"""The page that answers "who owns this path?"."""

from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse

from accounts.errors import Refusal
from accounts.web.forms import words_of
from accounts.web.service_admin import ServiceAdmin
from registry import globs
from registry.models import Area, OwnerRow, Repository
from registry.ownership.directory import Approvers, Directory
from registry.queue_backend import queue_backend
from registry.remotes.tree import Tree


class PathForm(forms.Form):
    repository = forms.ModelChoiceField(
        Repository.objects.present().order_by("name"), empty_label=None, to_field_name="name"
    )
    path = forms.CharField(
        max_length=4096, widget=forms.TextInput({"size": 50, "placeholder": "src/cart/total.ts"})
    )

    def clean_path(self) -> str:
        if not globs.stays_inside(path := from_root(self.cleaned_data["path"])):
            raise forms.ValidationError("That leads out of the repository.")
        return path


@dataclass(frozen=True)
class Match:
    area: Area
    rows: list[OwnerRow]
    # The area that has the path in its place.
    overridden_by: Area | None = None
    approvers: Approvers | None = None


def from_root(typed: str) -> str:
    """A folder keeps its slash, and stands for any file in it."""
    path = globs.join(".", typed.strip().lstrip("/"))
    return "" if path == "." else path + "/" * typed.strip().endswith("/")


def show_owners(pages: ServiceAdmin, request: HttpRequest) -> HttpResponse:
    is_asked = "path" in request.GET
    form = PathForm(request.GET) if is_asked else PathForm(initial=request.GET.dict())
    answer = _answer(**form.cleaned_data) if form.is_valid() else {}
    template = "admin/registry/path_owners.html"
    return pages.page(request, template, title="Who owns this path?", form=form, **answer)


def _answer(repository: Repository, path: str) -> dict[str, Any]:
    namespaces: list[str] = []
    try:
        target = queue_backend().read_target(repository)
        files = Tree(target.mirror.git, target.tip).files
        folder = path.rstrip("/") + "/" * bool(path)
        inside = next((name for name in files if name.startswith(folder)), None)
        is_known, path = path in files or bool(inside), folder if inside else path
        namespaces += target.namespaces_of([path])
        note = "" if is_known else "The target has no such path. This would hold for a new file."
    except Refusal as refusal:
        note = f"This is as the registry last read it. {words_of(refusal)}"
    directory = Directory(repository)
    matches = _matches(directory, path, namespaces)
    is_owned = any(match.approvers for match in matches)
    return {
        "path": path or "/",
        "note": note,
        "source": directory.source,
        "matches": matches,
        "stewards": None if is_owned else directory.approvers(None),
    }


def _matches(directory: Directory, path: str, namespaces: list[str]) -> list[Match]:
    """Those that decide come first."""
    covering = list(dict.fromkeys(directory.covering(path)))
    excluding = [area for area in reversed(covering) if area.is_exclusion]
    # One area decides in each section.
    deciding = {area.section.casefold(): area for area in (*directory.deciding(path), *excluding)}
    winners = [*deciding.values(), *filter(None, map(directory.of_namespace, namespaces))]
    return [
        Match(
            area,
            directory.rows[area.pk],
            None,
            None if area.is_exclusion else directory.approvers(area),
        )
        for area in winners
    ] + [
        Match(area, directory.rows[area.pk], deciding[area.section.casefold()])
        for area in reversed(covering)
        if area not in winners
    ]
