from django.urls import path
from rest_framework.decorators import api_view, authentication_classes, permission_classes
from rest_framework.request import Request
from rest_framework.response import Response

from factoryops import urls
from registry.models import Repository


@api_view()
@authentication_classes([])
@permission_classes([])
def yardstick(request: Request) -> Response:
    """A DRF view that makes one query, and does not even ask for a token."""
    return Response({"name": Repository.objects.get(pk=1).name})


urlpatterns = [path("yardstick", yardstick), *urls.urlpatterns]
