"""sweeps/ and findings/."""

from typing import Any

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.errors import Malformed
from accounts.web.parsing import Input, ReasonInput
from accounts.web.views import ApiViews
from registry.models import Finding, SweepRun
from registry.models.sweeps import ROT_KINDS, SEVERITIES
from registry.ownership import findings
from registry.ownership.sweeps import retirement_sweep, rot_sweep, runs


class SweepInput(Input):
    kind = serializers.ChoiceField(SweepRun.Kind.choices)
    preview = serializers.BooleanField(default=False, help_text="Retirement: change nothing.")
    confirm = serializers.BooleanField(default=False, help_text="Retirement: do not halt.")


class SnoozeInput(ReasonInput):
    days = serializers.FloatField(default=findings.DEFAULT_SNOOZE_DAYS, help_text="0 wakes it.")


class SweepSerializer(serializers.ModelSerializer[SweepRun]):
    class Meta:
        model = SweepRun
        fields = (
            *("id", "kind", "outcome", "counts", "notes", "steps", "commits", "started_by"),
            *("is_scheduled", "is_preview", "started_at", "ended_at"),
        )


class RotSerializer(serializers.ModelSerializer[Finding]):
    code = serializers.CharField(source="kind", help_text="The same as `kind`.")
    repository = serializers.CharField(allow_null=True)
    maintainer = serializers.CharField(allow_null=True)

    class Meta:
        model = Finding
        fields = (
            *("id", "kind", "code", "severity", "state", "repository", "maintainer", "rows"),
            *("message", "hint", "evidence", "first_seen_at", "last_seen_at", "snoozed_until"),
            "resolved_at",
        )


class FindingFilter(django_filters.FilterSet):  # type: ignore[misc]
    repository = django_filters.CharFilter("repository__name")
    maintainer = django_filters.CharFilter("maintainer__handle", lookup_expr="iexact")
    kind = django_filters.MultipleChoiceFilter(choices=ROT_KINDS)
    code = django_filters.MultipleChoiceFilter("kind", choices=ROT_KINDS)
    severity = django_filters.MultipleChoiceFilter(choices=SEVERITIES)
    state = django_filters.MultipleChoiceFilter(choices=Finding.State.choices)


class FindingViews(mixins.ListModelMixin, mixins.RetrieveModelMixin, ApiViews):
    """What the rot sweep has seen. A finding resolves by itself once its cause is gone."""

    queryset = Finding.objects.none()
    serializer_class = RotSerializer
    filterset_class = FindingFilter

    def get_queryset(self) -> QuerySet[Finding]:
        return findings.visible_findings(self.actor).prefetch_related("rows")

    @extend_schema(request=SnoozeInput)
    @action(["POST"], detail=True)
    def snooze(self, request: Request, pk: str) -> Response:
        finding, asked = self.get_object(), SnoozeInput.read(request.data)
        return self.once(lambda: self.show(findings.snooze(self.actor, finding, **asked)))


class SweepViews(mixins.ListModelMixin, mixins.RetrieveModelMixin, ApiViews):
    """The runs of both sweeps, whether beat or an administrator started them."""

    queryset = SweepRun.objects.none()
    serializer_class = SweepSerializer
    filterset_fields: Any = ("kind", "outcome", "is_scheduled")

    def get_queryset(self) -> QuerySet[SweepRun]:
        return runs.visible_runs(self.actor)

    @extend_schema(request=SweepInput, responses={201: SweepSerializer})
    def create(self, request: Request) -> Response:
        """Run a sweep now. The answer comes when it has ended."""
        asked = SweepInput.read(request.data)
        if asked.pop("kind") == SweepRun.Kind.RETIREMENT:
            run = retirement_sweep.sweep(self.actor, **asked)
        elif any(asked.values()):
            raise Malformed("`preview` and `confirm` are for the retirement sweep.")
        else:
            run = rot_sweep.sweep(self.actor)
        return self.once(lambda: self.show(run, 201))
