import django.db.models.deletion
import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations, models

_COPY = """
    -- The count of outages was never reset, and now sets how long the next delay is.
    INSERT INTO queues_entryclaim (entry_id, fence, expires_at, enqueued_at, not_before,
        broken_tip, failed_step, outages, internal_errors)
    SELECT id, fence, claim_expires_at, nudged_at, not_before, broken_tip, '', LEAST(outages, 8), 0
    FROM queues_entry;

    INSERT INTO queues_entryoutcome (entry_id, ended_at, landed_sha, allocations)
    SELECT e.id, COALESCE(e.ended_at, e.submitted_at), e.landed_sha,
        CASE WHEN e.state IN ('landed', 'would_land') THEN COALESCE(c.allocations, '[]') ELSE '[]' END
    FROM queues_entry e LEFT JOIN queues_candidate c ON c.id = e.candidate_id
    WHERE e.state IN ('landed', 'rejected', 'cancelled', 'superseded', 'would_land');

    INSERT INTO queues_entryforgestate (entry_id, pull_id, wait, reviews)
    SELECT id, pull_id, forge_wait, forge_reviews FROM queues_entry
    WHERE pull_id IS NOT NULL OR forge_wait IS NOT NULL OR forge_reviews <> '{}';

    INSERT INTO queues_verification (id, sha, passed_at, sent_at, forge_policy, checks,
        checks_never_came)
    SELECT id, COALESCE(NULLIF(tested_sha, ''), sha), verified_at, sent_at, forge_policy, checks,
        checks_never_came
    FROM queues_candidate WHERE verified_at IS NOT NULL OR sent_at IS NOT NULL;
    SELECT setval(pg_get_serial_sequence('queues_verification', 'id'), MAX(id))
    FROM queues_verification;
    UPDATE queues_candidate SET verification_id = id WHERE id IN (SELECT id FROM queues_verification);

    UPDATE queues_entry SET previous_attempt_id = retry_of_id WHERE retry_of_id IS NOT NULL;
"""
_COPY_BACK = """
    UPDATE queues_entry e SET fence = c.fence, claim_expires_at = c.expires_at,
        nudged_at = c.enqueued_at, not_before = c.not_before, broken_tip = c.broken_tip,
        outages = c.outages
    FROM queues_entryclaim c WHERE c.entry_id = e.id;

    UPDATE queues_entry e SET ended_at = o.ended_at, landed_sha = o.landed_sha
    FROM queues_entryoutcome o WHERE o.entry_id = e.id;

    UPDATE queues_entry e SET pull_id = f.pull_id, forge_wait = f.wait, forge_reviews = f.reviews
    FROM queues_entryforgestate f WHERE f.entry_id = e.id;

    UPDATE queues_candidate c SET verified_at = v.passed_at, sent_at = v.sent_at,
        forge_policy = v.forge_policy, checks = v.checks, checks_never_came = v.checks_never_came
    FROM queues_verification v WHERE v.id = c.verification_id;
"""


