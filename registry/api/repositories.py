"""repositories/."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.api.parsing import Input
from accounts.api.views import ApiViews
from registry import selectors, services
from registry.models import NAME_PATTERN, Repository


class UrlInput(Input):
    url = serializers.CharField(max_length=2000, help_text="A path, or an SSH or HTTPS URL.")


class RepositoryInput(UrlInput):
    name = serializers.CharField(max_length=100)
    target = serializers.CharField(
        max_length=255, required=False, help_text="By default, the remote's default branch."
    )


class TargetInput(Input):
    branch = serializers.CharField(max_length=255)


class RepositorySerializer(serializers.ModelSerializer[Repository]):
    target = serializers.SerializerMethodField()
    targets = serializers.SerializerMethodField()

    class Meta:
        model = Repository
        fields = ("id", "name", "url", "target", "targets", "created_at")

    def get_target(self, repository: Repository) -> str:
        return next(target.branch for target in repository.targets.all() if target.is_default)

    def get_targets(self, repository: Repository) -> list[str]:
        return sorted(target.branch for target in repository.targets.all())


class NamedRepositoryViews(ApiViews):
    """The base of routes under repositories/{name}/."""

    queryset = Repository.objects.none()
    lookup_field = "name"
    lookup_value_regex = NAME_PATTERN

    def get_object(self) -> Repository:
        return selectors.find_repository(self.actor, self.kwargs["name"])


class RepositoryViews(mixins.ListModelMixin, mixins.RetrieveModelMixin, NamedRepositoryViews):
    """The repositories that FactoryOps lands on."""

    serializer_class = RepositorySerializer

    def get_queryset(self) -> QuerySet[Repository]:
        return selectors.visible_repositories(self.actor).prefetch_related("targets")

    @extend_schema(request=RepositoryInput, responses={201: RepositorySerializer})
    def create(self, request: Request) -> Response:
        """Register a repository. A password in the URL is stored encrypted and never shown."""
        reached = services.reach(self.actor, **RepositoryInput.read(request.data))
        return self.once(lambda: self.show(services.add_repository(self.actor, reached), 201))

    @extend_schema(request=TargetInput)
    @action(["POST"], detail=True)
    def targets(self, request: Request, name: str) -> Response:
        """Register another branch for landing on."""
        asked = TargetInput.read(request.data)
        reached = services.reach_branch(self.actor, self.get_object(), asked["branch"])
        return self.once(lambda: self.show(services.add_target(self.actor, reached)))

    @extend_schema(request=UrlInput)
    @action(["POST"], detail=True)
    def url(self, request: Request, name: str) -> Response:
        """Replace the URL, and with it the credential."""
        asked = UrlInput.read(request.data)
        reached = services.reach_new_url(self.actor, self.get_object(), asked["url"])
        return self.once(lambda: self.show(services.set_url(self.actor, reached)))
