"""queues/, and the routes under repositories/{name}/ that concern its queues."""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import django_filters
from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.web.views import ApiViews
from queues import doctor, examinations
from queues.api.serializers import (
    DoctorInput,
    DoctorSerializer,
    EntrySerializer,
    PauseInput,
    QueueSerializer,
    RemovalInput,
    RemovalSerializer,
    RepairInput,
    ReportQuery,
    ResumeInput,
    ShadowInput,
)
from queues.models import Queue, queue_for
from queues.pulls.gate import PullRequestGate
from queues.reports.markdown import as_markdown
from queues.reports.summary import report_on
from queues.services import pauses, repairs, repositories
from registry.api.repositories import NamedRepositoryViews, RepositorySerializer
from registry.selectors import find_target
from registry.services import verify_for_landing


class QueueFilter(django_filters.FilterSet):  # type: ignore[misc]
    repository = django_filters.CharFilter("target__repository__name")


class QueueViews(mixins.ListModelMixin, ApiViews):
    """One for each target: its lanes, its pauses and any trouble."""

    queryset = Queue.objects.none()
    serializer_class = QueueSerializer
    filterset_class = QueueFilter

    def get_queryset(self) -> QuerySet[Queue]:
        queues = Queue.objects.select_related("target__repository").prefetch_related("pauses")
        queues = queues.filter(target__repository__removed_at=None)
        return self.actor.visible(queues, "target__repository__name")


class RepositoryQueueViews(NamedRepositoryViews):
    serializer_class = QueueSerializer

    @extend_schema(parameters=[ReportQuery], responses=OpenApiTypes.OBJECT)
    @action(["GET"], detail=True)
    def report(self, request: Request, name: str) -> Response:
        """Counts, and for each namespace its waits and allocations. `markdown` has it as text."""
        (query := ReportQuery(data=request.query_params)).is_valid(raise_exception=True)
        report = report_on(self.get_object(), **query.validated_data)
        return Response({**asdict(report), "markdown": as_markdown(report)})

    @extend_schema(request=PauseInput)
    @action(["POST"], detail=True)
    def pause(self, request: Request, name: str) -> Response:
        """Stop a target's queue, or one lane of it: now or later, and once or weekly."""
        return self._on_queue(pauses.pause, PauseInput.read(request.data))

    @extend_schema(request=ResumeInput)
    @action(["POST"], detail=True)
    def resume(self, request: Request, name: str) -> Response:
        """End one pause, one lane's, or all of a target's that are in force."""
        return self._on_queue(pauses.resume, ResumeInput.read(request.data))

    @extend_schema(
        request=DoctorInput,
        responses={200: DoctorSerializer, (200, "application/x-ndjson"): OpenApiTypes.STR},
    )
    @action(["POST"], detail=True)
    def doctor(self, request: Request, name: str) -> Response | StreamingHttpResponse:
        """Check its remote and its forge, and run set-up and the proofs on the target."""
        asked = DoctorInput.read(request.data)
        target = find_target(self.get_object(), asked.get("target"))
        messages = doctor.as_messages(examinations.examine(self.actor, queue_for(target)))
        if asked["stream"]:
            lines = (f"{json.dumps(message)}\n" for message in messages)
            unbuffered = {"X-Accel-Buffering": "no"}
            return StreamingHttpResponse(lines, "application/x-ndjson", headers=unbuffered)
        *_progress, answer = messages
        return self.once(lambda: Response(answer))

    @extend_schema(request=ShadowInput, responses=RepositorySerializer)
    @action(["POST"], detail=True)
    def shadow(self, request: Request, name: str) -> Response:
        """Begin or end shadow mode, while nothing is queued."""
        repository, asked = self.get_object(), ShadowInput.read(request.data)
        if repository.is_shadow and not asked["shadow"]:
            verify_for_landing(self.actor, repository)

        def act() -> Response:
            repositories.set_shadow(self.actor, repository, **asked)
            return Response(RepositorySerializer(self.get_object()).data)

        return self.once(act)

    @extend_schema(request=RemovalInput, responses=RemovalSerializer)
    @action(["POST"], detail=True)
    def remove(self, request: Request, name: str) -> Response:
        """End its entries and work, delete our refs and forget its secrets. Its events stay."""
        removal = repositories.remove(self.actor, name, **RemovalInput.read(request.data))
        return self.once(lambda: Response(asdict(removal)))

    @extend_schema(request=RepairInput, responses={201: EntrySerializer})
    @action(["POST"], detail=True)
    def repair(self, request: Request, name: str) -> Response:
        """Put a repair first in line: the branch named, or mended migration metadata."""
        asked = RepairInput.read(request.data)
        queue = queue_for(find_target(self.get_object(), asked.pop("target", None)))
        submit = repairs.prepare(self.actor, queue, PullRequestGate(), **asked)
        return self.once(lambda: Response(EntrySerializer(submit()).data, 201))

    def _on_queue(self, service: Callable[..., object], asked: dict[str, Any]) -> Response:
        queue = queue_for(find_target(self.get_object(), asked.pop("target", None)))

        def act() -> Response:
            service(self.actor, queue, **asked)
            return self.show(queue)

        return self.once(act)
