"""entries/."""

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.web.parsing import ReasonInput
from accounts.web.views import ApiViews
from queues.api.serializers import (
    EntrySerializer,
    LogSerializer,
    PriorityInput,
    RetryInput,
    RevertInput,
    SubmissionInput,
    WaitQuery,
)
from queues.models import Entry
from queues.pulls.gate import PullRequestGate
from queues.services import entries, retries, reverts, selectors, submissions
from queues.states import ENDED, LIVE, State


class EntryFilter(django_filters.FilterSet):  # type: ignore[misc]
    repository = django_filters.CharFilter("queue__target__repository__name")
    target = django_filters.CharFilter("queue__target__branch")
    branch = django_filters.CharFilter()
    run = django_filters.CharFilter()
    work_item = django_filters.NumberFilter(max_value=2**62)
    submitter = django_filters.CharFilter("submitter__username")
    state = django_filters.MultipleChoiceFilter(choices=[(state, state) for state in State])
    live = django_filters.BooleanFilter(method="by_life")

    def by_life(self, rows: QuerySet[Entry], _name: str, is_live: bool) -> QuerySet[Entry]:
        return rows.filter(state__in=LIVE if is_live else ENDED)


class EntryViews(mixins.ListModelMixin, ApiViews):
    """Commits that wait to land, and those that have ended."""

    queryset = Entry.objects.none()
    serializer_class = EntrySerializer
    filterset_class = EntryFilter

    def get_queryset(self) -> QuerySet[Entry]:
        return selectors.visible_entries(self.actor)

    def get_object(self) -> Entry:
        return selectors.find_entry(self.actor, int(self.kwargs["pk"]))

    @extend_schema(request=SubmissionInput, responses={200: EntrySerializer, 201: EntrySerializer})
    def create(self, request: Request) -> Response:
        """Submit a branch. The same commit again returns its entry, with status 200."""
        submission = submissions.pin(
            self.actor, PullRequestGate(), **SubmissionInput.read(request.data)
        )
        return self.once(lambda: self._afresh(*submissions.submit(self.actor, submission)))

    @extend_schema(parameters=[WaitQuery])
    def retrieve(self, request: Request, pk: str) -> Response:
        """One entry. With `wait`, the answer comes as soon as it has ended."""
        query = WaitQuery(data=request.query_params)
        query.is_valid(raise_exception=True)
        entry = self.get_object()
        selectors.await_end(entry, query.validated_data["wait"])
        return self._afresh(entry)

    @extend_schema(request=ReasonInput)
    @action(["POST"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        """Withdraw an entry that has not begun to land."""
        entry, asked = self.get_object(), ReasonInput.read(request.data)
        return self.once(lambda: self._afresh(entries.cancel(self.actor, entry, **asked)))

    @extend_schema(request=RetryInput, responses={200: EntrySerializer, 201: EntrySerializer})
    @action(["POST"], detail=True)
    def retry(self, request: Request, pk: str) -> Response:
        """Queue an ended entry's commit as a new entry, or have a waiting one try again now.

        If its branch has moved, that is refused as `stale_commit` unless `newest` is set.
        """
        asked = RetryInput.read(request.data)
        retry = retries.prepare(self.actor, self.get_object(), PullRequestGate(), **asked)
        return self.once(lambda: self._afresh(*retry()))

    @extend_schema(request=RevertInput, responses={200: EntrySerializer, 201: EntrySerializer})
    @action(["POST"], detail=True)
    def revert(self, request: Request, pk: str) -> Response:
        """Queue the undoing of a landed entry, ahead of the rest. Its migrations stay.

        The answer is the new entry, or with status 200 the revert that is queued already.
        """
        asked = RevertInput.read(request.data)
        revert = reverts.prepare(self.actor, self.get_object(), PullRequestGate(), **asked)
        return self.once(lambda: self._afresh(*revert()))

    @extend_schema(request=ReasonInput)
    @action(["POST"], detail=True)
    def approve(self, request: Request, pk: str) -> Response:
        """Approve this commit: as an owner, or for protected files as an administrator."""
        entry, asked = self.get_object(), ReasonInput.read(request.data)
        return self.once(lambda: self._afresh(entries.approve(self.actor, entry, **asked)))

    @extend_schema(request=PriorityInput)
    @action(["POST"], detail=True)
    def prioritize(self, request: Request, pk: str) -> Response:
        """Move an entry up or down among those that are not yet staged."""
        entry, asked = self.get_object(), PriorityInput.read(request.data)
        return self.once(lambda: self._afresh(entries.prioritize(self.actor, entry, **asked)))

    @extend_schema(responses=LogSerializer(many=True), filters=False)
    @action(["GET"], detail=True)
    def logs(self, request: Request, pk: str) -> Response:
        """The output of each command that was run for the entry."""
        return self.page_of(self.get_object().logs.all(), LogSerializer)

    def _afresh(self, entry: Entry, is_new: bool = False) -> Response:
        """The planner may have moved it on since the service returned it."""
        return self.show(selectors.find_entry(self.actor, entry.pk), 201 if is_new else 200)
