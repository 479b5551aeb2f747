"""subscriptions/."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts import subscriptions
from accounts.models import Subscription
from accounts.web.parsing import Input
from accounts.web.views import ApiViews


class SubscriptionInput(Input):
    url = serializers.CharField(max_length=2000)


class SubscriptionSerializer(serializers.ModelSerializer[Subscription]):
    secret = serializers.CharField(required=False, help_text="Only when it is new.")

    class Meta:
        model = Subscription
        fields = ("id", "host", "created_at", "failures", "problem", "secret")


class SubscriptionViews(mixins.ListModelMixin, ApiViews):
    """Addresses that hear of a broken target, a stall, a pause or a blocked item."""

    queryset = Subscription.objects.none()
    serializer_class = SubscriptionSerializer

    def get_queryset(self) -> QuerySet[Subscription]:
        return subscriptions.visible(self.actor)

    @extend_schema(request=SubscriptionInput, responses={201: SubscriptionSerializer})
    def create(self, request: Request) -> Response:
        asked = SubscriptionInput.read(request.data)

        def create() -> Response:
            row, secret = subscriptions.subscribe(self.actor, **asked)
            return Response({**SubscriptionSerializer(row).data, "secret": secret}, 201)

        return self.once(create)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def remove(self, request: Request, pk: str) -> Response:
        return self.once(lambda: self.show(subscriptions.unsubscribe(self.actor, int(pk))))
