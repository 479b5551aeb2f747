from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from accounts.web.parsing import Input, ReasonInput, ReasonSerializer
from queues.models import Entry, Log, Pause, Queue, RevertDetails
from queues.services import selectors
from workitems.api.serializers import VerdictSerializer


class SubmissionInput(Input):
    repository = serializers.CharField(max_length=100)
    branch = serializers.CharField(max_length=255, trim_whitespace=False, required=False)
    pull_request = serializers.IntegerField(
        min_value=1, max_value=2**31 - 1, required=False, help_text="In place of `branch`."
    )
    head_sha = serializers.CharField(
        max_length=64, required=False, help_text="By default, the branch's newest commit."
    )
    target = serializers.CharField(max_length=255, required=False)
    priority = serializers.IntegerField(required=False, help_text="Each level is ten minutes.")
    work_item = serializers.IntegerField(min_value=1, max_value=2**62, required=False)
    fence = serializers.IntegerField(required=False, help_text="Of the live lease on `work_item`.")
    waive = serializers.ListField(
        child=serializers.CharField(max_length=50), max_length=20, required=False
    )
    run = serializers.CharField(max_length=100, required=False, help_text="A label for reports.")
    emergency = serializers.BooleanField(required=False, help_text="First, past pauses and holds.")
    reason = serializers.CharField(max_length=2000, required=False, allow_blank=True)


class RetryInput(ReasonInput):
    newest = serializers.BooleanField(
        required=False, help_text="Submit the commit that the branch is at now."
    )


class RevertInput(Input):
    reason = serializers.CharField(max_length=2000)
    emergency = serializers.BooleanField(required=False, help_text="Past pauses and holds.")


class PriorityInput(ReasonInput):
    priority = serializers.IntegerField()


class TargetChoice(Input):
    target = serializers.CharField(max_length=255, required=False)


class DoctorInput(TargetChoice):
    stream = serializers.BooleanField(
        default=False, help_text="Answer in JSON Lines as the work goes on. The last has `checks`."
    )


class LaneChoice(TargetChoice):
    lane = serializers.CharField(max_length=1024, required=False)


class ResumeInput(LaneChoice, ReasonInput):
    pause = serializers.IntegerField(
        min_value=1, max_value=2**62, required=False, help_text="Only the pause with this id."
    )
    remove = serializers.BooleanField(
        required=False, help_text="Call that pause off, even one that is weekly or yet to begin."
    )


class RepairInput(TargetChoice):
    branch = serializers.CharField(
        max_length=255, required=False, help_text="One that mends it. By default one is written."
    )
    reason = serializers.CharField(max_length=2000)


class ReportQuery(serializers.Serializer[Any]):
    since = serializers.DateTimeField(required=False, help_text="Of entries submitted from then.")
    until = serializers.DateTimeField(required=False)
    run = serializers.CharField(max_length=100, required=False, help_text="As given at submit.")


class ShadowInput(Input):
    shadow = serializers.BooleanField()


class RemovalInput(ReasonInput):
    force = serializers.BooleanField(default=False, help_text="Even if our refs cannot be deleted.")


class RemovalSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    deleted_refs = serializers.ListField(child=serializers.CharField())
    to_undo = serializers.ListField(child=serializers.CharField(), help_text="What is left to you.")


class PauseInput(LaneChoice):
    reason = serializers.CharField(max_length=2000)
    starts_at = serializers.CharField(
        max_length=100, required=False, help_text="In ISO 8601, or such as `Fri 16:00`."
    )
    until = serializers.CharField(
        max_length=100, required=False, help_text="Likewise, or a length such as `2h`."
    )
    weekly = serializers.BooleanField(required=False)
    time_zone = serializers.CharField(
        max_length=64, required=False, help_text="Such as Europe/Berlin. By default, UTC."
    )


