"""The routes under repositories/{name}/ that concern its owners."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.errors import Malformed
from accounts.models import Role
from accounts.web.parsing import Input, ReasonInput, names_field
from registry import globs
from registry.api.repositories import NamedRepositoryViews
from registry.models import Repository
from registry.ownership import codeowners_export, maintainers
from registry.ownership.directory import Directory
from registry.queue_backend import queue_backend


class PathsQuery(serializers.Serializer[Any]):
    path = serializers.ListField(
        child=serializers.CharField(max_length=4096, trim_whitespace=False),
        default=list,
        help_text="From the repository's root. It may be repeated.",
    )


class ImportInput(Input):
    register = serializers.BooleanField(default=False, help_text="Add all who are unknown.")
    agents = names_field("Those of the unknown who are agents, and not people.")


class RepositoryOwnerViews(NamedRepositoryViews):
    pagination_class = None

    @extend_schema(parameters=[PathsQuery], responses=OpenApiTypes.OBJECT)
    @action(["GET"], detail=True)
    def owners(self, request: Request, name: str) -> Response:
        """Who owns each path, by which rule, and who could approve a change to it now."""
        query = PathsQuery(data=request.query_params)
        query.is_valid(raise_exception=True)
        paths = [globs.join(".", path.lstrip("/")) for path in query.validated_data["path"]]
        if not all(map(globs.stays_inside, paths)):
            raise Malformed("A path leads out of the repository.")
        queue_backend().read_target(repository := self.get_object())
        directory = Directory(repository)
        return Response({"results": list(map(directory.who, paths)), **_source(directory)})

    @extend_schema(request=ImportInput, responses=OpenApiTypes.OBJECT)
    @action(["POST"], detail=True, url_path="owners-import")
    def owners_import(self, request: Request, name: str) -> Response:
        """Read the target's file now, and say which of its lines were skipped."""
        repository, asked = self.get_object(), ImportInput.read(request.data)
        self.actor.require(Role.ADMIN, to="import owners")
        file = codeowners_export.look(repository)[1].file
        problems = file.problems if file else ()
        skipped_lines = [
            {"line": problem.line, "message": problem.message, "hint": problem.hint}
            for problem in problems
        ]

        def register() -> Response:
            kinds = dict.fromkeys(asked.get("agents", ()), "agent")
            is_asked = asked["register"] or kinds
            added = maintainers.add_unknown(self.actor, repository, kinds) if is_asked else []
            return Response(
                {**_summary(repository), "added": list(map(str, added)), "problems": skipped_lines}
            )

        return self.once(register)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(["GET"], detail=True, url_path="owners-patch")
    def owners_patch(self, request: Request, name: str) -> Response:
        """The file as the registry would have it, and how that differs from the target's."""
        _target, proposal = codeowners_export.look(self.get_object())
        patch = {"path": proposal.path, "content": proposal.text, "diff": proposal.diff}
        return Response(patch | {"notes": proposal.notes})

    @extend_schema(request=ReasonInput, responses=OpenApiTypes.OBJECT)
    @owners_patch.mapping.post
    def queue_owners_patch(self, request: Request, name: str) -> Response:
        """Push that file as a branch, and submit it."""
        asked = ReasonInput.read(request.data)
        submit = codeowners_export.prepare_queueing(self.actor, self.get_object(), **asked)
        return self.once(lambda: Response({"entry": submit(), "branch": codeowners_export.BRANCH}))


def _source(directory: Directory) -> dict[str, Any]:
    source = directory.source
    return {
        "source": source.policy.source,
        "file": source.path or None,
        "dialect": source.dialect,
        "problem": source.problem or None,
    }


def _summary(repository: Repository) -> dict[str, Any]:
    directory = Directory(repository)
    rows = directory.all_rows
    unknown = {row.handle.lower() for row in rows if row.maintainer is None}
    counts = {"areas": len(directory.areas), "rows": len(rows)}
    return {**_source(directory), **counts, "unknown": sorted(unknown)}
