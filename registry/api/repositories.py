"""repositories/."""

from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.web.parsing import Input, ReasonInput
from accounts.web.views import ApiViews
from registry import forge_links, identities, secrets, selectors, services
from registry.connections import identity_of
from registry.models import NAME_PATTERN, ForgeLink, Repository
from registry.models.forges import FORGE_KINDS
from registry.remotes.forges.kinds import FORGES


class UrlInput(Input):
    url = serializers.CharField(max_length=2000, help_text="A path, or an SSH or HTTPS URL.")


class ForgeInput(Input):
    kind = serializers.ChoiceField(
        FORGE_KINDS, error_messages={"invalid_choice": f"Choose from {', '.join(FORGES)}."}
    )
    secret = serializers.CharField(max_length=20_000, help_text="A token, or the App's key.")
    app_id = serializers.RegexField(r"^[\w.]{1,100}$", required=False)
    api_url = serializers.CharField(max_length=2000, required=False)
    project = serializers.CharField(max_length=255, required=False, help_text="As owner/name.")
    poll_seconds = serializers.FloatField(min_value=1, max_value=3600, required=False)
    new_webhook_secret = serializers.BooleanField(required=False)

    def get_fields(self) -> dict[str, Any]:
        # As an attribute it would hide that of every field.
        label = serializers.CharField(max_length=50, required=False)
        return {**super().get_fields(), "label": label}


class BotInput(Input):
    bot = serializers.CharField(max_length=100, help_text="An App's name, as in `coder[bot]`.")


class ForgeSerializer(serializers.ModelSerializer[ForgeLink]):
    webhook_path = serializers.CharField()

    class Meta:
        model = ForgeLink
        fields = (
            *("kind", "api_url", "project", "app_id", "login", "label", "poll_seconds"),
            *("webhook_path", "problem", "limited_until", "allowed_bots"),
        )


class RepositoryInput(UrlInput):
    name = serializers.CharField(max_length=100)
    target = serializers.CharField(
        max_length=255, required=False, help_text="By default, the remote's default branch."
    )
    forge = ForgeInput(required=False)
    shadow = serializers.BooleanField(required=False, help_text="Judge, and write nothing.")


class SecretName(Input):
    name = serializers.CharField(max_length=100)


class SecretInput(SecretName):
    value = serializers.CharField(max_length=20_000)
    resolver = serializers.BooleanField(required=False, help_text="For it, and not for `setup`.")


class IdentityInput(Input):
    committer = serializers.CharField(
        max_length=255, required=False, allow_blank=True, help_text="As `Name <email>`."
    )
    signing_key = serializers.CharField(
        max_length=1000,
        required=False,
        allow_blank=True,
        help_text="On the server: the full path of an SSH key, or the id of a GnuPG key.",
    )


class TargetInput(Input):
    branch = serializers.CharField(max_length=255)