class WaitQuery(serializers.Serializer[Any]):
    wait = serializers.FloatField(
        min_value=0,
        default=0,
        help_text=f"Seconds to wait for it to end, at most {selectors.LONGEST_WAIT_SECONDS}.",
    )


class HunkSerializer(serializers.Serializer[Any]):
    line = serializers.IntegerField(help_text="Where it begins in the branch's version.")
    base = serializers.CharField(allow_blank=True)
    target = serializers.CharField(allow_blank=True)
    branch = serializers.CharField(allow_blank=True)


class FindingSerializer(ReasonSerializer):
    severity = serializers.CharField()
    path = serializers.CharField()
    rung = serializers.CharField(required=False, help_text="Of a file that was merged beyond git.")
    diff = serializers.CharField(required=False, help_text="From git's conflict to what landed.")
    hunks = HunkSerializer(many=True, required=False, help_text="Of a file that conflicts.")
    truncated = serializers.BooleanField(required=False, help_text="Of the diff or the hunks.")


class AllocationSerializer(serializers.Serializer[Any]):
    namespace = serializers.CharField()
    old = serializers.CharField()
    new = serializers.CharField()


class ProofSerializer(serializers.Serializer[Any]):
    namespace = serializers.CharField()
    status = serializers.CharField(help_text="passed, weaker, not_run or failed.")
    detail = serializers.CharField()


class ApprovalSerializer(serializers.Serializer[Any]):
    area = serializers.IntegerField(allow_null=True)
    name = serializers.CharField()
    needed = serializers.IntegerField()
    approved_by = serializers.ListField(child=serializers.CharField())
    is_met = serializers.BooleanField()
    approvers = serializers.ListField(child=serializers.CharField())
    fallback = serializers.CharField(allow_null=True, help_text="stewards or administrators.")


class PullRequestSerializer(serializers.Serializer[Any]):
    number = serializers.IntegerField()
    title = serializers.CharField()
    url = serializers.CharField()


class CheckSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    outcome = serializers.CharField(
        help_text="passed, failed, running, skipped, undecided, missing."
    )
    url = serializers.CharField()


class BatchSerializer(serializers.Serializer[Any]):
    entries = serializers.ListField(source="batch", child=serializers.IntegerField())
    outcome = serializers.CharField(help_text="running, passed or failed.")
    is_bisection = serializers.BooleanField(help_text="It is a part of a batch that failed.")


class RevertSerializer(serializers.ModelSerializer[RevertDetails]):
    kept_paths = serializers.ListField(
        child=serializers.CharField(), help_text="The migrations and their sources, which stay."
    )
    note = serializers.CharField(help_text="That in words. Empty if nothing stays.")

    class Meta:
        model = RevertDetails
        fields = ("reason", "kept_paths", "note")


