"""work-items/."""

from collections.abc import Callable
from typing import Any

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.errors import Malformed, Refusal
from accounts.models import Role
from accounts.web.parsing import Input, ReasonInput
from accounts.web.views import ApiViews
from workitems import selectors
from workitems.api import serializers
from workitems.models import Callback, ItemState, WorkItem
from workitems.overlaps import overlaps_of
from workitems.services import dispatching, importing, leasing


class WorkItemFilter(django_filters.FilterSet):  # type: ignore[misc]
    repository = django_filters.CharFilter("repository__name")
    task_id = django_filters.CharFilter()
    state = django_filters.MultipleChoiceFilter(choices=ItemState.choices, distinct=False)


class WorkItemViews(mixins.ListModelMixin, mixins.RetrieveModelMixin, ApiViews):
    """Tasks, each with a contract."""

    queryset = WorkItem.objects.none()
    serializer_class = serializers.WorkItemSerializer
    filterset_class = WorkItemFilter

    def get_queryset(self) -> QuerySet[WorkItem]:
        return selectors.with_live_rows(selectors.visible_items(self.actor))

    def get_object(self) -> WorkItem:
        return selectors.find_item(self.actor, int(self.kwargs["pk"]), in_full=True)

    @extend_schema(
        request=serializers.ContractInput,
        responses=dict.fromkeys((200, 201), serializers.WorkItemSerializer),
    )
    def create(self, request: Request) -> Response:
        """Import a contract. The same again changes nothing, and a higher revision replaces it."""
        prepared = importing.prepare(self.actor, **serializers.ContractInput.read(request.data))

        def act() -> Response:
            item_id, is_new = importing.import_contract(self.actor, prepared)
            item = selectors.find_item(self.actor, item_id, in_full=True)
            return self.show(item, 201 if is_new else 200)

        return self.once(act)

    @extend_schema(
        request=serializers.DispatchInput,
        responses=dict.fromkeys((200, 201), serializers.IntentSerializer),
    )
    @action(["POST"], detail=True, url_path="dispatch")
    def dispatch_item(self, request: Request, pk: str) -> Response:
        """Have the item worked on, once its prerequisites have landed. Needs an Idempotency-Key."""
        self.actor.require(Role.DISPATCHER, to="dispatch")
        asked = serializers.DispatchInput.read(request.data)
        if self.keyed is None:
            hint = "Send a key of your own, and the same one again if you retry."
            raise Malformed(
                "A dispatch needs an Idempotency-Key.", hint, code="idempotency_key_missing"
            )
        key = self.keyed.key

        def act() -> Response:
            intent, is_new = dispatching.dispatch(self.actor, int(pk), key=key, **asked)
            return Response(serializers.IntentSerializer(intent).data, 201 if is_new else 200)

        return self.once(act)

    @extend_schema(request=serializers.ClaimInput, responses=serializers.ClaimSerializer)
    @action(["POST"], detail=True)
    def claim(self, request: Request, pk: str) -> Response:
        """Lease this item."""
        asked = serializers.ClaimInput.read(request.data)

        def act() -> Response | Refusal:
            claimed = leasing.claim(self.actor, int(pk), **asked)
            return claimed if isinstance(claimed, Refusal) else Response(claimed)

        return self.once(act)

    @extend_schema(
        operation_id="work_items_claim_next",
        request=serializers.NextClaimInput,
        responses={200: serializers.ClaimSerializer, 204: None},
    )
    @action(["POST"], detail=False, url_path="claim")
    def claim_next(self, request: Request) -> Response:
        """Lease the repository's next ready item, preferring one that overlaps no live work.

        204 if there is none.
        """
        asked = serializers.NextClaimInput.read(request.data)

        def act() -> Response:
            claimed = leasing.claim_next(self.actor, **asked)
            return Response(claimed, 200 if claimed else 204)

        return self.once(act)

    @extend_schema(request=serializers.RenewalInput, responses=serializers.RenewalSerializer)
    @action(["POST"], detail=True)
    def renew(self, request: Request, pk: str) -> Response:
        """Extend the lease. The answer says if the item has been cancelled."""
        return self._under_lease(leasing.renew, serializers.RenewalInput)

    @extend_schema(request=serializers.ReleaseInput, responses=serializers.ItemStateSerializer)
    @action(["POST"], detail=True)
    def release(self, request: Request, pk: str) -> Response:
        """Hand the item back, for someone else to claim."""
        return self._under_lease(leasing.release, serializers.ReleaseInput)

    @extend_schema(request=serializers.BlockInput, responses=serializers.ItemStateSerializer)
    @action(["POST"], detail=True)
    def block(self, request: Request, pk: str) -> Response:
        """Give up, in one of the ways that the contract allows."""
        return self._under_lease(leasing.block, serializers.BlockInput)

    @extend_schema(request=serializers.CallbackInput, responses=serializers.ReceiptSerializer)
    @action(["POST"], detail=True)
    def callbacks(self, request: Request, pk: str) -> Response:
        """Report progress. Numbers start at 1 under each lease, and have no gaps."""
        return self._under_lease(leasing.call_back, serializers.CallbackInput)

    @extend_schema(responses=serializers.CallbackSerializer(many=True), filters=False)
    @callbacks.mapping.get
    def list_callbacks(self, request: Request, pk: str) -> Response:
        rows = Callback.objects.filter(lease__item=self.get_object()).select_related("lease")
        return self.page_of(rows, serializers.CallbackSerializer)

    @extend_schema(responses=serializers.LeaseSerializer(many=True), filters=False)
    @action(["GET"], detail=True)
    def leases(self, request: Request, pk: str) -> Response:
        rows = selectors.find_item(self.actor, int(pk)).leases.select_related("holder")
        return self.page_of(rows, serializers.LeaseSerializer)

    @extend_schema(responses=serializers.OverlapsSerializer, filters=False)
    @action(["GET"], detail=True)
    def overlaps(self, request: Request, pk: str) -> Response:
        """The leased items and live entries whose paths overlap this item's."""
        return Response({"overlaps": overlaps_of(selectors.find_item(self.actor, int(pk)))})

    @extend_schema(request=serializers.LeaseEndInput)
    @action(["POST"], detail=True, url_path="end-lease")
    def end_lease(self, request: Request, pk: str) -> Response:
        """Take the item from whoever holds it, so that anyone can claim it."""
        return self._decide(dispatching.end_lease, serializers.LeaseEndInput)

    @extend_schema(request=ReasonInput)
    @action(["POST"], detail=True)
    def reopen(self, request: Request, pk: str) -> Response:
        """Free an item that is blocked or kept for its author. Make a cancelled one a draft."""
        return self._decide(dispatching.reopen)

    @extend_schema(request=ReasonInput)
    @action(["POST"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        """End the item, its lease and its entry."""
        return self._decide(dispatching.cancel)

    def _under_lease(self, service: Callable[..., Any], body: type[Input]) -> Response:
        asked, item_id = body.read(self.request.data), int(self.kwargs["pk"])
        return self.once(lambda: Response(service(self.actor, item_id, **asked)))

    def _decide(self, service: Callable[..., None], body: type[Input] = ReasonInput) -> Response:
        asked = body.read(self.request.data)

        def act() -> Response:
            service(self.actor, int(self.kwargs["pk"]), **asked)
            return self.show(self.get_object())

        return self.once(act)
