import json
from typing import Any

from drf_spectacular.utils import extend_schema_field, extend_schema_serializer
from rest_framework import serializers

from accounts.web.parsing import Input, ReasonSerializer, ttl_field
from registry.ownership.directory import Directory
from workitems import selectors
from workitems.models import Callback, Intent, Lease, WorkItem

PAYLOAD_LIMIT_BYTES = 64 * 1024


def _small(payload: Any) -> None:
    if len(json.dumps(payload, ensure_ascii=False).encode()) > PAYLOAD_LIMIT_BYTES:
        raise serializers.ValidationError(f"It is larger than {PAYLOAD_LIMIT_BYTES // 1024} KiB.")


class ContractInput(Input):
    repository = serializers.CharField(max_length=100)
    contract = serializers.JSONField(help_text="See /api/v1/schema/contract/.")


class DispatchInput(Input):
    payload = serializers.JSONField(
        default=dict, validators=[_small], help_text="Handed to whoever claims the item."
    )
    reason = serializers.CharField(max_length=2000, required=False, allow_blank=True)


class LeaseEndInput(Input):
    reason = serializers.CharField(max_length=2000)
    fence = serializers.IntegerField(required=False, help_text="Refuse unless it is this lease.")


class ClaimInput(Input):
    ttl = ttl_field()


class NextClaimInput(ClaimInput):
    repository = serializers.CharField(max_length=100)


class FenceInput(Input):
    fence = serializers.IntegerField()


class RenewalInput(FenceInput):
    ttl = ttl_field()


class ReleaseInput(FenceInput):
    failed = serializers.BooleanField(required=False, help_text="Count it as a failed attempt.")
    reason = serializers.CharField(max_length=2000, required=False, allow_blank=True)
    branch = serializers.CharField(max_length=255, required=False)
    commit = serializers.RegexField(r"^[0-9a-f]{7,64}$", required=False)
    max_attempts = serializers.IntegerField(
        min_value=1, required=False, help_text="Block the item if this many attempts have failed."
    )


class BlockInput(FenceInput):
    state = serializers.CharField(max_length=200, help_text="One of `terminal_gap_states`.")
    detail = serializers.CharField(max_length=10_000, required=False, allow_blank=True)


class CallbackInput(FenceInput):
    sequence = serializers.IntegerField()
    kind = serializers.CharField(max_length=100)
    payload = serializers.JSONField(default=dict, validators=[_small])


class VerdictSerializer(serializers.Serializer[Any]):
    field = serializers.CharField()
    status = serializers.CharField()
    detail = serializers.CharField()


class PrerequisiteSerializer(serializers.Serializer[Any]):
    task_id = serializers.CharField()
    state = serializers.CharField(help_text="That item's state, or `unresolved`.")


class IntentSerializer(serializers.ModelSerializer[Intent]):
    work_item = serializers.IntegerField(source="item_id")

    class Meta:
        model = Intent
        fields = ("id", "work_item", "payload", "created_at", "ended_at")


class LeaseSerializer(serializers.ModelSerializer[Lease]):
    holder = serializers.CharField(source="holder.username")

    class Meta:
        model = Lease
        fields = (
            *("id", "fence", "holder", "claimed_at", "expires_at", "ended_at", "ending"),
            *("branch", "commit", "callback_head"),
        )


class CallbackSerializer(serializers.ModelSerializer[Callback]):
    fence = serializers.IntegerField(source="lease.fence")

    class Meta:
        model = Callback
        fields = ("id", "fence", "sequence", "kind", "payload", "at")


class KeptSerializer(serializers.Serializer[WorkItem]):
    author = serializers.CharField(source="kept_for.username")
    expires_at = serializers.DateTimeField(source="kept_until")


class WorkItemSerializer(serializers.ModelSerializer[WorkItem]):
    """Needs `selectors.with_live_rows`."""

    repository = serializers.CharField(source="repository.name")
    task_revision = serializers.IntegerField(source="revision")
    reason = ReasonSerializer(allow_null=True)
    rejection = ReasonSerializer(allow_null=True)
    assessment = VerdictSerializer(many=True)
    prerequisites = serializers.SerializerMethodField()
    intent = serializers.SerializerMethodField()
    lease = serializers.SerializerMethodField()
    kept = serializers.SerializerMethodField(help_text="Who it stays with, after a rejection.")
    areas = serializers.SerializerMethodField(help_text="What its `semantic_owner` stands for.")

    class Meta:
        model = WorkItem
        fields = (
            *("id", "task_id", "state", "reason", "repository", "task_revision", "prerequisites"),
            *("intent", "lease", "failed_attempts", "rejection", "assessment", "contract"),
            *("kept", "areas", "created_at"),
        )

    def get_areas(self, item: WorkItem) -> list[int]:
        known = self.context.setdefault("directories", {})
        directory = known.setdefault(item.repository_id, Directory(item.repository))
        return [area.pk for area in directory.areas_named(item.semantic_owner)]

    @extend_schema_field(PrerequisiteSerializer(many=True))
    def get_prerequisites(self, item: WorkItem) -> Any:
        return selectors.prerequisites_of(item)

    @extend_schema_field(IntentSerializer(allow_null=True))
    def get_intent(self, item: WorkItem) -> Any:
        return next((IntentSerializer(intent).data for intent in item.intents.all()), None)

    @extend_schema_field(KeptSerializer(allow_null=True))
    def get_kept(self, item: WorkItem) -> Any:
        return KeptSerializer(item).data if item.is_kept else None

    @extend_schema_field(LeaseSerializer(allow_null=True))
    def get_lease(self, item: WorkItem) -> Any:
        return next((LeaseSerializer(lease).data for lease in item.leases.all()), None)


# The rest only describe, for the OpenAPI document, what the leasing services return.
class _Terms(serializers.Serializer[Any]):
    work_item = serializers.IntegerField()
    fence = serializers.IntegerField()


class OverlapSerializer(serializers.Serializer[Any]):
    """A leased item, or a live entry."""

    work_item = serializers.IntegerField(allow_null=True)
    task_id = serializers.CharField(allow_null=True)
    entry = serializers.IntegerField(allow_null=True)
    branch = serializers.CharField(allow_null=True)
    holder = serializers.CharField(help_text="Who has leased the item, or submitted the entry.")
    paths = serializers.ListField(child=serializers.CharField(), help_text="Where the two meet.")


class OverlapsSerializer(serializers.Serializer[Any]):
    overlaps = OverlapSerializer(many=True)


class ClaimSerializer(_Terms):
    expires_at = serializers.DateTimeField()
    task_id = serializers.CharField()
    contract = serializers.JSONField()
    payload = serializers.JSONField()
    previous = serializers.JSONField(
        allow_null=True, help_text="fence, ending, branch, commit, last_callback and rejection."
    )
    overlaps = OverlapSerializer(many=True)


class RenewalSerializer(_Terms):
    expires_at = serializers.DateTimeField()
    cancelled = serializers.BooleanField()
    reason = ReasonSerializer(allow_null=True)


class ReceiptSerializer(_Terms):
    sequence = serializers.IntegerField()
    repeat = serializers.BooleanField()


@extend_schema_serializer(component_name="Standing")  # as generated clients know it
class ItemStateSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    task_id = serializers.CharField()
    state = serializers.CharField()