class EntrySerializer(serializers.ModelSerializer[Entry]):
    repository = serializers.CharField(source="queue.repository_name")
    target = serializers.CharField(source="queue.target.branch")
    submitter = serializers.CharField(source="submitter.username")
    reason = ReasonSerializer(allow_null=True)
    position = serializers.SerializerMethodField()
    landed_sha = serializers.SerializerMethodField()
    tested_sha = serializers.SerializerMethodField(
        help_text="The commit that was verified. After a carry or in a batch, not `landed_sha`."
    )
    allocations = AllocationSerializer(many=True)
    findings = FindingSerializer(many=True)
    verdicts = VerdictSerializer(many=True, help_text="On the work item's contract.")
    proofs = serializers.SerializerMethodField()
    approvals = ApprovalSerializer(many=True, help_text="Those that owners must give.")
    pull_request = PullRequestSerializer(source="pull", allow_null=True)
    checks = CheckSerializer(many=True, help_text="The forge's, on its batch.")
    batch = BatchSerializer(allow_null=True, help_text="Null if it is verified alone.")
    next_attempt = serializers.IntegerField(allow_null=True, default=None)
    revert = RevertSerializer(allow_null=True, help_text="If it `reverts` another entry.")
    reverted_by = serializers.IntegerField(
        source="revert_entry", allow_null=True, help_text="Its revert, queued or landed."
    )
    ended_at = serializers.DateTimeField(allow_null=True)
    rewound_at = serializers.DateTimeField(
        allow_null=True, help_text="When its landing was found to be gone from the target."
    )
    emergency = serializers.BooleanField(source="is_emergency")
    shadow = serializers.BooleanField(source="is_shadow", help_text="It was only judged.")
    fetched = serializers.BooleanField(
        source="is_fetched", help_text="False while a large commit is still being downloaded."
    )

    class Meta:
        model = Entry
        fields = (
            *("id", "state", "reason", "repository", "target", "branch", "head_sha", "lanes"),
            *("position", "landed_sha", "allocations", "findings", "proofs", "submitter"),
            *("priority", "waived", "approved_by", "retry_of", "submitted_at", "ended_at"),
            *("work_item", "verdicts", "approvals", "tested_sha", "pull_request", "checks"),
            *("emergency", "override", "shadow", "run", "rewound_at", "fetched"),
            *(
                "previous_attempt",
                "next_attempt",
                "reverts",
                "revert",
                "reverted_by",
                "scopes",
                "batch",
            ),
        )

    def get_position(self, entry: Entry) -> int | None:
        # Planned once for each queue, however many of its entries a list shows.
        by_queue: dict[int, dict[int, int | None]] = self.context.setdefault("positions", {})
        if entry.is_live and entry.queue_id not in by_queue:
            by_queue[entry.queue_id] = selectors.positions(entry.queue)
        return by_queue.get(entry.queue_id, {}).get(entry.pk)

    def get_landed_sha(self, entry: Entry) -> str | None:
        return entry.landed_sha or None

    def get_tested_sha(self, entry: Entry) -> str | None:
        run = entry.verification or entry.last_verification
        return run.sha if run and run.passed_at else None

    @extend_schema_field(ProofSerializer(many=True))
    def get_proofs(self, entry: Entry) -> Any:
        return entry.candidate.proofs if entry.candidate else []


class LogSerializer(serializers.ModelSerializer[Log]):
    class Meta:
        model = Log
        fields = ("id", "at", "step", "title", "succeeded", "ending", "seconds", "output")


class PauseSerializer(serializers.ModelSerializer[Pause]):
    weekly = serializers.BooleanField(source="is_weekly")
    when = serializers.CharField(help_text="Its times in words, in its own time zone.")

    class Meta:
        model = Pause
        fields = (
            *("id", "lane", "reason", "paused_by", "created_at"),
            *("starts_at", "until", "weekly", "time_zone", "when"),
        )


class QueueSerializer(serializers.ModelSerializer[Queue]):
    repository = serializers.CharField(source="repository_name")
    target = serializers.CharField(source="target.branch")
    pauses = serializers.SerializerMethodField(help_text="Those in force.")
    scheduled_pauses = serializers.SerializerMethodField(help_text="Those yet to begin.")

    class Meta:
        model = Queue
        fields = (
            *("id", "repository", "target", "tip", "tip_seen_at", "lanes", "pauses"),
            *("scheduled_pauses", "config_problem", "remote_problem", "target_problem"),
        )

    @extend_schema_field(PauseSerializer(many=True))
    def get_pauses(self, queue: Queue) -> Any:
        return [PauseSerializer(pause).data for pause in queue.pauses.all() if pause.has_begun]

    @extend_schema_field(PauseSerializer(many=True))
    def get_scheduled_pauses(self, queue: Queue) -> Any:
        return [PauseSerializer(pause).data for pause in queue.pauses.all() if not pause.has_begun]


class DiagnosisSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    status = serializers.CharField(help_text="ok, warning, error or not checked.")
    detail = serializers.CharField()
    hint = serializers.CharField()


class DoctorSerializer(serializers.Serializer[Any]):
    checks = DiagnosisSerializer(many=True)