class RepositorySerializer(serializers.ModelSerializer[Repository]):
    target = serializers.SerializerMethodField()
    targets = serializers.SerializerMethodField()
    forge = ForgeSerializer(allow_null=True)
    shadow = serializers.BooleanField(source="is_shadow")
    secrets = serializers.SerializerMethodField(help_text="Their names.")
    resolver_secrets = serializers.SerializerMethodField(help_text="Those that are the resolver's.")
    committer = serializers.SerializerMethodField(help_text="Who FactoryOps commits as.")
    webhook_secret = serializers.CharField(required=False, help_text="Only when it is new.")

    class Meta:
        model = Repository
        fields = (
            *("id", "name", "url", "target", "targets", "created_at"),
            *("forge", "webhook_secret", "shadow", "secrets", "resolver_secrets"),
            *("committer", "signing_key", "object_format"),
        )

    def get_target(self, repository: Repository) -> str:
        return next(target.branch for target in repository.targets.all() if target.is_default)

    def get_committer(self, repository: Repository) -> str:
        person = identity_of(repository).person
        return f"{person.name} <{person.email}>"

    def get_secrets(self, repository: Repository) -> list[str]:
        return sorted(secret.name for secret in repository.secrets.all())

    def get_resolver_secrets(self, repository: Repository) -> list[str]:
        return sorted(secret.name for secret in repository.secrets.all() if secret.is_for_resolver)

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
        repositories = selectors.visible_repositories(self.actor)
        return repositories.select_related("forge").prefetch_related("targets", "secrets")

    @extend_schema(request=RepositoryInput, responses={201: RepositorySerializer})
    def create(self, request: Request) -> Response:
        """Register a repository. A password in the URL is stored encrypted and never shown."""
        verified = services.verify_remote(self.actor, **RepositoryInput.read(request.data))
        return self.once(
            lambda: self._connected(
                services.add_repository(self.actor, verified), verified.forge, 201
            )
        )

    @extend_schema(request=ForgeInput)
    @action(["POST"], detail=True)
    def forge(self, request: Request, name: str) -> Response:
        """Connect GitHub, GitLab or Gitea, or replace the secret, which is stored encrypted."""
        repository = self.get_object()
        verified_forge = forge_links.verify_access(
            self.actor, repository.url, **ForgeInput.read(request.data)
        )
        return self.once(lambda: self._connected(repository, verified_forge))

    @extend_schema(request=ReasonInput)
    @action(["POST"], detail=True, url_path="forge-disconnect")
    def forge_disconnect(self, request: Request, name: str) -> Response:
        """Forget the forge and its secrets. The entries of its pull requests are cancelled."""
        return self._after(forge_links.disconnect, ReasonInput.read(request.data))

    @extend_schema(request=BotInput)
    @action(["POST"], detail=True, url_path="forge-allow")
    def forge_allow(self, request: Request, name: str) -> Response:
        """Let an App queue and cancel pull requests, by label or comment."""
        return self._after(forge_links.allow_bot, BotInput.read(request.data))

    @extend_schema(request=BotInput)
    @action(["POST"], detail=True, url_path="forge-disallow")
    def forge_disallow(self, request: Request, name: str) -> Response:
        """Take that back. What it has queued stays queued."""
        return self._after(forge_links.disallow_bot, BotInput.read(request.data))

    @extend_schema(request=TargetInput)
    @action(["POST"], detail=True)
    def targets(self, request: Request, name: str) -> Response:
        """Register another branch for landing on."""
        asked = TargetInput.read(request.data)
        verified = services.verify_branch(self.actor, self.get_object(), asked["branch"])
        return self.once(lambda: self.show(services.add_target(self.actor, verified)))

    @extend_schema(request=UrlInput)
    @action(["POST"], detail=True)
    def url(self, request: Request, name: str) -> Response:
        """Replace the URL, and with it the credential."""
        asked = UrlInput.read(request.data)
        verified = services.verify_new_url(self.actor, self.get_object(), asked["url"])
        return self.once(lambda: self.show(services.set_url(self.actor, verified)))

    @extend_schema(request=IdentityInput)
    @action(["POST"], detail=True)
    def identity(self, request: Request, name: str) -> Response:
        """Say who FactoryOps commits as, and with which key it signs. "" is the default."""
        asked = IdentityInput.read(request.data)
        fields = identities.verify_identity(self.actor, self.get_object(), **asked)
        return self._after(identities.set_identity, fields)

    @extend_schema(request=SecretInput)
    @action(["POST"], detail=True)
    def secrets(self, request: Request, name: str) -> Response:
        """Give `setup` or the resolver a variable, such as a token. It is never shown again."""
        return self._after(secrets.set_secret, SecretInput.read(request.data))

    @extend_schema(request=SecretName)
    @action(["POST"], detail=True, url_path="secrets-remove")
    def secrets_remove(self, request: Request, name: str) -> Response:
        """Forget a secret."""
        return self._after(secrets.remove_secret, SecretName.read(request.data))

    def _after(self, service: Callable[..., None], asked: dict[str, Any]) -> Response:
        repository = self.get_object()

        def act() -> Response:
            service(self.actor, repository, **asked)
            return self.show(self.get_object())

        return self.once(act)

    def _connected(
        self,
        repository: Repository,
        verified_forge: forge_links.VerifiedForge | None,
        status: int = 200,
    ) -> Response:
        secret = (
            forge_links.connect(self.actor, repository, verified_forge)[1]
            if verified_forge
            else None
        )
        response = self.show(Repository.objects.get(pk=repository.pk), status)
        response.data |= {"webhook_secret": secret} if secret else {}
        return response