def _unguarded(statements: str) -> str:
    """Without the trigger that protects ended entries, and with no check left for the commit."""
    return f"""
        SET CONSTRAINTS ALL IMMEDIATE;
        ALTER TABLE queues_entry DISABLE TRIGGER USER;
        {statements}
        ALTER TABLE queues_entry ENABLE TRIGGER USER;
    """


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0008_runs_and_notices"),
    ]

    operations = [
        migrations.CreateModel(
            name="EntryClaim",
            fields=[
                (
                    "entry",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="claim",
                        serialize=False,
                        to="queues.entry",
                    ),
                ),
                ("fence", models.PositiveIntegerField(default=0)),
                ("expires_at", models.DateTimeField(null=True)),
                ("enqueued_at", models.DateTimeField(null=True)),
                ("not_before", models.DateTimeField(null=True)),
                ("broken_tip", models.CharField(blank=True, max_length=64)),
                ("failed_step", models.CharField(blank=True, max_length=10)),
                ("outages", models.PositiveIntegerField(default=0)),
                ("internal_errors", models.PositiveSmallIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="EntryOutcome",
            fields=[
                (
                    "entry",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="outcome",
                        serialize=False,
                        to="queues.entry",
                    ),
                ),
                ("ended_at", models.DateTimeField()),
                ("landed_sha", models.CharField(blank=True, max_length=64)),
                ("allocations", models.JSONField(default=list)),
                ("rewound_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Verification",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sha", models.CharField(max_length=64)),
                ("passed_at", models.DateTimeField(null=True)),
                ("sent_at", models.DateTimeField(null=True)),
                ("forge_policy", models.JSONField(default=dict)),
                ("checks", models.JSONField(default=list)),
                ("checks_never_came", models.BooleanField(default=False)),
            ],
        ),
        migrations.RenameField(
            model_name="entry",
            old_name="fault",
            new_name="pending_failure",
        ),
        migrations.RenameField(
            model_name="entry",
            old_name="beneath",
            new_name="stacked_on",
        ),
        migrations.RenameField(
            model_name="pullrequest",
            old_name="asked",
            new_name="request_count",
        ),
        migrations.RenameField(
            model_name="pullrequest",
            old_name="told",
            new_name="answer_count",
        ),
        migrations.RenameField(
            model_name="queue",
            old_name="look_due_at",
            new_name="check_due_at",
        ),
        migrations.AddField(
            model_name="entry",
            name="previous_attempt",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="next_attempts",
                to="queues.entry",
            ),
        ),
        migrations.AddField(
            model_name="queue",
            name="is_remote_down",
            field=models.BooleanField(default=False),
        ),
        migrations.CreateModel(
            name="EntryForgeState",
            fields=[
                (
                    "entry",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="forge_state",
                        serialize=False,
                        to="queues.entry",
                    ),
                ),
                ("wait", models.JSONField(null=True)),
                ("reviews", models.JSONField(default=dict)),
                (
                    "pull",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="queues.pullrequest",
                    ),
                ),
            ],
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="entryoutcome",
            trigger=pgtrigger.compiler.Trigger(
                name="outcome_stands",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition='WHEN (OLD."ended_at" IS DISTINCT FROM (NEW."ended_at") OR OLD."landed_sha" IS DISTINCT FROM (NEW."landed_sha") OR OLD."allocations" IS DISTINCT FROM (NEW."allocations"))',
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="d32e3787c37544562da0bf3c6cea8d8a8aebeec7",
                    operation="UPDATE",
                    pgid="pgtrigger_outcome_stands_f24d7",
                    table="queues_entryoutcome",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddField(
            model_name="candidate",
            name="verification",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="candidates",
                to="queues.verification",
            ),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(fields=["queue", "branch"], name="entries_by_branch"),
        ),
        migrations.AddIndex(
            model_name="entryoutcome",
            index=models.Index(
                condition=models.Q(("rewound_at__isnull", False)),
                fields=["rewound_at"],
                name="rewound_landings",
            ),
        ),
        migrations.RunSQL(_unguarded(_COPY), _unguarded(_COPY_BACK)),
        migrations.RemoveField(
            model_name="candidate",
            name="checks",
        ),
        migrations.RemoveField(
            model_name="candidate",
            name="checks_never_came",
        ),
        migrations.RemoveField(
            model_name="candidate",
            name="forge_policy",
        ),
        migrations.RemoveField(
            model_name="candidate",
            name="sent_at",
        ),
        migrations.RemoveField(
            model_name="candidate",
            name="verified_at",
        ),
        migrations.RemoveField(
            model_name="entry",
            name="broken_tip",
        ),
        migrations.RemoveField(
            model_name="entry",
            name="claim_expires_at",
        ),
        migrations.RemoveField(
            model_name="entry",
            name="ended_at",
        ),
        migrations.RemoveField(
            model_name="entry",
            name="fence",
        ),
        migrations.RemoveField(
            model_name="entry",
            name="forge_reviews",
        ),
        migrations.RemoveField(
            model_name="entry",
            name="forge_wait",
        ),
        migrations.RemoveField(
            model_name="entry",
            name="landed_sha",
        ),
        migrations.RemoveField(
            model_name="entry",
            name="not_before",
        ),
        migrations.RemoveField(
            model_name="entry",
            name="nudged_at",
        ),
        migrations.RemoveField(
            model_name="entry",
            name="outages",
        ),
        migrations.RemoveField(
            model_name="entry",
            name="pull",
        ),
    ]
